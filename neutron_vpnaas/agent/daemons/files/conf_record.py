"""Which version of each connection an ipsec.conf daemon holds.

The daemon cannot say, so a file in the router's folder has a digest of each.
"""

import contextlib
import hmac
import json

from neutron_vpnaas.agent.daemons import statedir


def digest(salt: bytes, text: str) -> str:
    """The salt keeps the digest from giving away a guessable key."""
    return hmac.digest(salt, text.encode(), "sha256")[:12].hex()


class Record:
    """What the daemon was last given, and what of that it refused."""

    def __init__(self, folder: statedir.RouterFolder) -> None:
        self._folder = folder
        self._path = folder.path / "loaded.json"
        self._salt = b""
        self.digests: dict[str, str] = {}
        self.refused: dict[str, str] = {}
        self.is_known = False

    def refresh(self) -> None:
        """Read the file once. From then on, mend it if it is damaged."""
        self._salt = self._folder.salt()
        stored = statedir.read(self._path)
        if not self.is_known:
            with contextlib.suppress(ValueError, TypeError):
                self.digests, self.refused = map(dict, json.loads(stored))
                self.is_known = True
        elif stored != self._content():
            statedir.write(self._path, self._content())

    def digest(self, text: str) -> str:
        return digest(self._salt, text)

    def save(self, digests: dict[str, str], refused: dict[str, str]) -> None:
        self.digests, self.refused, self.is_known = digests, refused, True
        statedir.write(self._path, self._content())

    def _content(self) -> bytes:
        return json.dumps([self.digests, self.refused]).encode()
