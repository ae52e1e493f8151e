"""Which version of each connection an ipsec.conf daemon holds.

It cannot tell, so a file in the router's folder keeps a digest of each.
"""

import contextlib
import hmac
import json

from neutron_vpnaas.agent.daemons import statedir


class Record:
    """What the daemon was last given, and what of that it refused."""

    def __init__(self, folder: statedir.RouterFolder) -> None:
        self._path = folder.path / "loaded.json"
        self._salt = folder.salt()
        self.digests: dict[str, str] = {}
        self.refused: dict[str, str] = {}
        with contextlib.suppress(ValueError, TypeError):
            self.digests, self.refused = json.loads(statedir.read(self._path))

    def digest(self, text: str) -> str:
        """The salt keeps it from giving away a guessable key."""
        return hmac.digest(self._salt, text.encode(), "sha256")[:12].hex()

    def save(self, digests: dict[str, str], refused: dict[str, str]) -> None:
        self.digests, self.refused = digests, refused
        statedir.write(self._path, json.dumps([digests, refused]).encode())
