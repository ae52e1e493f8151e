"""Open vSwitch in user space, as both profiles run it on a chassis."""

from collections.abc import Mapping

from tools.lab import fabric
from tools.lab import nodes
from tools.lab import services

SOCKET = "unix:/run/openvswitch/db.sock"
# For agents, which may not open root's socket.
LOCAL_PORT = "tcp:127.0.0.1:6640"
EXTERNAL_BRIDGE = "br-ex"
# It carries the projects' networks between chassis.
PROJECT_BRIDGE = "br-projects"

# The kernel must stay silent on the bridged interfaces.
_BRIDGES = f"""
for device in {fabric.TUNNELS} {fabric.EXTERNAL}; do
    sysctl -qw net.ipv6.conf.$device.disable_ipv6=1
    ip link set dev $device arp off
done
bridge() {{ echo "-- add-br $1 -- set bridge $1 datapath_type=netdev"; }}
ovs-vsctl --timeout=60 \
    $(bridge br-int) fail_mode=secure other_config:disable-in-band=true \
    $(bridge {EXTERNAL_BRIDGE}) \
    -- add-port {EXTERNAL_BRIDGE} {fabric.EXTERNAL} \
    $(bridge {PROJECT_BRIDGE}) \
    -- add-port {PROJECT_BRIDGE} {fabric.TUNNELS}
"""


def start_switch(
    network: fabric.Fabric,
    node: nodes.Node,
    number: int,
    external_ids: Mapping[str, str],
) -> list[services.Service]:
    network.plug(node, fabric.MANAGEMENT, f"192.0.2.{10 + number}/24")
    network.plug(node, fabric.TUNNELS)
    network.plug(node, fabric.EXTERNAL)
    ovsdb = start_database(node, external_ids)
    # It would read the kernel's routes anew whenever any device comes or goes,
    # and drop Geneve packets meanwhile.
    in_user_space = ("--disable-system", "--disable-system-route")
    vswitchd = services.Service(
        node, "ovs-vswitchd", ["ovs-vswitchd", "--pidfile", *in_user_space]
    ).start()
    node.shell(_BRIDGES)
    return [ovsdb, vswitchd]


def start_database(
    node: nodes.Node, external_ids: Mapping[str, str]
) -> services.Service:
    ovsdb = start_ovsdb(
        node,
        "ovsdb",
        "/usr/share/openvswitch/vswitch.ovsschema",
        SOCKET.removeprefix("unix:"),
        "--remote=ptcp:6640:127.0.0.1",
    )
    ids = {"hostname": node.name, **external_ids}
    node.run(
        *("ovs-vsctl", "--no-wait", "init", "--", "set", "open", "."),
        *(f"external_ids:{key}={value}" for key, value in ids.items()),
    )
    return ovsdb


def start_ovsdb(
    node: nodes.Node, name: str, schema: str, socket: str, *arguments: str
) -> services.Service:
    def answers() -> bool:
        argv = ("ovsdb-client", "list-dbs", f"unix:{socket}")
        return node.run(*argv, check=False).returncode == 0

    file = f"/var/lib/{name}.db"
    node.run("ovsdb-tool", "create", file, schema)
    argv = ["ovsdb-server", file, f"--remote=punix:{socket}", *arguments]
    return services.Service(node, name, argv, ready=answers).start()
