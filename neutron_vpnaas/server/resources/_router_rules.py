"""The rules that span a router's connections. Nothing here does I/O.

They compare the router before a change with the router after it, so they do
not depend on which resource was edited.
"""

from collections.abc import Iterable
from collections.abc import Mapping

from neutron_vpnaas import exceptions
from neutron_vpnaas.db.hosting import StoredConnection
from neutron_vpnaas.ike import _capabilities
from neutron_vpnaas.server.desired import replies
from neutron_vpnaas.server.resources import _pair_limits

# All connections of a router, by id.
RouterVpn = Mapping[str, StoredConnection]

# These columns make no difference to a tunnel.
_BOOKKEEPING = frozenset(
    {
        *("name", "description", "status", "status_reason", "status_detail"),
        *("status_changed_at", "status_host"),
        *("generation", "observed_generation", "key_rank", "was_active"),
    }
)


def changed(before: RouterVpn, after: RouterVpn) -> list[str]:
    """Name the connections that are new, or that an agent must apply anew."""
    return [
        id_
        for id_, stored in after.items()
        if id_ not in before or _settings(before[id_]) != _settings(stored)
    ]


def has_new_subnets(before: RouterVpn, after: RouterVpn) -> bool:
    return any(
        id_ not in before or _subnets(before[id_]) != _subnets(stored)
        for id_, stored in after.items()
    )


def newly_required(before: RouterVpn, after: RouterVpn) -> frozenset[str]:
    """Name the capabilities that the change asks of the router's hosts."""
    needed: set[str] = set()
    for id_, stored in after.items():
        had = before[id_].capabilities if id_ in before else ()
        needed |= stored.capabilities.difference(had)
    return frozenset(needed)


def check_router(
    before: RouterVpn,
    after: RouterVpn,
    host_capabilities: Iterable[frozenset[str]],
) -> None:
    """Refuse only what the change makes worse, so old rows stay editable."""
    for id_ in changed(before, after):
        old, new = before.get(id_), after[id_]
        others = [stored for key, stored in after.items() if key != id_]
        if old is None or _identity(old) != _identity(new):
            _check_unique(new, others)
        _pair_limits.check(old, new, others)
    needed = newly_required(before, after)
    for offered in host_capabilities:
        if why := _capabilities.refusal(needed, offered):
            raise exceptions.VPNFeatureNotAvailable(why=why)


def key_ranks(before: RouterVpn, after: RouterVpn) -> dict[str, int]:
    """Rank the keys that have just come into use behind all others.

    In a key clash the lowest rank wins, on every host. So neither a new key
    nor a connection that is enabled again displaces a running tunnel.
    """

    def rank(id_: str) -> int:
        return int(after[id_].connection["key_rank"] or 0)

    newcomers = [
        id_
        for id_, stored in after.items()
        if id_ not in before
        or _key(before[id_]) != _key(stored)
        or (_is_enabled(stored) and not _is_enabled(before[id_]))
    ]
    newcomers.sort(key=lambda id_: (rank(id_), id_))
    first = max(map(rank, after), default=0) + 1
    return {id_: number for number, id_ in enumerate(newcomers, first)}


def _check_unique(
    own: StoredConnection, others: Iterable[StoredConnection]
) -> None:
    wanted = _identity(own)
    for other in others:
        if _identity(other) == wanted:
            raise exceptions.DuplicateIPsecSiteConnection(
                connection_id=other.connection["id"]
            )


def _identity(stored: StoredConnection) -> object:
    """Give what a duplicate has in common with its original.

    A connection with other policies is no duplicate, since that is how a
    policy is replaced without a gap. Dynamic peers differ by their identities.
    """
    row = stored.connection
    policies = row["ikepolicy_id"], row["ipsecpolicy_id"]
    peer = row["peer_address"].lower()
    if peer in ("0.0.0.0", "::"):
        peer = peer, row["peer_id"].lstrip("@").lower()
    return peer, policies, _subnets(stored)


def _subnets(stored: StoredConnection) -> object:
    sides = stored.local_cidrs, stored.peer_cidrs
    return [replies.readable_networks(side) for side in sides]


def _settings(stored: StoredConnection) -> object:
    rows = (
        *(stored.service, stored.connection),
        *(stored.ikepolicy, stored.ipsecpolicy),
    )
    columns = [
        {name: row[name] for name in row.keys() - _BOOKKEEPING} for row in rows
    ]
    return columns, stored.local_cidrs, stored.peer_cidrs


def _key(stored: StoredConnection) -> object:
    return [stored.connection[name] for name in ("psk", "local_id", "peer_id")]


def _is_enabled(stored: StoredConnection) -> bool:
    rows = stored.service, stored.connection
    return all(row["admin_state_up"] for row in rows)
