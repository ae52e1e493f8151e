"""Paths from a VM, through two gateways, to a host at the far end."""

import contextlib
import dataclasses
import itertools

from tests.functional.kernel import bed
from tests.functional.kernel import network
from tests.functional.kernel import tunnels
from tools.lab import waiting

PEER = "172.24.4.100"
# The traffic is between the last of each list, in any order of sorting. No two
# networks are adjacent, so that none can be merged.
LOCAL_CIDRS = [
    *(f"10.0.{n}.0/24" for n in (100, 102, 104)),
    tunnels.LOCAL_CIDRS[4][0],
]
PEER_CIDRS = [
    f"10.{100 + n // 64}.{100 + n % 64 * 2}.0/24" for n in range(255)
]
HOST = tunnels.host_in(PEER_CIDRS[-1])

_NEAR = tunnels.GATEWAY[4]
_HOSTS_GATEWAY = HOST.removesuffix("5") + "1"
_NO_OFFLOADS = "ethtool -K eth0 tso off tx-udp-segmentation off >/dev/null"
# The gateway's devices are named like those of the bed's L3 router.
_CABLES = """
netns add {vm}
netns add {gateway}
netns add {far}
link add {name}-in up type bridge
link add {name}-out up type bridge
link add {name}-1 up master {name}-in type veth peer eth0 netns {vm}
link add {name}-2 up master {name}-in type veth peer qr-port2 netns {gateway}
link add {name}-3 up master {name}-out type veth peer qg-port1 netns {gateway}
link add {name}-4 up master {name}-out type veth peer eth0 netns {far}
"""
_STATE = (
    "xfrm state add src {} dst {} proto esp spi 256 reqid 1 mode tunnel {} "
    f"enc cbc(aes) 0x{'01' * 16} auth-trunc hmac(sha1) 0x{'02' * 20} 96 "
    "flag af-unspec replay-window 32"
)
_POLICY = (
    "xfrm policy add src {} dst {} dir {} {} "
    "tmpl src {} dst {} proto esp reqid 1 mode tunnel"
)


@dataclasses.dataclass(frozen=True)
class Path:
    """These are the names of its namespaces."""

    vm: str
    gateway: str
    far: str
    host: str

    @property
    def ends(self):
        return (self.vm, bed.VM[4]), (self.host, HOST)

    def add_host(self):
        """Put a host behind the far end, and make both ends ready for load."""
        network.ip(
            f"netns add {self.host}\nlink add lan netns {self.far} type veth "
            f"peer eth0 netns {self.host}"
        )
        network.ip(_device("lan", _HOSTS_GATEWAY), self.far)
        network.shell("sysctl -q net.ipv4.ip_forward=1", self.far)
        network.ip(_device("eth0", HOST, _HOSTS_GATEWAY), self.host)
        for namespace in (self.vm, self.host):
            network.shell(_NO_OFFLOADS, namespace)
        network.echo(self.host, HOST)

    def wait_for_traffic(self):
        with contextlib.closing(network.Flow(*self.ends[0], HOST)) as flow:
            waiting.wait_until(
                lambda: flow.answered() == flow.source,
                f"traffic through {self.gateway}",
                timeout=90,
            )

    def packets_in_sas(self):
        return sum(state.packets for state in network.states(self.gateway))


@contextlib.contextmanager
def by_hand(name, local_cidrs, peer_cidrs, is_routed, iptables=""):
    """Yield a path whose tunnel has SAs, policies and routes, and no more.

    `iptables` has the saved rules of a router, for its gateway.
    """
    path = Path(*(f"{name}-{n}" for n in ("vm", "gateway", "far", "host")))
    network.ip(_CABLES.format(name=name, **vars(path)))
    network.ip(_device("eth0", bed.VM[4], "10.1.0.1"), path.vm)
    network.ip(
        _device("qr-port2", "10.1.0.1")
        + _device("qg-port1", _NEAR, PEER)
        + _tunnel(_NEAR, PEER, local_cidrs, peer_cidrs, is_routed),
        path.gateway,
    )
    network.ip(
        _device("eth0", PEER, _NEAR)
        + _tunnel(PEER, _NEAR, peer_cidrs, local_cidrs, is_routed),
        path.far,
    )
    network.shell("sysctl -q net.ipv4.ip_forward=1", path.gateway)
    if iptables:
        network.shell(
            f"iptables-restore <<'END'\n{iptables}END\n"
            "iptables -t nat -I POSTROUTING -m policy --dir out --pol ipsec "
            "-j ACCEPT",
            path.gateway,
        )
    path.add_host()
    path.wait_for_traffic()
    yield path
    devices = (f"{name}-{each}" for each in (1, 2, 3, 4, "in", "out"))
    network.ip(
        "".join(f"link delete {device}\n" for device in devices)
        + "".join(f"netns delete {each}\n" for each in vars(path).values())
    )


def _device(name, address, gateway=None):
    lines = f"link set {name} up\naddress add {address}/24 dev {name}\n"
    return lines + (f"route add default via {gateway}\n" if gateway else "")


def _tunnel(own, other, own_cidrs, other_cidrs, is_routed):
    lines, mark = [], "if_id 1" if is_routed else ""
    if is_routed:
        lines += ["link set lo up"]
        lines += ["link add name tunnel up type xfrm dev lo if_id 1"]
        lines += [f"route add {cidr} dev tunnel" for cidr in other_cidrs]
        own_cidrs = other_cidrs = ["0.0.0.0/0"]
    lines += [_STATE.format(own, other, mark), _STATE.format(other, own, mark)]
    for near, far in itertools.product(own_cidrs, other_cidrs):
        lines += [
            _POLICY.format(near, far, "out", mark, own, other),
            _POLICY.format(far, near, "in", mark, other, own),
            _POLICY.format(far, near, "fwd", mark, other, own),
        ]
    return "\n".join(lines)
