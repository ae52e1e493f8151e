"""OVN's central services, and chassis with Open vSwitch in user space."""

import uuid

from tools.lab import fabric
from tools.lab import nodes
from tools.lab import services

NORTHBOUND = f"tcp:{fabric.CONTROLLER}:6641"
SOUTHBOUND = f"tcp:{fabric.CONTROLLER}:6642"
LOCAL_OVSDB = "unix:/run/openvswitch/db.sock"
PHYSICAL_NETWORK = "public"

# In user space, Geneve packets are routed through a bridge that owns the
# tunnel address. The kernel must stay silent on the bridged interfaces.
_BRIDGES = f"""
for device in {fabric.TUNNELS} {fabric.EXTERNAL}; do
    sysctl -qw net.ipv6.conf.$device.disable_ipv6=1
    ip link set dev $device arp off
done
ovs-vsctl --timeout=60 \
    -- add-br br-int -- set bridge br-int datapath_type=netdev \
        fail_mode=secure other_config:disable-in-band=true \
    -- add-br br-ex -- set bridge br-ex datapath_type=netdev \
    -- add-port br-ex {fabric.EXTERNAL} \
    -- add-br br-tun -- set bridge br-tun datapath_type=netdev \
    -- add-port br-tun {fabric.TUNNELS}
"""


def start_central(node: nodes.Node) -> list[services.Service]:
    started = [
        _start_ovsdb(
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
    network.plug(node, fabric.MANAGEMENT, f"192.0.2.{10 + number}/24")
    network.plug(node, fabric.TUNNELS)
    network.plug(node, fabric.EXTERNAL)
    ovsdb = _start_ovsdb(
        node,
        "ovsdb",
        "/usr/share/openvswitch/vswitch.ovsschema",
        LOCAL_OVSDB.removeprefix("unix:"),
    )
    identity = {
        "system-id": str(uuid.uuid5(uuid.NAMESPACE_DNS, node.name)),
        "hostname": node.name,
        "ovn-remote": SOUTHBOUND,
        "ovn-encap-type": "geneve",
        "ovn-encap-ip": tunnel_address,
        "ovn-bridge-datapath-type": "netdev",
        "ovn-bridge-mappings": f"{PHYSICAL_NETWORK}:br-ex",
        "ovn-cms-options": "enable-chassis-as-gw",
    }
    node.run(
        *("ovs-vsctl", "--no-wait", "init", "--", "set", "open", "."),
        *(f"external_ids:{key}={value}" for key, value in identity.items()),
    )
    vswitchd = services.Service(
        node, "ovs-vswitchd", ["ovs-vswitchd", "--pidfile", "--disable-system"]
    ).start()
    node.shell(_BRIDGES)
    node.bring_up("br-tun", f"{tunnel_address}/24")
    controller = services.Service(
        node, "ovn-controller", ["ovn-controller", "--pidfile", LOCAL_OVSDB]
    ).start()
    return [ovsdb, vswitchd, controller]


def _start_ovsdb(
    node: nodes.Node, name: str, schema: str, socket: str, *arguments: str
) -> services.Service:
    def answers() -> bool:
        argv = ("ovsdb-client", "list-dbs", f"unix:{socket}")
        return node.run(*argv, check=False).returncode == 0

    file = f"/var/lib/{name}.db"
    node.run("ovsdb-tool", "create", file, schema)
    argv = ["ovsdb-server", file, f"--remote=punix:{socket}", *arguments]
    return services.Service(node, name, argv, ready=answers).start()
