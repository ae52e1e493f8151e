"""Permanent ARP entries between an OVN chassis's VPNs and their far end.

OVN takes a broadcast through every router on the external network. With
hundreds of them, OVS drops it for passing its limit of 4,096 resubmits.
"""

from tools.lab import fabric
from tools.lab import farend
from tools.lab import nodes

_PIN_FAR_END = """
for namespace in $(ls /run/netns | grep ^qvpn-); do
    ip="ip -brief -n $namespace"
    port=$($ip -4 address | grep -o '^vg[^@ ]*') || continue
    $ip neighbour replace "$1" lladdr "$2" dev "$port"
    $ip -4 address show "$port" | awk '{printf "%s ", $3}'
    $ip link show "$port" | awk '{print $3}'
done
"""
_PIN_GATEWAYS = """
echo "$2" | while read -r cidr mac; do
    ip neighbour replace "${cidr%/*}" lladdr "$mac" dev "$1"
done
"""


def pin(chassis: nodes.Node, far: farend.FarEnd) -> int:
    """Give the number of VPNs that were plugged in, and so are pinned."""
    link = far.node.run("ip", "-brief", "link", "show", fabric.EXTERNAL)
    mac = link.stdout.split()[2]
    gateways = chassis.shell(_PIN_FAR_END, far.address, mac).strip()
    if gateways:
        far.node.shell(_PIN_GATEWAYS, fabric.EXTERNAL, gateways)
    return len(gateways.splitlines())
