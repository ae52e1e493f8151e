"""Which of a router's connections a daemon gets, and with which keys."""

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import functools
import time

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import _key_turns
from neutron_vpnaas.agent.daemons import _lost_secrets
from neutron_vpnaas.ike import _capabilities
from neutron_vpnaas.ike import keys

Connections = Sequence[model.SiteConnection]
_Rendered = dict[_key_turns.VersionId, _backend.Rendered]


@dataclasses.dataclass(frozen=True)
class Selection:
    wanted: Sequence[_backend.Rendered]
    # Why a connection cannot run, by its id.
    refused: Mapping[str, str]
    changes: _backend.Changes
    # By id, the twins that are not loaded, and whose SAs each one uses.
    twins: Mapping[str, str]
    # The connections whose key has the turn, with that key.
    active: Connections

    @functools.cached_property
    def connections(self) -> list[model.SiteConnection]:
        """Give each connection once, with the key that is loaded if any."""
        rendered = (*self.changes.unloaded, *self.wanted)
        found = {each.connection.id: each.connection for each in rendered}
        return list(found.values())

    @functools.cached_property
    def key_expiries(self) -> dict[str, float]:
        """Give by id when the previous key stops working, in Unix time."""
        return {
            each.connection.id: expiry
            for each in (*self.changes.unloaded, *self.wanted)
            if (expiry := each.connection.shared_key.expires_at)
        }


class Selector:
    """Renders one router's connections, and refuses those that clash."""

    def __init__(
        self, backend: _backend.Backend, turns: _key_turns.KeyTurns
    ) -> None:
        self._backend, self._turns = backend, turns
        # The input and the result of each connection's last rendering.
        self._renderings: dict[
            _key_turns.VersionId, tuple[object, _backend.Rendered | str]
        ] = {}

    def select(
        self,
        connections: Connections,
        salt: bytes,
        reloads: int,
        loaded: Mapping[str, _backend.Digests],
        up: Callable[[], Collection[str]],
    ) -> Selection:
        incomplete = list(filter(_lost_secrets.is_incomplete, connections))
        connections = [each for each in connections if each not in incomplete]
        rendered, refused = self._render(connections, salt, reloads)

        def is_loaded(each: model.SiteConnection) -> bool:
            sas = rendered[_key_turns.id_of(each)].digests.sas
            return each.id in loaded and bool(loaded[each.id].sas & sas)

        candidates = (each for each in connections if each.id not in refused)
        ranked = keys.by_precedence(candidates, is_loaded)
        refused |= keys.clashes(ranked, self._backend.key_scope)
        refused |= self._backend.clashes(
            [each for each in ranked if each.id not in refused]
        )
        ranked = [each for each in ranked if each.id not in refused]
        if keys.main_mode_clashes(ranked):
            # Earlier releases loaded them all. The one that works stays.
            working = up()
            ranked.sort(key=lambda c: (c.id not in working, not is_loaded(c)))
            refused |= keys.main_mode_clashes(ranked)
        versions = [
            rendered[each.id, is_previous].connection
            for each in ranked
            for is_previous in (True, False)
            if each.id not in refused and (each.id, is_previous) in rendered
        ]
        chosen = self._turns.choose(
            [each for each in versions if not each.certificate],
            self._backend.key_scope,
            is_loaded,
        )
        chosen |= {_key_turns.id_of(v) for v in versions if v.certificate}
        active = [v for v in versions if _key_turns.id_of(v) in chosen]
        twins = {}
        if not self._backend.keeps_old_sas:
            twins = _redundant(active, is_loaded)
        wanted: list[_backend.Rendered] = []
        unloaded: list[_backend.Rendered] = []
        for each in self._backend.share(
            [each for (id_, _), each in rendered.items() if id_ not in refused]
        ):
            is_chosen = _key_turns.id_of(each.connection) in chosen
            is_wanted = is_chosen and each.connection.id not in twins
            (wanted if is_wanted else unloaded).append(each)
        changes = dataclasses.replace(
            _backend.diff(wanted, loaded),
            unloaded=unloaded,
            incomplete=incomplete,
        )
        return Selection(wanted, refused, changes, twins, active)

    def _render(
        self, connections: Connections, salt: bytes, reloads: int
    ) -> tuple[_Rendered, dict[str, str]]:
        """Reuse what is unchanged, since a large connection is costly."""
        earlier, self._renderings = self._renderings, {}
        rendered, refused, now = {}, {}, time.time()
        for connection in connections:
            for each in _key_turns.versions(connection, now):
                id_ = _key_turns.id_of(each)
                source = each, each.template_fields, reloads
                known, result = earlier.get(id_, (None, ""))
                if known != source:
                    result = self._beyond_daemon(each) or self._backend.render(
                        each, salt
                    )
                self._renderings[id_] = source, result
                if isinstance(result, str):
                    refused[each.id] = result
                else:
                    rendered[id_] = result
        return rendered, refused

    def _beyond_daemon(self, connection: model.SiteConnection) -> str | None:
        """Keep a daemon from running a connection without its protection."""
        uses = {
            _capabilities.CERTIFICATES: connection.certificate,
            _capabilities.PPK: connection.ppk,
            _capabilities.ML_KEM: connection.ike.additional_key_exchange,
        }
        needed = [name for name, value in uses.items() if value]
        return _capabilities.refusal(needed, self._backend.capabilities)


def _redundant(
    connections: Connections, is_loaded: Callable[[model.SiteConnection], bool]
) -> dict[str, str]:
    """Find the new twins that would ask for the very SAs of another.

    pluto and stroke set no second such SA up, so the twin would never be up.
    """
    found: dict[str, str] = {}
    peers: dict[object, list[model.SiteConnection]] = {}
    for each in sorted(connections, key=lambda each: not is_loaded(each)):
        ipsec = dataclasses.replace(each.ipsec, lifetime=0)
        alike = peers.setdefault(
            (each.ike_settings, each.credentials, ipsec), []
        )
        wider = (c.id for c in alike if set(each.pairs) <= set(c.pairs))
        if not is_loaded(each) and (original := next(wider, None)):
            found[each.id] = original
        else:
            alike.append(each)
    return found
