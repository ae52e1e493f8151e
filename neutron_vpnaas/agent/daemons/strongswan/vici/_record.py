"""What the names of a router's SAs stand for, in a file of its folder.

Once a connection is edited, its old names no longer follow from its settings.
An SA that this record lacks is ended at once.
"""

from collections.abc import Collection
from collections.abc import Sequence
import contextlib
import ipaddress
import json
import logging
import pathlib
from typing import Any

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config

LOG = logging.getLogger(__name__)


class Record:
    def __init__(self, folder: pathlib.Path) -> None:
        self._path = folder / "sas.json"
        # By the name of a conn, the digest of its ends and its key's name.
        self.conns: dict[str, tuple[str, str]] = {}
        # By the name of a child, the digest of its settings.
        self.children: dict[str, str] = {}
        # By the name of an old child, when its SAs must end, in Unix time.
        self.deadlines: dict[str, float] = {}
        # By connection id, a digest of whom and what it has last let through.
        self.access: dict[str, str] = {}
        self.revoked: list[model.Pair] = []
        try:
            self._read(json.loads(statedir.read(self._path) or b"null"))
        except (OSError, ValueError, TypeError, KeyError) as error:
            LOG.warning("%s: %r. Old SAs will be ended", self._path, error)
            self.conns, self.children = {}, {}
        self._saved = self._state()

    def update(
        self,
        rendered: Sequence[strongswan_config.Rendered],
        live_names: Collection[str],
    ) -> None:
        """Hold the names of these connections and of the live SAs."""
        self.conns = {k: v for k, v in self.conns.items() if k in live_names}
        self.children = {
            k: v for k, v in self.children.items() if k in live_names
        }
        for each in rendered:
            for name in filter(None, (each.ike_name, each.own_ike_name)):
                self.conns[name] = each.ends, each.key_name
            self.children |= dict.fromkeys(each.children, each.child_settings)

    def save(self) -> None:
        if (state := self._state()) == self._saved:
            return
        # A full disk must end no tunnel. The next pass tries again.
        with contextlib.suppress(OSError):
            statedir.write(self._path, json.dumps(state).encode())
            self._saved = state

    def _state(self) -> dict[str, object]:
        return {
            "conns": self.conns.copy(),
            "children": self.children.copy(),
            "deadlines": self.deadlines.copy(),
            "access": self.access.copy(),
            "revoked": [list(map(str, pair)) for pair in self.revoked],
        }

    def _read(self, state: Any) -> None:
        if state is None:
            return
        conns, children, deadlines = (
            dict(state[name]) for name in ("conns", "children", "deadlines")
        )
        self.conns = {k: (ends, key) for k, (ends, key) in conns.items()}
        self.children, self.access = children, dict(state.get("access", ()))
        self.deadlines = {k: float(v) for k, v in deadlines.items()}
        self.revoked = [
            (ipaddress.ip_network(local), ipaddress.ip_network(peer))
            for local, peer in state["revoked"]
        ]
