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
# The default of 5 s drops a busy API worker, which then reads the whole
# database again and stays busy.
_PROBE_MS = 180_000


def start_central(node: nodes.Node) -> list[services.Service]:
    northd = services.Service(node, "ovn-northd", ["ovn-northd"])
    return [*start_databases(node), northd.start()]


def start_databases(node: nodes.Node) -> list[services.Service]:
    return [
        _start_database(node, "nb", "OVN_Northbound", NORTHBOUND),
        _start_database(node, "sb", "OVN_Southbound", SOUTHBOUND),
    ]


def identity(host: str, tunnel_address: str) -> dict[str, str]:
    """Give the external_ids that make a host a gateway chassis."""
    return {
        "hostname": host,
        "system-id": str(uuid.uuid5(uuid.NAMESPACE_DNS, host)),
        "ovn-remote": SOUTHBOUND,
        "ovn-encap-type": "geneve",
        "ovn-encap-ip": tunnel_address,
        "ovn-bridge-mappings": f"{PHYSICAL_NETWORK}:{ovs.EXTERNAL_BRIDGE}",
        "ovn-cms-options": "enable-chassis-as-gw",
    }


def start_chassis(
    network: fabric.Fabric, node: nodes.Node, number: int
) -> list[services.Service]:
    tunnel_address = f"198.51.100.{10 + number}"
    ids = identity(node.name, tunnel_address)
    ids["ovn-bridge-datapath-type"] = "netdev"
    switch = ovs.start_switch(network, node, number, ids)
    # In user space, Geneve packets are routed through a bridge that owns the
    # tunnel address.
    node.bring_up(ovs.PROJECT_BRIDGE, f"{tunnel_address}/24")
    node.run("ovs-appctl", "ovs/route/add", _TUNNELS, ovs.PROJECT_BRIDGE)
    controller = services.Service(
        node, "ovn-controller", ["ovn-controller", "--pidfile", ovs.SOCKET]
    ).start()
    return [*switch, controller]


def _start_database(
    node: nodes.Node, side: str, schema: str, remote: str
) -> services.Service:
    socket = f"/run/ovn/ovn{side}_db.sock"
    database = ovs.start_ovsdb(
        node,
        f"ovn-{side}",
        f"/usr/share/ovn/ovn-{side}.ovsschema",
        socket,
        f"--remote=db:{schema},{side.upper()}_Global,connections",
    )
    node.run(
        f"ovn-{side}ctl",
        f"--db=unix:{socket}",
        f"--inactivity-probe={_PROBE_MS}",
        "set-connection",
        f"ptcp:{remote.rpartition(':')[2]}",
    )
    return database
