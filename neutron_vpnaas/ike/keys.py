"""A daemon finds a key by identities, so connections can be rivals."""

from collections.abc import Callable
from collections.abc import Hashable
from collections.abc import Iterable
import re

from neutron_vpnaas import model

Scope = Callable[[model.Connection], Hashable]


def by_peer(connection: model.Connection) -> Hashable:
    return _as_compared(connection.peer.identity)


def by_both_ends(connection: model.Connection) -> Hashable:
    return _as_compared(connection.local.identity), by_peer(connection)


def clashes(
    connections: Iterable[model.Connection], scope: Scope
) -> dict[str, str]:
    """Say why some cannot run, by id. The earlier connection wins."""
    owners: dict[Hashable, model.Connection] = {}
    refused = {}
    for connection in connections:
        owner = owners.setdefault(scope(connection), connection)
        if owner.psk != connection.psk:
            refused[connection.id] = (
                f"connection {owner.id} has the same peer_id and another "
                "key, and the daemon keeps one key for each identity"
            )
    return refused


def _as_compared(identity: model.Identity) -> Hashable:
    text = identity.text.lower()
    if identity.kind == "dn":
        text = ",".join(
            part.strip() for part in re.split("[,/]", text) if part
        )
    return identity.kind, text
