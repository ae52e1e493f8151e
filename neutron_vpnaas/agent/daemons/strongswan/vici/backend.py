"""strongSwan over VICI: one charon per router, changed piece by piece."""

from collections.abc import Sequence
import contextlib
import dataclasses
import functools
import logging
import pathlib
import random
import time

from oslo_config import cfg

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import host
from neutron_vpnaas.agent.daemons import process
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.daemons.ike_events import EventLog
from neutron_vpnaas.agent.daemons.strongswan import charon_log
from neutron_vpnaas.agent.daemons.strongswan import charon_settings
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import _listing
from neutron_vpnaas.agent.daemons.strongswan.vici import _loader
from neutron_vpnaas.agent.daemons.strongswan.vici import charon
from neutron_vpnaas.agent.daemons.strongswan.vici import charon_events
from neutron_vpnaas.agent.daemons.strongswan.vici import initiator
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_dpd
from neutron_vpnaas.privileged import ipsec
from neutron_vpnaas.privileged import programs

LOG = logging.getLogger(__name__)

_FAREWELL_TIMEOUT = 0.5
# charon may raise its event before a closed SA has left the listing.
_CLOSING_POLL = 1.0
# While more child SAs than this are still being joined by others, a pass for
# each would list them all. So passes are then made at this interval.
_MANY_CHILDREN = 20
_BULK_POLL = 3.0


@dataclasses.dataclass
class _Router:
    process: process.Process
    diallers: dict[str, initiator.Initiator] = dataclasses.field(
        default_factory=dict
    )
    probes: strongswan_dpd.Probes = dataclasses.field(
        default_factory=strongswan_dpd.Probes
    )
    journal: EventLog = dataclasses.field(
        default_factory=lambda: EventLog(charon_log.RULES)
    )
    loader: _loader.Loader = dataclasses.field(default_factory=_loader.Loader)
    listing: _listing.Listing = dataclasses.field(
        default_factory=_listing.Listing
    )
    # The IKE SA's name for each connection, as of the last pass.
    ike_names: dict[str, str] = dataclasses.field(default_factory=dict)
    to_reset: set[str] = dataclasses.field(default_factory=set)
    timeouts: int = 0
    # The watcher's token at the last pass.
    token: object = None

    @property
    def socket(self) -> pathlib.Path:
        return self.process.folder.run / "charon.vici"

    def connect(self) -> charon.Charon | None:
        try:
            return charon.Charon(self.socket)
        except (FileNotFoundError, ConnectionRefusedError, PermissionError):
            return None


class StrongSwan:
    _watcher: charon_events.Watcher

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._conf = conf
        self._base = pathlib.Path(conf.ipsec.config_base_dir).absolute()
        self._userspace_esp = conf.strongswan.esp == "userspace"
        self._check = host.Check(self._find, not self._userspace_esp)
        self._routers: dict[str, _Router] = {}

    @functools.cached_property
    def _settings(self) -> bytes:
        return charon_settings.Settings(self._conf).for_vici().encode()

    def start(self, wake: protocols.Wake) -> None:
        self._watcher = charon_events.Watcher(wake)
        self._watcher.start()
        self._check.announce()

    def is_usable(self) -> bool:
        return self._check.passes()

    def apply(
        self,
        router_id: str,
        placement: protocols.Placement,
        connections: Sequence[model.SiteConnection],
    ) -> protocols.Outcome:
        router = self._router(router_id)
        try:
            session = self._connect(router_id, router, placement.namespace)
            with contextlib.closing(session):
                self._watcher.watch(router_id, router.socket, router.journal)
                outcome = self._converge(
                    session, router_id, placement, connections
                )
        except (TimeoutError, BlockingIOError):
            router.timeouts += 1
            raise protocols.Failure("charon does not answer") from None
        except ConnectionError:
            raise protocols.Failure("charon went away") from None
        router.timeouts = 0
        return outcome

    def keep_only(
        self,
        router_id: str,
        connections: Sequence[model.SiteConnection],
        force: bool,
    ) -> None:
        router = self._router(router_id)
        ids = {each.id for each in connections}

        def make_plan() -> strongswan_config.Plan:
            salt = router.process.folder.salt()
            return strongswan_config.plan(
                connections, salt, self._userspace_esp, loaded_children=()
            )

        try:
            with contextlib.closing(charon.Charon(router.socket)) as session:
                router.loader.keep_only(session, ids, make_plan)
        except (OSError, charon.Refused) as error:
            if force:
                router.process.cut_off(error)

    def observe(self, router_id: str) -> frozenset[str]:
        router = self._router(router_id)
        with contextlib.suppress(OSError):
            if not router.timeouts and (session := router.connect()):
                with contextlib.closing(session):
                    return _connections_up(session.sas())
        return frozenset()

    def inspect(
        self, router_id: str, connection: model.SiteConnection
    ) -> model.Inspection:
        if not (router := self._routers.get(router_id)):
            return model.Inspection()
        with contextlib.closing(charon.Charon(router.socket)) as session:
            listing = session.listing()
        sas = [
            sa
            for name, sa in listing
            if name == router.ike_names.get(connection.id)
        ]
        return dataclasses.replace(
            strongswan_sas.inspect(sas, f"{connection.id}_"),
            events=router.journal.events(connection.id),
        )

    def reset(self, router_id: str, connection_id: str) -> None:
        if router := self._routers.get(router_id):
            router.to_reset.add(connection_id)

    def stop(self, router_id: str) -> None:
        self._watcher.forget(router_id)
        router = self._router(router_id)
        with contextlib.suppress(OSError):
            if not router.timeouts and (session := router.connect()):
                with contextlib.closing(session):
                    _take_leave(session)
        router.process.stop()
        router.process.folder.remove()
        del self._routers[router_id]

    def existing(self) -> set[str]:
        return statedir.router_ids(self._base)

    def _router(self, router_id: str) -> _Router:
        if router_id not in self._routers:
            folder = statedir.RouterFolder(self._base, router_id)
            self._routers[router_id] = _Router(
                process.Process(folder, "charon", f"log/{ipsec.CHARON_LOG}")
            )
        return self._routers[router_id]

    def _find(self) -> str:
        # A broken template is then reported at start.
        _ = self._settings
        program = host.require(
            programs.charon(),
            "strongSwan",
            "charon-systemd or strongswan-charon (Debian), or strongswan",
        )
        if not programs.has_charon_plugin("vici"):
            raise protocols.Failure(
                "strongSwan's VICI plugin is missing. Install "
                "strongswan-swanctl"
            )
        version = host.version("swanctl", "--help")
        return f"strongSwan {version} ({program}), through VICI"

    def _connect(
        self, router_id: str, router: _Router, namespace: str
    ) -> charon.Charon:
        """Adopt the router's charon if it is fit, or else start one."""
        if (
            router.timeouts < process.HUNG_AFTER
            and router.process.is_current(namespace, self._settings)
            and (session := router.connect())
        ):
            return session
        self._watcher.forget(router_id)
        self._check.require()
        router.diallers, router.timeouts = {}, 0
        router.journal.daemon_restarts()
        folder = router.process.folder

        def launch() -> None:
            statedir.write(folder.run / ipsec.CHARON_SETTINGS, self._settings)
            ipsec.start_charon(str(folder.path), namespace)

        return router.process.restart(
            namespace, self._settings, launch, router.connect
        )

    def _converge(
        self,
        session: charon.Charon,
        router_id: str,
        placement: protocols.Placement,
        connections: Sequence[model.SiteConnection],
    ) -> protocols.Outcome:
        router = self._routers[router_id]
        plan = router.loader.plan(
            session,
            connections,
            router.process.folder.salt(),
            self._userspace_esp,
        )
        router.journal.begin_pass(connections, plan.owner)
        plan = router.loader.load(session)
        router.ike_names = {t.connection.id: t.ike_name for t in plan.tunnels}
        resetting = set(router.to_reset)
        token = self._watcher.token(router_id)
        had_events, router.token = token != router.token, token
        listed = router.listing.sas(session, token)
        sas = _terminate_outdated(session, plan.except_for(resetting), listed)
        is_closing = _count_children(sas) < _count_children(listed)
        router.to_reset -= resetting
        for id_ in resetting:
            router.diallers.pop(id_, None)
            router.journal.note_reset(id_)
        step = router.probes.step(plan.tunnels, sas, time.monotonic())
        for unique_id in step.abandon:
            session.terminate_ike(unique_id)
        waits = [step.look_again, _CLOSING_POLL if is_closing else None]
        if placement.reachable:
            waits.append(_dial(session, router, plan, sas))
        gaps = {t.connection.id: t.gaps(sas) for t in plan.tunnels}
        whole = {id_ for id_, pairs in gaps.items() if not pairs}
        is_growing = had_events and any(gaps.values())
        if is_growing and _count_children(sas) > _MANY_CHILDREN:
            self._watcher.mute_children(router_id, _BULK_POLL)
            waits.append(_BULK_POLL)
        return protocols.Outcome(
            _connections_up(sas),
            plan.refused,
            min((wait for wait in waits if wait is not None), default=None),
            gaps=gaps,
            causes=router.journal.end_pass(whole),
            may_have_old_sas=is_closing,
        )


def _take_leave(session: charon.Charon) -> None:
    """Tell the peers. On SIGTERM, charon may exit before it has."""
    for name in session.conns():
        session.unload_conn(name)
    for sa in session.sas():
        session.terminate_ike(sa.unique_id, force=not sa.established)
    deadline = time.monotonic() + _FAREWELL_TIMEOUT
    while session.sas() and time.monotonic() < deadline:
        time.sleep(0.01)


def _terminate_outdated(
    session: charon.Charon,
    plan: strongswan_config.Plan,
    sas: Sequence[strongswan_sas.IkeSa],
) -> list[strongswan_sas.IkeSa]:
    """End the SAs that unloading leaves alive; return the others."""
    conns = plan.conns
    current = []
    for sa in sas:
        if sa.name not in conns:
            if sa.name != strongswan_sas.UNNAMED:
                session.terminate_ike(sa.unique_id)
            continue
        children = []
        for child in sa.children:
            if child.name in conns[sa.name]["children"]:
                children.append(child)
            elif not child.closing:
                session.terminate_child(child.unique_id)
        current.append(dataclasses.replace(sa, children=tuple(children)))
    return current


def _dial(
    session: charon.Charon,
    router: _Router,
    plan: strongswan_config.Plan,
    sas: Sequence[strongswan_sas.IkeSa],
) -> float | None:
    """Initiate what is due; return the seconds until more may be."""
    now = time.monotonic()
    earlier, router.diallers = router.diallers, {}
    replaced = router.journal.replaced_sas()
    waits = []
    for tunnel in plan.tunnels:
        if not tunnel.connection.initiates:
            continue
        id_ = tunnel.connection.id
        dialler = earlier.get(id_)
        if dialler is None or dialler.tunnel != tunnel:
            dialler = initiator.Initiator(tunnel, now, random.uniform(1, 1.5))
        router.diallers[id_] = dialler
        step = dialler.step(sas, now, replaced)
        for unique_id in step.abandon:
            LOG.debug("Connection %s: ending IKE SA %s", id_, unique_id)
            session.terminate_ike(unique_id)
        for child_name in step.initiate:
            try:
                session.initiate(tunnel.ike_name, child_name)
            except charon.Refused as refusal:
                LOG.warning("Connection %s: cannot initiate: %s", id_, refusal)
                break
        if step.look_again is not None:
            waits.append(step.look_again)
    return min(waits, default=None)


def _count_children(sas: Sequence[strongswan_sas.IkeSa]) -> int:
    return sum(len(sa.children) for sa in sas)


def _connections_up(sas: Sequence[strongswan_sas.IkeSa]) -> frozenset[str]:
    return frozenset(
        strongswan_config.connection_id(child.name)
        for sa in sas
        for child in sa.children
        if child.carrying
    )
