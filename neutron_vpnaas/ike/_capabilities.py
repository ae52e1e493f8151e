"""What a connection needs beyond a policy-based tunnel with a shared key.

Agents of earlier releases ignore the fields that they do not know, and would
run such a connection as something else. So each agent names its capabilities,
and gets only the connections that they cover.
"""

from collections.abc import Collection
from collections.abc import Mapping
from typing import Any

from neutron_vpnaas import constants
from neutron_vpnaas.model import _key_ids

# Every agent can run these values. Any other value is a capability.
_BASELINE = {"auth_mode": "psk", "route_mode": "static"}
_IDENTITIES = ("local_id", "peer_id", "second_peer_id")
# The columns of a connection that required() reads.
COLUMNS = (*_BASELINE, *_IDENTITIES, "second_peer_address", "ppk_id")

_NO_PFS, _KEY_IDS = f"pfs={constants.NO_PFS}", "identity=keyid"
PROPOSALS, PREVIOUS_KEY = "additional_proposals", "rotate_key"
# An agent without this one would initiate to 0.0.0.0.
DYNAMIC_PEERS = "peer=dynamic"
ROUTED = f"route_mode={constants.ROUTED}"
BGP = f"route_mode={constants.BGP}"
# Without these, a route-based tunnel must be its router's only tunnel.
XFRM_INTERFACES = "xfrm_interfaces"
CERTIFICATES = "auth_mode=certificate"
PPK, ML_KEM = "ppk", "additional_key_exchange"
# An agent with this one keeps running a tunnel whose secrets it is not sent.
SECRETS_LOST = "secrets_lost"
# This release has these with every daemon.
OF_EVERY_DAEMON = frozenset(
    {_NO_PFS, _KEY_IDS, DYNAMIC_PEERS, PROPOSALS, PREVIOUS_KEY, SECRETS_LOST}
)


def required(
    connection: Mapping[str, Any],
    pfs: str,
    has_more_proposals: bool,
    has_key_exchange: bool = False,
) -> frozenset[str]:
    """Name what a connection calls for. `pfs` is its IPsec policy's."""
    needed = {
        f"{field}={connection[field]}"
        for field, usual in _BASELINE.items()
        if connection[field] != usual
    }
    if pfs == constants.NO_PFS:
        needed.add(_NO_PFS)
    if has_more_proposals:
        needed.add(PROPOSALS)
    if has_key_exchange:
        needed.add(ML_KEM)
    if connection.get("ppk_id"):
        needed.add(PPK)
    identities = filter(None, map(connection.get, _IDENTITIES))
    if any(_key_ids.read(each.strip()) for each in identities):
        needed.add(_KEY_IDS)
    return frozenset(needed)


def required_together(
    connections: Collection[Mapping[str, Any]],
) -> frozenset[str]:
    """Name what a router's route-based connections need among the rest."""
    is_routed = any(c["route_mode"] != constants.STATIC for c in connections)
    has_several = len(connections) > 1 or any(
        each.get("second_peer_address") for each in connections
    )
    return frozenset({XFRM_INTERFACES} if is_routed and has_several else ())


def refusal(needed: Collection[str], offered: Collection[str]) -> str | None:
    missing = sorted(set(needed) - set(offered))
    if missing == [XFRM_INTERFACES]:
        return (
            f"its router's VPN agent has no {XFRM_INTERFACES}, and so runs a "
            "route-based tunnel only as the router's only tunnel"
        )
    if missing:
        return f"its router's VPN agent cannot run {', '.join(missing)}"
    return None
