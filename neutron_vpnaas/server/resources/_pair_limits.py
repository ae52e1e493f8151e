"""The limits on the subnet pairs of a router. Nothing here does I/O.

A pair is a local subnet and a peer CIDR. Disabled connections count too, so
that enabling one is never refused.
"""

from collections.abc import Hashable
from collections.abc import Sequence

from neutron_vpnaas import exceptions
from neutron_vpnaas.db.hosting import StoredConnection

PER_ROUTER = 4096
# strongSwan loads and lists an IKE SA in one message, whose size is limited.
PER_IKE_SA = 1024

_IKE_FIELDS = (
    *("ike_version", "phase1_negotiation_mode", "lifetime_value"),
    *("encryption_algorithm", "auth_algorithm", "pfs"),
)


def check(
    before: StoredConnection | None,
    after: StoredConnection,
    others: Sequence[StoredConnection],
) -> None:
    """Refuse a change that takes the router past a limit, or further past."""
    grows = before is None or _pairs(after) > _pairs(before)
    joins = before is None or _ike_sa(after) != _ike_sa(before)
    if not (grows or joins):
        return
    sharing = [each for each in others if _ike_sa(each) == _ike_sa(after)]
    for is_worse, rest, limit, scope in (
        (grows, others, PER_ROUTER, "of the router"),
        (
            grows or (joins and sharing),
            sharing,
            PER_IKE_SA,
            "that share an IKE SA (same peer, identities and IKE settings)",
        ),
    ):
        total = sum(map(_pairs, (after, *rest)))
        if is_worse and total > limit:
            raise exceptions.VPNSubnetPairLimitExceeded(
                scope=scope, total=total, limit=limit
            )


def _pairs(stored: StoredConnection) -> int:
    return len(set(stored.local_cidrs)) * len(set(stored.peer_cidrs))


def _ike_sa(stored: StoredConnection) -> Hashable:
    """The key is left out, so that keys can be changed one at a time."""
    row = stored.connection
    own_addresses = [stored.service[f"external_v{v}_ip"] for v in (4, 6)]
    local_id = "" if row["local_id"] in own_addresses else row["local_id"]
    return (
        row["peer_address"],
        *(
            (identity or "").strip().lstrip("@")
            for identity in (local_id, row["peer_id"])
        ),
        *(stored.ikepolicy[field] for field in _IKE_FIELDS),
    )
