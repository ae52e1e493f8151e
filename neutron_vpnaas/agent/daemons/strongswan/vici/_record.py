"""What the names of a router's SAs stand for, in a file of its folder.

Once a connection is edited, its old names no longer follow from its settings.
An SA that this record lacks is ended at once.
"""

from collections.abc import Collection
from collections.abc import Sequence
import ipaddress
import logging
import pathlib
from typing import Any

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config

LOG = logging.getLogger(__name__)


class Record:
    def __init__(self, folder: pathlib.Path) -> None:
        path = folder / "sas.json"
        self._file = statedir.JsonFile(path)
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
            if state := self._file.read():
                self._read(state)
        except (ValueError, TypeError, KeyError) as error:
            LOG.warning("%s: %r. Old SAs will be ended", path, error)
            self.conns, self.children = {}, {}

    def update(
        self,
        rendered: Sequence[strongswan_config.Rendered],
        live_names: Collection[str],
    ) -> None:
        """Add these connections' names, and drop old ones that no SA has."""
        self.conns = {k: v for k, v in self.conns.items() if k in live_names}
        self.children = {
            k: v for k, v in self.children.items() if k in live_names
        }
        for each in rendered:
            for name in filter(None, (each.ike_name, each.own_ike_name)):
                self.conns[name] = each.ends, each.key_name
            self.children |= dict.fromkeys(each.children, each.child_settings)

    def save(self) -> None:
        state = {
            "conns": self.conns,
            "children": self.children,
            "deadlines": self.deadlines,
            "access": self.access,
            "revoked": [list(map(str, pair)) for pair in self.revoked],
        }
        self._file.save(state if any(state.values()) else {})

    def _read(self, state: dict[str, Any]) -> None:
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
