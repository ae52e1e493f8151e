"""The agent's own answers to inquiries, about a daemon that is made up."""

from neutron_vpnaas import model
from neutron_vpnaas import wire
from neutron_vpnaas.agent import diagnostics
from neutron_vpnaas.agent.routed import _bird_conf
from neutron_vpnaas.agent.routed import _listing

_METHODS = (
    "get_connection_diagnostics",
    "get_connection_routes",
    "reset_connection",
)
_SESSION = """\
{name} BGP --- up
  BGP state: Established
    Routes: 1 imported
"""
_ROUTE = """\
10.2.0.0/24 unicast [{name} 10:00:00] * (100)
  via {hop} on vpn-1
  BGP.as_path: 64512
  BGP.med: 100
"""


def answer(broker, agents, capabilities):
    """Let "north" answer that each of its connections is up."""
    endpoint = diagnostics.Endpoint(_Runtime(agents, capabilities))

    def call(message):
        return getattr(endpoint, message.method)(None, **message.arguments)

    broker.agent_methods |= dict.fromkeys(_METHODS, call)


class _Runtime:
    def __init__(self, agents, capabilities):
        self._agents, self._capabilities = agents, capabilities

    def running(self, router_id, connection_id):
        reply = self._agents.sync("north", capabilities=self._capabilities)
        router = wire.read_desired(reply["services"])[router_id]
        return {c.id: c for c in router.enabled_connections}[connection_id]

    def reset(self, router_id, connection_id):
        pass

    def inspect(self, router_id, connection):
        traffic = model.Traffic(840, 840, 10, 10)
        local, peer = map(tuple, connection.selectors)
        return model.Inspection(
            model.IkeFacts("AES", False, 42, 3200, "203.0.113.9", 500),
            (model.ChildFacts(local, peer, "AES", 3200, traffic),),
            (model.Event(0, "It is up."),),
        )

    def routes(self, router_id, connection):
        def ask_bird(command):
            form = _SESSION if "protocols" in command else _ROUTE
            return "".join(
                form.format(
                    name=_bird_conf.session_name(each), hop=each.inside[1]
                )
                for each in connection.routing.tunnels
            ).splitlines()

        return _listing.of(connection, connection.routing, ask_bird)
