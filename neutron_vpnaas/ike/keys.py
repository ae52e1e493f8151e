"""Key clashes. A daemon keeps one key for an identity, or a pair of them."""

from collections.abc import Callable
from collections.abc import Hashable
from collections.abc import Iterable
import re

from neutron_vpnaas import model

Scope = Callable[[model.SiteConnection], Hashable]


def by_peer(connection: model.SiteConnection) -> Hashable:
    return _as_compared(connection.tunnel.peer.identity)


def by_both_ends(connection: model.SiteConnection) -> Hashable:
    return _as_compared(connection.tunnel.local.identity), by_peer(connection)


def by_precedence(
    connections: Iterable[model.SiteConnection],
    is_loaded: Callable[[model.SiteConnection], bool],
) -> list[model.SiteConnection]:
    """Sort connections so that the winner of each clash comes first.

    The key that was set first wins. Keys without a rank are the oldest. Among
    those, a connection that is loaded unchanged wins, and then the lowest id.
    """

    def order(connection: model.SiteConnection) -> tuple[int, bool, str]:
        rank = connection.shared_key.rank or 0
        return rank, not is_loaded(connection), connection.id

    return sorted(connections, key=order)


def clashes(
    connections: Iterable[model.SiteConnection], scope: Scope
) -> dict[str, str]:
    """Say by id why connections cannot run. The first in the list wins.

    Twins do not clash, and nor does a key that is being rotated: those take
    turns.
    """
    accepted: dict[Hashable, list[model.SiteConnection]] = {}
    ppks: dict[str, model.SiteConnection] = {}
    refused = {}
    for connection in connections:
        # A certificate takes no key's place, and nor does a key that is lost.
        has_key = bool(connection.shared_key.secret)
        others = accepted.setdefault(scope(connection), []) if has_key else []
        ppk = connection.ppk
        first = ppks.get(ppk.id.lower()) if ppk and ppk.secret else None
        if first and first.ppk != ppk:
            refused[connection.id] = (
                f"connection {first.id} has the same ppk_id and another ppk, "
                "and the daemon keeps one for each ppk_id"
            )
        elif others and not any(
            _has_key_of(connection, each) or _are_twins(connection, each)
            for each in others
        ):
            refused[connection.id] = (
                f"connection {others[0].id} has the same peer_id and another "
                "key, and the daemon keeps one key for each identity"
            )
        else:
            others.append(connection)
            if ppk and ppk.secret:
                ppks.setdefault(ppk.id.lower(), connection)
    return refused


def _has_key_of(
    one: model.SiteConnection, other: model.SiteConnection
) -> bool:
    own, theirs = (
        {
            key.secret
            for key in (each.shared_key, each.shared_key.previous)
            if key
        }
        for each in (one, other)
    )
    return not own.isdisjoint(theirs)


def _are_twins(one: model.SiteConnection, other: model.SiteConnection) -> bool:
    """Say whether one may be the other's replacement, as Heat makes them."""
    is_same_gateway = one.tunnel.peer.address == other.tunnel.peer.address
    return is_same_gateway or one.shares_pairs_with(other)


def main_mode_clashes(
    connections: Iterable[model.SiteConnection],
) -> dict[str, str]:
    """Like clashes(), for IKEv1 peers that may call from any address."""
    accepted: list[model.SiteConnection] = []
    refused = {}
    for new in connections:
        is_dynamic_v1 = new.tunnel.peer.is_dynamic and new.ike.version == 1
        if not (is_dynamic_v1 and new.shared_key.secret):
            continue
        for old in accepted:
            if (
                old.tunnel.local.address == new.tunnel.local.address
                and by_both_ends(old) != by_both_ends(new)
                and old.shared_key.secret != new.shared_key.secret
                and not (old.ike.aggressive and new.ike.aggressive)
            ):
                refused[new.id] = (
                    f"connection {old.id} also has a dynamic peer and IKEv1, "
                    "with another key. Main mode picks the key before it "
                    "knows the caller, so several such peers need IKEv2"
                )
        if new.id not in refused:
            accepted.append(new)
    return refused


def _as_compared(identity: model.Identity) -> Hashable:
    text = identity.text.lower()
    if identity.kind == "dn":
        text = ",".join(
            part.strip() for part in re.split("[,/]", text) if part
        )
    return identity.kind, text
