"""Making a running charon's conns and keys those that are wanted."""

from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence
from collections.abc import Set

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons.strongswan.vici import charon
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config


class Loader:
    """Serves one router. Call plan(), and then load(), in each pass."""

    def __init__(self) -> None:
        self._plan = strongswan_config.Plan((), {})
        self._input: object = None
        # What charon listed, or None if it is known to hold the whole plan.
        self._listed: Mapping[str, strongswan_config.Outline] | None = {}

    def plan(
        self,
        session: charon.Charon,
        connections: Sequence[model.SiteConnection],
        salt: bytes,
        userspace_esp: bool,
    ) -> strongswan_config.Plan:
        """A plan that charon holds is reused, as a large one is costly."""
        wanted = tuple(connections), salt
        tunnels = self._plan.tunnels
        if not (
            self._listed is None
            and self._input == wanted
            and session.conn_names() == {t.ike_name for t in tunnels}
            and session.keys() == {t.key_name for t in tunnels}
        ):
            self._listed, self._input = session.conns(), wanted
            children = {c for o in self._listed.values() for c in o.children}
            self._plan = strongswan_config.plan(
                connections, salt, userspace_esp, children
            )
        return self._plan

    def load(self, session: charon.Charon) -> strongswan_config.Plan:
        """Return the part of the plan that charon took."""
        if self._listed is None:
            return self._plan
        taken = _load(session, self._plan, self._listed)
        if taken.refused == self._plan.refused:
            self._listed = None
        return taken

    def keep_only(
        self,
        session: charon.Charon,
        ids: Set[str],
        make_plan: Callable[[], strongswan_config.Plan],
    ) -> None:
        """Unload the connections that have other ids, and end their SAs.

        The plan is made only if a shared conn must lose some children.
        """

        def is_kept(child_name: str) -> bool:
            return strongswan_config.connection_id(child_name) in ids

        self._input = None
        for name, outline in session.conns().items():
            kept = set(filter(is_kept, outline.children))
            if kept == outline.children:
                continue
            conn = make_plan().conns.get(name) if kept else None
            if conn:
                children = conn["children"]
                children = {k: v for k, v in children.items() if k in kept}
                session.load_conn(name, {**conn, "children": children})
            else:
                session.unload_conn(name)
                session.terminate_conn(name)
        for sa in session.sas():
            for child in sa.children:
                if not (is_kept(child.name) or child.closing):
                    session.terminate_child(child.unique_id)


def _load(
    session: charon.Charon,
    plan: strongswan_config.Plan,
    loaded: Mapping[str, strongswan_config.Outline],
) -> strongswan_config.Plan:
    """Unload old conns and keys, then load new keys, then new conns.

    In that order, no conn negotiates with a missing or outdated key.
    """
    keys = {tunnel.key_name: tunnel.key for tunnel in plan.tunnels}
    loaded_keys = session.keys()
    for name in loaded.keys() - plan.conns.keys():
        session.unload_conn(name)
    for name in loaded_keys - keys.keys():
        session.unload_key(name)
    for name in keys.keys() - loaded_keys:
        try:
            session.load_key(name, keys[name])
        except charon.Refused as refusal:
            ids = (t.connection.id for t in plan.tunnels if t.key_name == name)
            plan = plan.refusing(dict.fromkeys(ids, f"charon said: {refusal}"))
    for name, conn in plan.conns.items():
        if loaded.get(name) != strongswan_config.outline(conn):
            try:
                session.load_conn(name, conn)
            except charon.Refused as refusal:
                kept = loaded[name].children if name in loaded else frozenset()
                plan = plan.without(name, kept, f"charon said: {refusal}")
    return plan
