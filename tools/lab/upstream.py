"""Another implementation of VPNaaS, run unmodified for comparison."""

import hashlib

from tools.lab import nodes
from tools.lab import services
from tools.lab import venvs

RELEASE = "neutron-vpnaas==29.0.0"
# Upstream's agent copies /etc/strongswan.d for each router.
_USER_SPACE_ESP = """
cd /etc/strongswan.d/charon
sed -i 's/load = no/load = yes/' kernel-libipsec.conf
for plugin in bypass-lan connmark dhcp farp forecast ha; do
    [ ! -e $plugin.conf ] || sed -i 's/load = yes/load = no/' $plugin.conf
done
"""
# User-space ESP refuses a subnet in which the gateway has no address, so each
# VPN namespace gets the network address of the subnets routed to its router.
# In an L3 router, decrypted packets need the mark of the address scope.
_ANCHORS = """
while sleep 0.3; do
    for path in /run/netns/qvpn-*; do
        name=${path##*/}
        ip -netns "$name" route 2>/dev/null | while read -r subnet rest; do
            [[ $subnet == */* && $rest == via*" dev vr"* ]] || continue
            ip -netns "$name" address replace "${subnet%/*}" dev lo
        done
    done
    for path in /run/netns/qrouter-*; do
        name=${path##*/}
        [[ -e $path && ! -e /run/$name ]] || continue
        ip netns exec "$name" iptables -t mangle -A PREROUTING -i ipsec0 \\
            -j MARK --set-xmark 0x4000000/0xffff0000 && touch "/run/$name"
    done
done
"""


def venv(requirement: str = RELEASE) -> venvs.Venv:
    """Neutron with the VPNaaS that a pip requirement names."""
    name = f"other-{hashlib.sha256(requirement.encode()).hexdigest()[:6]}"
    common = (venvs.NEUTRON, "PyMySQL")
    if venvs.is_local(requirement):
        return venvs.Venv(name, common, local=requirement, pinned=False)
    requirements = (*common, "eventlet", requirement)
    return venvs.Venv(name, requirements, pinned=requirement == RELEASE)


def enable_user_space_esp(node: nodes.Node) -> services.Service:
    """Give upstream's agent what `[strongswan] esp = userspace` gives ours."""
    node.shell(_USER_SPACE_ESP)
    return services.Service(node, "anchors", ["bash", "-c", _ANCHORS]).start()
