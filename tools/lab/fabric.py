"""The cabling: one switch, with a bridge for each physical network.

No network has a link to the host, so these addresses reach lab nodes only.
"""

from collections.abc import Iterator
import contextlib

from tools.lab import lab
from tools.lab import nodes

MANAGEMENT = "mgmt"
TUNNELS = "tunnels"
EXTERNAL = "external"
NETWORKS = (MANAGEMENT, TUNNELS, EXTERNAL)
# The directions of a node's traffic.
SENT, RECEIVED = "--in-interface", "--out-interface"

CONTROLLER = "192.0.2.1"
EXTERNAL_V4 = "172.24.4.0/22"
EXTERNAL_V6 = "2001:db8:e::/64"
GATEWAY_V4 = "172.24.4.1"
GATEWAY_V6 = "2001:db8:e::1"
# Nothing answers here.
SILENT_PEER = "172.24.4.2"
# The last part of the addresses that far ends take in turn.
FAR_ENDS = range(10, 100)
EXTERNAL_POOL = ("172.24.4.100", "172.24.7.250")
EXTERNAL_POOL_V6 = ("2001:db8:e::100", "2001:db8:e::ffff")

_BRIDGES = f"""
for bridge in {MANAGEMENT} {TUNNELS} {EXTERNAL}; do
    ip link add name $bridge up type bridge mcast_snooping 0
done
# Otherwise its address follows its ports', and OVN keeps the old one.
ip link set {EXTERNAL} address 02:00:00:00:00:01
sysctl -qw net.ipv4.ip_forward=0
ip address add {GATEWAY_V4}/22 dev {EXTERNAL}
ip address add {GATEWAY_V6}/64 dev {EXTERNAL} nodad
ethtool --offload {EXTERNAL} tx off
"""


class Fabric:
    def __init__(self, owner: lab.Lab) -> None:
        self.switch = owner.add_node("switch")
        self.switch.shell(_BRIDGES)

    def plug(self, node: nodes.Node, network: str, *addresses: str) -> None:
        """Give the node an interface that is named after the network."""
        port = _port(node, network)
        node.add_cable(network, self.switch, port)
        self.switch.run("ip", "link", "set", port, "master", network, "up")
        node.bring_up(network, *addresses)

    @contextlib.contextmanager
    def cut(
        self,
        node: nodes.Node,
        *networks: str,
        directions: tuple[str, ...] = (SENT, RECEIVED),
    ) -> Iterator[None]:
        """Drop the node's traffic in the switch. Its links stay up."""
        rules = [
            f"FORWARD {direction} {_port(node, network)} -j DROP"
            for network in networks
            for direction in directions
        ]
        with self.filtering("ebtables", rules):
            yield

    @contextlib.contextmanager
    def lossy(
        self, node: nodes.Node, network: str, share: float
    ) -> Iterator[None]:
        """Drop this share of the node's IPv4 packets, in each direction."""
        rules = [
            f"FORWARD -m physdev --physdev-{side} {_port(node, network)} "
            f"-m statistic --mode random --probability {share} -j DROP"
            for side in ("in", "out")
        ]
        self.switch.run("sysctl", "net.bridge.bridge-nf-call-iptables=1")
        with self.filtering("iptables", rules):
            yield

    @contextlib.contextmanager
    def filtering(self, program: str, rules: list[str]) -> Iterator[None]:
        """Give the switch these rules, for the length of a `with` block."""

        def change(action: str) -> None:
            lines = (f"{program} {action} {rule}" for rule in rules)
            self.switch.shell("\n".join(lines))

        change("--append")
        try:
            yield
        finally:
            change("--delete")


def _port(node: nodes.Node, network: str) -> str:
    return f"{network[:3]}{node.pid}"
