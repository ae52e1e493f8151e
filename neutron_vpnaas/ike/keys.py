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
        rank = connection.auth.rank or 0
        return rank, not is_loaded(connection), connection.id

    return sorted(connections, key=order)


def clashes(
    connections: Iterable[model.SiteConnection], scope: Scope
) -> dict[str, str]:
    """Say by id why connections cannot run. The first in the list wins."""
    owners: dict[Hashable, model.SiteConnection] = {}
    refused = {}
    for connection in connections:
        owner = owners.setdefault(scope(connection), connection)
        if owner.auth.secret != connection.auth.secret:
            refused[connection.id] = (
                f"connection {owner.id} has the same peer_id and another "
                "key, and the daemon keeps one key for each identity"
            )
    return refused


def main_mode_clashes(
    connections: Iterable[model.SiteConnection],
) -> dict[str, str]:
    """Like clashes(), for IKEv1 peers that may call from any address."""
    accepted: list[model.SiteConnection] = []
    refused = {}
    for new in connections:
        if not (new.tunnel.peer.is_dynamic and new.ike.version == 1):
            continue
        for old in accepted:
            if (
                old.tunnel.local.address == new.tunnel.local.address
                and old.auth.secret != new.auth.secret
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
