"""A whole cloud: a controller, chassis, and the networks between them."""

from collections.abc import Iterable
import functools
import itertools
import json
from typing import Any

from tools.lab import broker
from tools.lab import capture
from tools.lab import database
from tools.lab import fabric
from tools.lab import lab
from tools.lab import machine
from tools.lab import neutron
from tools.lab import nodes
from tools.lab import ovn
from tools.lab import ovs
from tools.lab import rest
from tools.lab import roots
from tools.lab import services
from tools.lab import spec
from tools.lab import swanctl
from tools.lab import upstream
from tools.lab import venvs
from tools.lab import waiting

# The program and the agent type, by profile.
_AGENTS = {
    "ovn": ("neutron-ovn-vpn-agent", "VPN Agent"),
    "l3": ("neutron-l3-agent", "L3 agent"),
}


def install(*environments: venvs.Venv) -> None:
    """Fill the cache with the nodes' root and these, side by side."""
    machine.check()
    waiting.together(roots.full, *(venv.install for venv in environments))


class Gateway:
    """A node that may run the daemons of routers."""

    def __init__(self, node: nodes.Node) -> None:
        self.name = node.name
        self.node = node

    def router_folder(self, router_id: str) -> str:
        return f"{spec.STATE_PATH}/ipsec/{router_id}"

    def namespace(self, router_id: str) -> str | None:
        """Where the router's daemon belongs, if that is on this chassis."""
        present = self.node.namespaces()
        if f"qvpn-{router_id}" in present:
            return f"qvpn-{router_id}"
        for name in (f"snat-{router_id}", f"qrouter-{router_id}"):
            # An HA router's standby has the device, but not its address.
            listing = ("ip", "-netns", name, "-oneline", "-4", "address")
            if " qg-" in self.node.run(*listing, check=False).stdout:
                return name
        return None

    def hosts(self, router_id: str) -> bool:
        return self.namespace(router_id) is not None

    def ike_sas(self, router_id: str) -> list[dict[str, Any]]:
        """What the router's daemon lists; nothing if there is no daemon."""
        socket = f"{self.router_folder(router_id)}/var/run/charon.vici"
        return swanctl.ike_sas(self.node, socket)


class Chassis(Gateway):
    """A node with Open vSwitch. `agent` is the one that runs its VPNs."""

    def __init__(
        self,
        node: nodes.Node,
        agent: neutron.Process,
        others: Iterable[services.Service],
    ) -> None:
        super().__init__(node)
        self.agent = agent
        self.services = {each.name: each for each in (agent, *others)}


class Cloud:
    """Call `boot` first. The cloud ends with its lab."""

    fabric: fabric.Fabric
    controller: nodes.Node
    broker: broker.RabbitMQ
    database: database.Database
    # An administrator; see `as_project` for others.
    api: rest.Client
    public_network: rest.Resource

    def __init__(self, owner: lab.Lab, description: spec.Spec) -> None:
        self.lab = owner
        self.spec = description
        self.chassis: list[Chassis] = []
        # Neutron's processes: api, rpc, periodic and, on OVN, maintenance.
        self.servers: dict[str, neutron.Process] = {}
        # Those, and everything else that runs on the controller.
        self.services: dict[str, services.Service] = {}
        self._chassis_numbers = itertools.count(1)
        self._notifications: list[dict[str, Any]] = []

    def boot(self) -> "Cloud":
        install(self.spec.server, self.spec.agents)
        self.fabric = fabric.Fabric(self.lab)
        self._add_controllers()
        waiting.together(
            self._start_broker, self._start_database, self._start_switches
        )
        self._start_servers()
        waiting.together(
            self._create_public_network,
            *(
                service.start
                for chassis in self.chassis
                for service in chassis.services.values()
            ),
        )
        return self

    def add_chassis(self) -> Chassis:
        chassis = self._start_chassis(next(self._chassis_numbers))
        self.chassis.append(chassis)
        waiting.together(*(each.start for each in chassis.services.values()))
        return chassis

    def wait_for_quick_failover(self) -> None:
        """Wait until the agents of all live chassis watch each other."""
        hosts = {each.name for each in self.live_chassis()}

        def have_it() -> bool:
            listed = self.api.list("vpn/agent-registrations")
            ready = (a for a in listed if a["alive"] and a["quick_failover"])
            return hosts <= {agent["host"] for agent in ready}

        waiting.wait_until(have_it, "BFD between all chassis", 120, 0.5)

    def agent_id(self, chassis: Chassis) -> str:
        """The id of the agent that runs the chassis's VPNs."""
        agent_type = _AGENTS[self.spec.profile][1]
        (agent,) = self.api.list(
            "agents", host=chassis.name, agent_type=agent_type
        )
        return str(agent["id"])

    def chassis_named(self, name: str) -> Chassis:
        return next(each for each in self.chassis if each.name == name)

    def chassis_of(self, router_id: str) -> Chassis | None:
        """The live chassis that has the router's VPN namespace."""
        hosting = (c for c in self.live_chassis() if c.hosts(router_id))
        return next(hosting, None)

    def ike_sas(self, router_id: str) -> list[dict[str, Any]]:
        """The router's IKE SAs, on whichever chassis."""
        return [
            sa
            for chassis in self.live_chassis()
            for sa in chassis.ike_sas(router_id)
        ]

    def child_sas(
        self, router_id: str, connection_id: str = ""
    ) -> list[swanctl.ChildSA]:
        """The installed SAs of the router, or of one of its connections."""
        children = swanctl.child_sas(self.ike_sas(router_id))
        return [sa for sa in children if sa.name.startswith(connection_id)]

    def capture(self, only: str = "") -> capture.Capture:
        """Record the external network, for the length of a `with` block."""
        return capture.Capture(self.fabric.switch, fabric.EXTERNAL, only)

    def restart_servers(self) -> None:
        """Restart Neutron's processes, as after `configure`."""
        for server in self.servers.values():
            server.kill()
        waiting.together(*(each.start for each in self.servers.values()))

    def set_policy(self, rules: dict[str, str]) -> None:
        """Replace the policy overrides. The API notices by itself."""
        self.controller.write("/etc/neutron/policy.yaml", json.dumps(rules))

    def notifications(self) -> list[dict[str, Any]]:
        """All that were sent so far, if the spec turns them on."""
        self._notifications += self.broker.drain("notifications.info")
        return list(self._notifications)

    def live_chassis(self) -> list[Chassis]:
        return [each for each in self.chassis if each.node.is_up]

    def _register(self, *started: services.Service) -> None:
        self.services |= {service.name: service for service in started}

    def _add_controllers(self) -> None:
        self.controller = self.lab.add_node("controller", self.spec.server)
        self.fabric.plug(
            self.controller, fabric.MANAGEMENT, f"{fabric.CONTROLLER}/24"
        )
        if not self.spec.stock_collector:
            neutron.collect_garbage_rarely(self.controller)
        self.api = rest.Client(self.controller.folder / neutron.API_SOCKET)

    def _start_broker(self) -> None:
        self.broker = broker.RabbitMQ(self.controller)
        self._register(self.broker.start())

    def _start_database(self, *arguments: str) -> None:
        server = database.MariaDB(self.controller, *arguments).start()
        self._register(server)
        self.database = server.create()
        self.database.load_neutron_schema(self.spec.server)
        self.database.manage(
            *("--subproject", "neutron-vpnaas", "upgrade", "heads"),
            venv=self.spec.server,
        )

    def _start_switches(self) -> None:
        if self.spec.profile == "ovn":
            self._start_ovn()
        for number in itertools.islice(
            self._chassis_numbers, self.spec.chassis
        ):
            self.chassis.append(self._start_chassis(number))

    def _start_ovn(self) -> None:
        self._register(*ovn.start_central(self.controller))

    def _start_chassis(self, number: int) -> Chassis:
        node = self.lab.add_node(f"chassis{number}", self.spec.agents)
        neutron.install_files(node, self.spec.agents)
        neutron.add_user(node, self.spec.agents)
        if self.spec.profile == "ovn":
            others = ovn.start_chassis(self.fabric, node, number)
        else:
            others = ovs.start_switch(self.fabric, node, number, {})
            others.append(self._switch_agent(node))
        if not self.spec.agents.is_ours:
            others.append(upstream.enable_user_space_esp(node))
        agent = neutron.agent(
            node,
            "agent",
            _AGENTS[self.spec.profile][0],
            spec.agent_options(self.spec),
            functools.partial(self._agent_listens, node.name),
        )
        return Chassis(node, agent, others)

    def _switch_agent(self, node: nodes.Node) -> neutron.Process:
        return neutron.agent(
            node,
            "ovs-agent",
            "neutron-openvswitch-agent",
            spec.switch_agent_options(),
            functools.partial(self._is_alive, node.name, "Open vSwitch agent"),
        )

    def _start_servers(self) -> None:
        self.servers = self._servers_on(self.controller, self.api)
        self._register(*self.servers.values())
        waiting.together(*(each.start for each in self.servers.values()))

    def _servers_on(
        self, node: nodes.Node, api: rest.Client
    ) -> dict[str, neutron.Process]:
        venv = self.spec.server
        neutron.install_files(node, venv)
        for path, text in self.spec.files.items():
            node.write(path, text)
        options = spec.server_options(self.spec, self.database.url)
        serves_agents = functools.partial(
            self.broker.has_consumer, "ipsec_driver"
        )
        processes = [
            neutron.api(node, venv, options, lambda: _answers(api)),
            neutron.program(
                node, "rpc", "neutron-rpc-server", options, serves_agents
            ),
            neutron.program(
                node, "periodic", "neutron-periodic-workers", options
            ),
        ]
        if self.spec.profile == "ovn":
            worker = "neutron-ovn-maintenance-worker"
            processes.append(
                neutron.program(node, "maintenance", worker, options)
            )
        return {process.name: process for process in processes}

    def _agent_listens(self, host: str) -> bool:
        # The API alone would vouch for an agent that has just been stopped.
        if not self.broker.has_consumer(f"ipsec_agent.{host}"):
            return False
        return self._is_alive(host, _AGENTS[self.spec.profile][1])

    def _is_alive(self, host: str, agent_type: str) -> bool:
        agents = self.api.list("agents", host=host, agent_type=agent_type)
        return any(agent["alive"] for agent in agents)

    def _create_public_network(self) -> None:
        provider = {
            "router:external": True,
            "provider:network_type": "flat",
            "provider:physical_network": ovn.PHYSICAL_NETWORK,
        }
        network = self.api.create("networks", name="public", **provider)
        first, last = fabric.EXTERNAL_POOL
        self.api.create(
            "subnets",
            name="public-v4",
            network_id=network["id"],
            ip_version=4,
            cidr=fabric.EXTERNAL_V4,
            allocation_pools=[{"start": first, "end": last}],
            enable_dhcp=False,
        )
        first, last = fabric.EXTERNAL_POOL_V6
        self.api.create(
            "subnets",
            name="public-v6",
            network_id=network["id"],
            ip_version=6,
            cidr=fabric.EXTERNAL_V6,
            gateway_ip=fabric.GATEWAY_V6,
            allocation_pools=[{"start": first, "end": last}],
            enable_dhcp=False,
        )
        self.public_network = self.api.show("networks", network["id"])


def _answers(api: rest.Client) -> bool:
    try:
        # Keystone may have been added since, and this client has no token.
        return api.request("GET", "extensions").status in (200, 401)
    except OSError:
        return False
