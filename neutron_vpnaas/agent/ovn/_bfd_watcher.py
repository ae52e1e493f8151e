"""Publishing this host's BFD sessions, and fencing it when it is cut off."""

from collections.abc import Callable
from collections.abc import Mapping
import logging
import threading
import time

from ovsdbapp.schema.open_vswitch import impl_idl as local_api
from ovsdbapp.schema.ovn_southbound import impl_idl as southbound_api

from neutron_vpnaas import constants
from neutron_vpnaas.agent.ovn import _events
from neutron_vpnaas.agent.ovn import _fence
from neutron_vpnaas.agent.ovn import _isolation
from neutron_vpnaas.wire import _bfd

LOG = logging.getLogger(__name__)

_RETRY_AFTER = 1.0
_LONGEST_WAIT = 3600.0


class BfdWatcher:
    """It has two threads, since a host that is cut off hangs in each write.

    ovsdbapp holds the connection's lock during a write. So the thread that
    fences knows the Southbound database only through the other one.
    """

    def __init__(
        self,
        local: local_api.OvsdbIdl,
        southbound: southbound_api.OvnSbApiIdlImpl,
        chassis: str,
        fence: _fence.Fence,
    ) -> None:
        self._local, self._southbound = local, southbound
        self._chassis, self._fence = chassis, fence
        self._isolation = _isolation.Isolation(chassis)
        self._sessions = _isolation.Sessions()
        # It is None while automatic failover is off.
        self._published: _isolation.Published | None = None
        self._to_judge, self._to_publish = threading.Event(), threading.Event()

    def start(self) -> None:
        _events.watch(self._local, ["Interface"], self._note_interface)
        _events.watch(
            self._southbound,
            ["SB_Global", "Chassis_Private"],
            self._to_publish.set,
        )
        _repeat("vpn-fence", self._judge, self._to_judge)
        _repeat("vpn-bfd-view", self._publish, self._to_publish)

    def _note_interface(self) -> None:
        if self._published:
            self._to_judge.set()

    def _judge(self) -> float:
        """Close or open the fence, and give the seconds to the next look."""
        published, earlier = self._published, self._sessions
        sessions = _isolation.Sessions()
        if published:
            sessions = _isolation.Sessions.read(
                _tunnels(self._local), published
            )
        now = time.monotonic()
        self._isolation.note(sessions, now)
        self._sessions = sessions
        if sessions != earlier:
            self._to_publish.set()
        if lost := sessions.view().down - earlier.down:
            LOG.warning("BFD has lost chassis %s", ", ".join(sorted(lost)))
        wait = _LONGEST_WAIT
        if published:
            wait = self._isolation.fence_at(sessions, published) - now
        if wait <= 0:
            self._fence.close()
            return _LONGEST_WAIT
        return wait if self._fence.open() else min(wait, _fence.OPENING_POLL)

    def _publish(self) -> float:
        """Bring our row up to date, and give the seconds to the next write."""
        own = self._read_southbound()
        if own is None:
            # ovn-controller has yet to make the row, which raises an event.
            return _LONGEST_WAIT
        api, row = self._southbound, ("Chassis_Private", self._chassis)
        sessions, now = self._sessions, time.monotonic()
        if self._published and sessions.vpn_hosts is None:
            # The other thread has yet to read the sessions, and wakes us then.
            return _LONGEST_WAIT
        if not (self._published and (sessions.up or sessions.down)):
            if _bfd.VIEW_KEY in own:
                api.db_remove(
                    *row, "external_ids", *_bfd.ROW_KEYS, if_exists=True
                ).execute(check_error=True)
            return _LONGEST_WAIT
        view = sessions.view()
        is_news = view != _bfd.read_view(own.get(_bfd.VIEW_KEY))
        if is_news or now >= self._isolation.proof_due_at():
            text = _bfd.write_view(view, time.time())
            ids = dict([_bfd.MARKER, (_bfd.VIEW_KEY, text)])
            api.db_set(*row, ("external_ids", ids)).execute(check_error=True)
            self._isolation.proved_at = now
            self._to_judge.set()
        return self._isolation.proof_due_at() - time.monotonic()

    def _read_southbound(self) -> Mapping[str, str] | None:
        """Take in the other hosts' views, and give our own external_ids."""
        tables = self._southbound.tables
        with self._southbound.ovsdb_connection.lock:
            pings = [
                row.nb_cfg
                for row in tables["SB_Global"].rows.values()
                if _bfd.FAILOVER_KEY in row.options
            ]
            rows: dict[str, Mapping[str, str]] = {
                row.name: row.external_ids
                for row in tables["Chassis_Private"].rows.values()
            }
        own = rows.pop(self._chassis, None)
        published = _published(own or {}, rows, *pings) if pings else None
        if published != self._published:
            self._published = published
            self._to_judge.set()
        return own


def _published(
    own: Mapping[str, str], others: Mapping[str, Mapping[str, str]], ping: int
) -> _isolation.Published:
    views = {
        name: view
        for name, ids in others.items()
        if (view := _bfd.current_view(ids))
    }
    # The last ping may still be on its way to an agent.
    recent = {str(ping), str(ping - 1)}
    witnesses = frozenset(
        name
        for name in views
        if others[name].get(constants.OVN_AGENT_HEARTBEAT_KEY) in recent
    )
    ours = _bfd.read_view(own.get(_bfd.VIEW_KEY)) or _bfd.View()
    return _isolation.Published(views, witnesses, ours.peers)


def _tunnels(local: local_api.OvsdbIdl) -> list[tuple[str, Mapping[str, str]]]:
    with local.ovsdb_connection.lock:
        return [
            # A chassis has a tunnel for each of its addresses: NAME@ADDRESS.
            (name.split("@")[0], interface.bfd_status)
            for port in local.tables["Port"].rows.values()
            if (name := port.external_ids.get("ovn-chassis-id"))
            for interface in port.interfaces
        ]


def _repeat(
    name: str, work: Callable[[], float], wanted: threading.Event
) -> None:
    """Do the work at each event, and when the seconds it gave are over."""

    def loop() -> None:
        while True:
            wanted.clear()
            try:
                wait = work()
            except Exception:
                LOG.exception("The thread %s has failed; trying again", name)
                wait = _RETRY_AFTER
            wanted.wait(min(wait, _LONGEST_WAIT))

    threading.Thread(name=name, target=loop, daemon=True).start()
