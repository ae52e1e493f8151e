"""Makes a running charon hold the wanted conns and keys, and no others."""

import collections
from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence
from collections.abc import Set

from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons.strongswan.vici import charon
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config

Section = strongswan_config.Section
Wanted = Sequence[strongswan_config.Rendered]


class Loader:
    """Remembers what one charon holds, as listing large conns is costly."""

    def __init__(self) -> None:
        # The part of the last plan that charon took.
        self.plan = strongswan_config.Plan((), {})
        # What that plan was made from, if charon took all of it.
        self._held: Wanted | None = None
        self._listed: Mapping[str, strongswan_config.Outline] = {}
        # The conns that an earlier release has loaded. With another setting,
        # they would no longer fit their IKE SAs.
        self._earlier: frozenset[str] = frozenset()

    def section(self, name: str, conn: Section) -> Section:
        """Set the conn apart from all others, by a setting that only EAP uses.

        charon would otherwise initiate within the IKE SA of any equal conn,
        even one that has another key.
        """
        if name in self._earlier:
            return conn
        return {**conn, "local": {**conn["local"], "aaa_id": name}}

    def loaded(self, session: charon.Charon) -> dict[str, _backend.Digests]:
        rendered = self.plan.rendered
        known = {each.connection.id: each.digests for each in rendered}
        if (
            self._held is not None
            and session.conn_names() == {each.ike_name for each in rendered}
            and session.keys() == {k for r in rendered for k in r.shared_keys}
        ):
            return known
        self._held, self._listed = None, self._conns(session)
        names = collections.defaultdict[str, set[str]](set)
        for outline in self._listed.values():
            for name in outline.children:
                names[strongswan_config.connection_id(name)].add(name)
        # A child's name covers only some settings, so we keep the digests
        # that we remember while the names still match.
        return {
            id_: known[id_]
            if id_ in known and known[id_].sas == own
            else _backend.Digests(frozenset(own), frozenset(own))
            for id_, own in names.items()
        }

    def keys_are_gone(self, session: charon.Charon) -> None:
        """Have the next `load` put all shared keys back."""
        self._held, self._listed = None, self._conns(session)

    def conns_of(self, ids: Set[str]) -> set[str]:
        """Name the loaded conns that hold only these connections."""
        return {
            name
            for name, outline in (self._listed if ids else {}).items()
            if set(map(strongswan_config.connection_id, outline.children))
            <= ids
        }

    def load(
        self,
        session: charon.Charon,
        wanted: Wanted,
        changed: Set[str],
        spared: Set[str] = frozenset(),
    ) -> strongswan_config.Plan:
        """Make charon hold the wanted connections. Call `loaded` first.

        `changed` has the ids to load again, and `spared` the names of other
        conns and keys that must stay.
        """
        if wanted != self._held:
            listed = self._listed if self._held is None else session.conns()
            children = {c for each in listed.values() for c in each.children}
            plan = strongswan_config.combine(wanted, children)
            self._held = None
            self.plan = _load(
                session, plan, listed, changed, spared, self.section
            )
            if self.plan.refused != plan.refused:
                return self.plan
        self._held = wanted
        return self.plan

    def keep_only(
        self,
        session: charon.Charon,
        ids: Set[str],
        wanted: Callable[[], Wanted],
        spared: Set[str],
    ) -> None:
        """Unload the connections that have other ids, and end their SAs.

        `wanted` is called only if a shared conn must lose some children.
        `spared` has the unique ids of SAs that the kept connections use.
        """

        def is_kept(child_name: str) -> bool:
            return strongswan_config.connection_id(child_name) in ids

        self._held, unloaded = None, set()
        for name, outline in self._conns(session).items():
            kept = set(filter(is_kept, outline.children))
            if kept == outline.children:
                continue
            plan = strongswan_config.combine(wanted() if kept else (), kept)
            # The others may now share other timers, and so another conn.
            conns = self.plan.conns | plan.conns if kept else {}
            if conn := conns.get(name):
                children = conn["children"]
                children = {k: v for k, v in children.items() if k in kept}
                conn = {**conn, "children": children}
                session.load_conn(name, self.section(name, conn))
            else:
                session.unload_conn(name)
                unloaded.add(name)
        for sa in session.sas():
            others = [
                child
                for child in sa.children
                if not (is_kept(child.name) or child.unique_id in spared)
            ]
            if sa.name in unloaded and len(others) == len(sa.children):
                session.terminate_ike(sa.unique_id)
                continue
            for child in others:
                if not child.closing:
                    session.terminate_child(child.unique_id)

    def _conns(
        self, session: charon.Charon
    ) -> dict[str, strongswan_config.Outline]:
        conns = session.conns()
        self._earlier |= {k for k, v in conns.items() if not v.has_own_name}
        return conns


def _load(
    session: charon.Charon,
    plan: strongswan_config.Plan,
    loaded: Mapping[str, strongswan_config.Outline],
    changed: Set[str],
    spared: Set[str],
    section: Callable[[str, Section], Section],
) -> strongswan_config.Plan:
    """Unload old conns and keys, then load new keys, then new conns.

    In that order, no conn negotiates with a missing or outdated key.
    """
    keys = {k: v for r in plan.rendered for k, v in r.shared_keys.items()}
    loaded_keys = session.keys()
    for name in loaded.keys() - plan.conns.keys() - spared:
        session.unload_conn(name)
    for name in loaded_keys - keys.keys() - spared:
        session.unload_key(name)
    for name in keys.keys() - loaded_keys:
        try:
            session.load_key(name, keys[name])
        except charon.Refused as refusal:
            ids = (
                r.connection.id for r in plan.rendered if name in r.shared_keys
            )
            plan = plan.refusing(dict.fromkeys(ids, f"charon said: {refusal}"))
    due = {r.ike_name for r in plan.rendered if r.connection.id in changed}
    for name, conn in plan.conns.items():
        if name in due or loaded.get(name) != strongswan_config.outline(conn):
            try:
                session.load_conn(name, section(name, conn))
            except charon.Refused as refusal:
                kept = loaded[name].children if name in loaded else frozenset()
                plan = plan.without(name, kept, f"charon said: {refusal}")
    return plan
