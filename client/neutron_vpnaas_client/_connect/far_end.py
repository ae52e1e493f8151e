"""What a kind of far end asks of a connection."""

import dataclasses

from neutron_vpnaas_client import _options
from neutron_vpnaas_client._rest import Resource


@dataclasses.dataclass(frozen=True)
class Defaults:
    ike: str
    ipsec: str
    ike_lifetime: int
    ipsec_lifetime: int
    # Fields of the connection, and of its bgp.
    connection: Resource = dataclasses.field(default_factory=dict)
    bgp: Resource = dataclasses.field(default_factory=dict)
    has_one_key: bool = False

    @property
    def ike_policy(self) -> Resource:
        return _policy(self.ike, self.ike_lifetime) | {"ike_version": "v2"}

    @property
    def ipsec_policy(self) -> Resource:
        return _policy(self.ipsec, self.ipsec_lifetime)


@dataclasses.dataclass(frozen=True)
class FarEnd:
    route_mode: str
    # A policy-based connection has one too. Each may have its key.
    tunnels: list[Resource] = dataclasses.field(repr=False)
    bgp: Resource = dataclasses.field(default_factory=dict)
    # The address that it expects us to have, if it has said so.
    expected_address: str | None = None


def _policy(proposal: str, seconds: int) -> Resource:
    lifetime = {"units": "seconds", "value": seconds}
    return {**_options.proposal(proposal), "lifetime": lifetime}
