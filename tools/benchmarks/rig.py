"""Sites with tunnels to one plain strongSwan, which only answers."""

from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence
import time

from tools.lab import cloud
from tools.lab import farend
from tools.lab import sites
from tools.lab import waiting

CONNECTIONS = "vpn/ipsec-site-connections"
SERVICES = "vpn/vpnservices"
GROUPS = "vpn/endpoint-groups"
KEY = "the benchmark's key"
PROPOSAL = {
    "auth_algorithm": "sha256",
    "encryption_algorithm": "aes-256",
    "pfs": "group14",
}
_FAR_CONF = """
connections {{
  cloud {{
    version = 2
    remote_addrs = {peer}
    proposals = aes256-sha256-modp2048
    local {{
      auth = psk
      id = {address}
    }}
    remote {{
      auth = psk
    }}
    children {{{children}
    }}
  }}
}}
secrets {{
  ike-cloud {{
    secret = "{key}"
  }}
}}
"""
_FAR_CHILD = """
      net{number} {{
        local_ts = {local}
        remote_ts = {remote}
        esp_proposals = aes256-sha256-modp2048
      }}"""
_SITES, _FAR = "10.64.0.0/10", "10.9.0.0/16"
# Upstream takes minutes for some of this.
_PATIENCE = 900


def seconds_until(
    check: Callable[[], object], what: str, interval: float = 0.02
) -> float:
    started = time.monotonic()
    waiting.wait_until(check, what, _PATIENCE, interval)
    return time.monotonic() - started


def far_end(on: cloud.Cloud) -> farend.FarEnd:
    far = farend.FarEnd(on, ["10.9.0.0/24"])
    open_far_end(far)
    return far


def open_far_end(far: farend.FarEnd) -> None:
    load(far, "%any", [(_FAR, _SITES)])


def caller(on: cloud.Cloud, far: farend.FarEnd) -> farend.FarEnd:
    """A second plain strongSwan, which can call the first."""
    near = farend.FarEnd(on, ["10.127.0.0/24"])
    load(near, far.address, [(near.cidrs[0], far.cidrs[0])])
    return near


def load(
    end: farend.FarEnd, peer: str, selectors: Sequence[tuple[str, str]]
) -> None:
    """Give it a child for each local and remote selector: net0, net1, ..."""
    children = "".join(
        _FAR_CHILD.format(number=number, local=local, remote=remote)
        for number, (local, remote) in enumerate(selectors)
    )
    end.load(
        _FAR_CONF.format(
            address=end.address, peer=peer, children=children, key=KEY
        )
    )


class Rig:
    """A project's router. Only the first has a VM."""

    connection_id: str

    def __init__(
        self,
        on: cloud.Cloud,
        far: farend.FarEnd,
        number: int = 0,
        dpd: Mapping[str, int] | None = None,
        **router: object,
    ) -> None:
        self.cloud, self.far = on, far
        self.is_ours = on.spec.agents.is_ours
        # Only an admin may ask for a kind of router.
        self.api = on.api if router else on.api.as_project(f"bench{number}")
        cidr = f"10.{64 + number // 256}.{number % 256}.0/24"
        chassis = None if number else on.chassis[0]
        self.site = sites.build(
            on, "bench", [cidr], chassis, self.api, **router
        )
        self.router_id: str = self.site.router["id"]
        self.target = far.hosts[0].address
        ids = {
            "vpnservice_id": self.api.create(
                SERVICES,
                router_id=self.router_id,
                subnet_id=self.site.subnets[0]["id"],
            ),
            "ikepolicy_id": self.api.create(
                "vpn/ikepolicies", ike_version="v2", **PROPOSAL
            ),
            "ipsecpolicy_id": self.api.create("vpn/ipsecpolicies", **PROPOSAL),
        }
        self._fields = {name: row["id"] for name, row in ids.items()}
        self._fields |= {"dpd": dict(dpd)} if dpd else {}
        self.service_id: str = self._fields["vpnservice_id"]

    def connect(self) -> None:
        self.connection_id = self.add_connection(self.far.cidrs[0])

    def add_connection(self, peer_cidr: str) -> str:
        row = self.api.create(
            CONNECTIONS,
            peer_address=self.far.address,
            peer_id=self.far.address,
            peer_cidrs=[peer_cidr],
            psk=KEY,
            **self._fields,
        )
        return str(row["id"])

    def disconnect(self) -> None:
        """Wait for the daemon to go too, so that the next has to start."""
        self.api.delete(CONNECTIONS, self.connection_id)
        folder = self.cloud.chassis[0].router_folder(self.router_id)
        live = self.cloud.live_chassis()
        seconds_until(
            lambda: not any(each.node.exists(folder) for each in live),
            "the daemon to go",
        )

    def seconds_until_status(self, status: str) -> float:
        started = time.monotonic()

        def has_it() -> bool:
            # Asking often would slow down whatever is slow already.
            time.sleep((time.monotonic() - started) / 100)
            shown = self.api.show(CONNECTIONS, self.connection_id)
            return bool(shown["status"] == status)

        return seconds_until(has_it, status)

    def seconds_until_traffic(self) -> float:
        """Nothing but the tunnel leads to the far end's subnet."""
        vm = self.site.vms[0]
        return seconds_until(
            lambda: vm.ping(self.target, timeout=0.05), "traffic"
        )

    def host(self) -> cloud.Chassis:
        return waiting.wait_until(
            lambda: self.cloud.chassis_of(self.router_id), "a host"
        )

    def other_host(self) -> cloud.Chassis:
        host = self.host()
        return next(c for c in self.cloud.live_chassis() if c != host)

    def settle(self) -> None:
        """Wait for traffic, and for one host alone to have the VPN."""
        self.seconds_until_traffic()
        self.seconds_until_status("ACTIVE")
        live = self.cloud.live_chassis()
        seconds_until(
            lambda: sum(c.hosts(self.router_id) for c in live) == 1, "one host"
        )
