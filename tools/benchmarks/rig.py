"""A site that has a tunnel to a plain strongSwan, which only answers."""

from collections.abc import Callable
import time

from tools.lab import cloud
from tools.lab import farend
from tools.lab import sites
from tools.lab import waiting

CONNECTIONS = "vpn/ipsec-site-connections"
_KEY = "the benchmark's key"
_PROPOSAL = {
    "auth_algorithm": "sha256",
    "encryption_algorithm": "aes-256",
    "pfs": "group14",
}
_FAR_CONF = """
connections {{
  cloud {{
    version = 2
    proposals = aes256-sha256-modp2048
    local {{
      auth = psk
      id = {address}
    }}
    remote {{
      auth = psk
    }}
    children {{
      net {{
        local_ts = {cidr}
        remote_ts = 10.1.0.0/16
        esp_proposals = aes256-sha256-modp2048
      }}
    }}
  }}
}}
secrets {{
  ike-cloud {{
    secret = "{key}"
  }}
}}
"""
# Upstream takes up to a minute for much of this.
_PATIENCE = 200


def seconds_until(check: Callable[[], object], what: str) -> float:
    started = time.monotonic()
    waiting.wait_until(check, what, _PATIENCE, interval=0.02)
    return time.monotonic() - started


class Rig:
    connection_id: str

    def __init__(self, on: cloud.Cloud, **router: object) -> None:
        self.cloud, self.api = on, on.api
        self.far = farend.FarEnd(on, ["10.9.0.0/24"])
        self.open_far_end()
        site = sites.build(
            on, "bench", ["10.1.0.0/24"], on.chassis[0], None, **router
        )
        self.router_id: str = site.router["id"]
        self.vm, self.target = site.vms[0], self.far.hosts[0].address
        ids = {
            "vpnservice_id": self.api.create(
                "vpn/vpnservices",
                router_id=self.router_id,
                subnet_id=site.subnets[0]["id"],
            ),
            "ikepolicy_id": self.api.create(
                "vpn/ikepolicies", ike_version="v2", **_PROPOSAL
            ),
            "ipsecpolicy_id": self.api.create(
                "vpn/ipsecpolicies", **_PROPOSAL
            ),
        }
        self._fields = {name: row["id"] for name, row in ids.items()}

    def open_far_end(self) -> None:
        far = self.far
        far.load(
            _FAR_CONF.format(address=far.address, cidr=far.cidrs[0], key=_KEY)
        )

    def connect(self) -> None:
        self.connection_id = self.api.create(
            CONNECTIONS,
            peer_address=self.far.address,
            peer_id=self.far.address,
            peer_cidrs=self.far.cidrs,
            psk=_KEY,
            **self._fields,
        )["id"]

    def disconnect(self) -> None:
        self.api.delete(CONNECTIONS, self.connection_id)
        seconds_until(lambda: not self.far.child_sas(), "the tunnel to go")

    def seconds_until_status(self, status: str) -> float:
        def has_it() -> bool:
            shown = self.api.show(CONNECTIONS, self.connection_id)
            return bool(shown["status"] == status)

        return seconds_until(has_it, status)

    def seconds_until_traffic(self) -> float:
        """Nothing but the tunnel leads to the far end's subnet."""
        return seconds_until(
            lambda: self.vm.ping(self.target, timeout=0.05), "traffic"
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
