"""The rules that span a router's connections. Nothing here does I/O.

They compare the router before a change with the router after it, so they do
not depend on which resource was edited.
"""

from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Mapping
import contextlib
import re

from neutron_vpnaas import exceptions
from neutron_vpnaas.db import _tunnels
from neutron_vpnaas.db.hosting import StoredConnection
from neutron_vpnaas.ike import _capabilities
from neutron_vpnaas.server.desired import replies
from neutron_vpnaas.server.resources import _pair_limits
from neutron_vpnaas.server.resources import _route_rules

# All connections of a router, by id.
RouterVpn = Mapping[str, StoredConnection]
# It takes a connection's id, and surrounds the checks of that connection.
Naming = Callable[[str], contextlib.AbstractContextManager[object]]

# Heat replaces a connection to change any of these, so a difference in one
# makes a twin and no duplicate.
_TWIN_FIELDS = (
    *("vpnservice_id", "ikepolicy_id", "ipsecpolicy_id", "peer_hostname"),
    *("peer_address", "peer_id", "local_id", "psk", "mtu", "initiator"),
    *("dpd_action", "dpd_interval", "dpd_timeout"),
    *("local_certificate_id", "peer_ca_id", "ppk_id", "ppk"),
)
# These columns make no difference to a tunnel.
_BOOKKEEPING = frozenset(
    {
        *("name", "description", "status", "status_reason", "status_detail"),
        *("status_changed_at", "status_host", "tunnel_statuses"),
        *("generation", "observed_generation", "key_rank", "was_active"),
        *("last_host", "status_changes", "seconds_up", "up_since"),
    }
)
_FIELDS = {
    "^second_|_inside_": "tunnels",
    "^previous_|^rotation_": "previous key",
    "^dpd_": "dpd",
    "^peer_hostname": "peer_address",
}


def changed(before: RouterVpn, after: RouterVpn) -> list[str]:
    """Name the connections that are new, or that an agent must apply anew."""
    return [
        id_
        for id_, stored in after.items()
        if id_ not in before or _settings(before[id_]) != _settings(stored)
    ]


def differences(old: StoredConnection, new: StoredConnection) -> list[str]:
    """Name what an edit has changed, and give no value."""
    before, after = _settings(old), _settings(new)
    names = (name for name in after if after[name] != before.get(name))
    return sorted({_field_of(name) for name in names})


def _field_of(column: str) -> str:
    """Name the API's field behind a column, where the two differ."""
    for pattern, field in _FIELDS.items():
        if re.search(pattern, column):
            return field
    return column


def has_new_subnets(before: RouterVpn, after: RouterVpn) -> bool:
    return any(
        id_ not in before or _subnets(before[id_]) != _subnets(stored)
        for id_, stored in after.items()
    )


def newly_required(before: RouterVpn, after: RouterVpn) -> frozenset[str]:
    """Name the capabilities that the change asks of the router's hosts."""
    needs = (_newly_required(before.get(k), v) for k, v in after.items())
    return _newly_required_together(before, after).union(*needs)


def _newly_required_together(
    before: RouterVpn, after: RouterVpn
) -> frozenset[str]:
    old, new = (
        _capabilities.required_together([c.connection for c in vpn.values()])
        for vpn in (before, after)
    )
    return new - old


def _newly_required(
    old: StoredConnection | None, new: StoredConnection
) -> frozenset[str]:
    needed = new.capabilities.difference(old.capabilities if old else ())
    # An older agent that gets the router later has only the new key.
    if old and _expiries(new) - _expiries(old) - {None}:
        needed |= {_capabilities.PREVIOUS_KEY}
    return needed


def _expiries(stored: StoredConnection) -> set[object]:
    tunnels = _tunnels.of(stored.connection)
    return {each["previous_psk_expires_at"] for each in tunnels}


def check_router(
    before: RouterVpn,
    after: RouterVpn,
    host_capabilities: Iterable[frozenset[str]],
    naming: Naming = contextlib.nullcontext,
) -> None:
    """Refuse only what the change makes worse, so old rows stay editable."""
    offers = list(host_capabilities)
    together = _newly_required_together(before, after)
    for id_ in changed(before, after):
        old, new = before.get(id_), after[id_]
        others = [stored for key, stored in after.items() if key != id_]
        with naming(id_):
            if old is None or _identity(old) != _identity(new):
                _check_unique(new, others)
            if not old or _route_rules.claims(old) != _route_rules.claims(new):
                for other in others:
                    _route_rules.check_pair(new, other)
            _pair_limits.check(old, new, others)
            needed = _newly_required(old, new) | together
            for offered in offers:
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
    """Give what a duplicate has in common with its original."""
    # Clients send an empty local_id in several ways.
    fields = [stored.connection.get(name) or None for name in _TWIN_FIELDS]
    is_inline = stored.service.get("subnet_id")
    return fields, _subnets(stored), stored.peer_cidrs if is_inline else ()


def _subnets(stored: StoredConnection) -> object:
    sides = stored.local_cidrs, stored.peer_cidrs
    return [replies.readable_networks(side) for side in sides]


def _settings(stored: StoredConnection) -> dict[str, object]:
    def own(row: Mapping[str, object]) -> dict[str, object]:
        return {name: row[name] for name in row.keys() - _BOOKKEEPING}

    return own(stored.connection) | {
        "VPN service": own(stored.service),
        "IKE policy": own(stored.ikepolicy),
        "IPsec policy": own(stored.ipsecpolicy),
        "local subnets": stored.local_cidrs,
        "peer CIDRs": stored.peer_cidrs,
        "certificates": stored.certificate,
    }


def _key(stored: StoredConnection) -> object:
    tunnels = _tunnels.of(stored.connection)
    keys = {(each["psk"], each["peer_id"]) for each in tunnels}
    others = ("local_id", "ppk_id", "ppk")
    return [stored.connection.get(name) for name in others], keys


def _is_enabled(stored: StoredConnection) -> bool:
    rows = stored.service, stored.connection
    return all(row["admin_state_up"] for row in rows)
