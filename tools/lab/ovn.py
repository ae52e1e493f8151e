"""OVN's central services, and its part of a chassis."""

import uuid

from tools.lab import fabric
from tools.lab import nodes
from tools.lab import ovs
from tools.lab import services

NORTHBOUND = f"tcp:{fabric.CONTROLLER}:6641"
SOUTHBOUND = f"tcp:{fabric.CONTROLLER}:6642"
PHYSICAL_NETWORK = "public"
_TUNNELS = "198.51.100.0/24"


def start_central(node: nodes.Node) -> list[services.Service]:
    started = [
        ovs.start_ovsdb(
            node,
            f"ovn-{side}",
            f"/usr/share/ovn/ovn-{side}.ovsschema",
            f"/run/ovn/ovn{side}_db.sock",
            f"--remote=ptcp:{remote.rpartition(':')[2]}",
        )
        for side, remote in (("nb", NORTHBOUND), ("sb", SOUTHBOUND))
    ]
    northd = services.Service(node, "ovn-northd", ["ovn-northd"])
    return [*started, northd.start()]


def start_chassis(
    network: fabric.Fabric, node: nodes.Node, number: int
) -> list[services.Service]:
    tunnel_address = f"198.51.100.{10 + number}"
    identity = {
        "system-id": str(uuid.uuid5(uuid.NAMESPACE_DNS, node.name)),
        "ovn-remote": SOUTHBOUND,
        "ovn-encap-type": "geneve",
        "ovn-encap-ip": tunnel_address,
        "ovn-bridge-datapath-type": "netdev",
        "ovn-bridge-mappings": f"{PHYSICAL_NETWORK}:{ovs.EXTERNAL_BRIDGE}",
        "ovn-cms-options": "enable-chassis-as-gw",
    }
    switch = ovs.start_switch(network, node, number, identity)
    # In user space, Geneve packets are routed through a bridge that owns the
    # tunnel address.
    node.bring_up(ovs.PROJECT_BRIDGE, f"{tunnel_address}/24")
    node.run("ovs-appctl", "ovs/route/add", _TUNNELS, ovs.PROJECT_BRIDGE)
    controller = services.Service(
        node, "ovn-controller", ["ovn-controller", "--pidfile", ovs.SOCKET]
    ).start()
    return [*switch, controller]
