"""Neutron's real L3 agent with our extension, and stand-ins for the rest.

Each line of input is a JSON object with the router (or null) and the VPN
services and withheld connections that the servers should hold. A line of
output follows once Neutron has processed the router. The extension then works
on in the background.
"""

import json
import sys

from neutron import privileged as neutron_privileged
from neutron.agent import l3_agent
from neutron.agent.l3 import agent
from neutron.agent.linux import interface
from neutron.common import config
from neutron_lib import context
from neutron_lib import rpc
from oslo_config import cfg
import oslo_messaging

from neutron_vpnaas import constants
from neutron_vpnaas import privileged
from tests.functional.kernel import network


class BridgeDriver(interface.LinuxInterfaceDriver):
    """Plugs a port into the Linux bridge that is named like its network."""

    def plug_new(
        self, network_id, port_id, device_name, mac_address, bridge=None,
        namespace=None, prefix=None, mtu=None,
    ):  # fmt: skip
        network.ip(
            f"link add to-{port_id} up master {network_id} type veth "
            f"peer name {device_name} address {mac_address} netns {namespace}"
        )
        network.ip(f"link set {device_name} up", namespace)

    def unplug(self, device_name, bridge=None, namespace=None, prefix=None):
        network.ip(f"link delete {device_name}", namespace)

    def set_mtu(self, device_name, mtu, namespace=None, prefix=None):
        network.ip(f"link set {device_name} mtu {mtu}", namespace)


class Servers:
    target = oslo_messaging.Target(version="1.99")

    def __init__(self, state):
        self.vpns = _vpns(state)

    def sync(self, context, host, router_ids, forwarding, **about_the_host):
        rest = {"revisions": {}, "wiring": {}, "unchanged": [], "digests": {}}
        return self.vpns | rest

    # The first release's agent makes these two calls in place of sync.
    def get_vpn_services_on_host(self, context, host):
        return self.vpns["services"]

    def get_vpn_services_on_routers(self, context, host, router_ids):
        return self.vpns["services"]

    def get_host_ha_router_count(self, context, host):
        return 0

    def get_networks(self, context, **arguments):
        return []

    def report(self, context, host, status, released=()):
        pass

    def report_usage(self, context, host, usage):
        pass

    def update_status(self, context, status):
        pass

    def update_floatingip_statuses(self, context, **arguments):
        pass


def _vpns(state):
    return {key: state.get(key, []) for key in ("services", "withheld")}


def start_agent(servers):
    l3_agent.register_opts(cfg.CONF)
    config.init(sys.argv[1:])
    config.setup_logging()
    # Each privsep daemon would take this kernel ten seconds to start.
    for module in (privileged, neutron_privileged):
        for each in vars(module).values():
            if isinstance(each, type(privileged.context)):
                each.set_client_mode(False)
                each.start = lambda: None
    for topic in ("q-l3-plugin", constants.SERVER_TOPIC):
        target = oslo_messaging.Target(topic=topic, server="server")
        rpc.get_server(target, [servers]).start()
    started = agent.L3NATAgent(cfg.CONF.host)
    started.init_host()
    return started


def main():
    servers = l3 = None
    for line in sys.stdin:
        state = json.loads(line)
        router, router_id = state["router"], state["id"]
        if l3 is None:
            servers = Servers(state)
            l3 = start_agent(servers)
        if router is None:
            l3._safe_router_removed(router_id)
        elif servers.vpns == _vpns(state):
            l3._process_router_if_compatible(router)
        else:
            servers.vpns = _vpns(state)
            target = oslo_messaging.Target(
                topic=constants.AGENT_TOPIC, server=cfg.CONF.host
            )
            rpc.get_client(target).call(
                context.get_admin_context_without_session(),
                "vpnservice_updated",
                router={"id": router_id},
            )
        print("done", flush=True)


if __name__ == "__main__":
    main()
