"""Standing in for the secrets that the server can no longer decrypt."""

from collections.abc import Sequence
import dataclasses

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import statedir

Connections = Sequence[model.SiteConnection]


def is_incomplete(connection: model.SiteConnection) -> bool:
    """Say whether it lacks a secret, so that it cannot be loaded."""
    return connection.secrets_lost and not all(_secrets(connection).values())


class LastSecrets:
    """Remembers the last secrets of one router's connections."""

    def __init__(self, file: statedir.JsonFile | None) -> None:
        """Without a file, they are kept only while the agent runs."""
        self._file = file
        self._known: dict[str, dict[str, str]] = file.read() if file else {}

    def complete(self, connections: Connections) -> Connections:
        """Give each connection the secrets that it had, where it has none."""
        self._known = {
            each.id: {
                name: secret or self._known.get(each.id, {}).get(name, "")
                for name, secret in _secrets(each).items()
            }
            for each in connections
        }
        if self._file:
            self._file.save(self._known)
        return [
            _with(each, self._known[each.id]) if is_incomplete(each) else each
            for each in connections
        ]


def _secrets(connection: model.SiteConnection) -> dict[str, str]:
    """Name each secret by what it belongs to, so that it fits nothing else."""
    auth, ppk = connection.auth, connection.ppk
    found = {f"ppk {ppk.id}": ppk.secret} if ppk else {}
    if isinstance(auth, model.Certificate):
        return found | {auth.chain: auth.private_key}
    return found | {"psk": auth.secret}


def _with(
    connection: model.SiteConnection, secrets: dict[str, str]
) -> model.SiteConnection:
    auth, ppk = connection.auth, connection.ppk
    if isinstance(auth, model.Certificate):
        auth = dataclasses.replace(auth, private_key=secrets[auth.chain])
    else:
        auth = dataclasses.replace(auth, secret=secrets["psk"])
    if ppk:
        ppk = dataclasses.replace(ppk, secret=secrets[f"ppk {ppk.id}"])
    return dataclasses.replace(connection, auth=auth, ppk=ppk)
