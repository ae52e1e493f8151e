"""Libreswan: one pluto per router, and a file for each connection."""

import base64
from collections.abc import Sequence
from collections.abc import Set
import functools
import logging
import re
import time

from oslo_config import cfg

from neutron_vpnaas import model
from neutron_vpnaas import privileged
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import host
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons import process
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.daemons.files import conf_daemon
from neutron_vpnaas.agent.daemons.files import templating
from neutron_vpnaas.agent.daemons.libreswan import _counting
from neutron_vpnaas.agent.daemons.libreswan import _narrowing
from neutron_vpnaas.agent.daemons.libreswan import _trust
from neutron_vpnaas.agent.daemons.libreswan import pluto_log
from neutron_vpnaas.agent.daemons.libreswan import pluto_status
from neutron_vpnaas.ike import _capabilities
from neutron_vpnaas.ike import ipsec_conf
from neutron_vpnaas.ike import keys
from neutron_vpnaas.ike import libreswan as dialect
from neutron_vpnaas.privileged import ipsec
from neutron_vpnaas.privileged import pluto
from neutron_vpnaas.privileged import programs

LOG = logging.getLogger(__name__)

_NEWEST_TESTED = (5, 2)
_MOST_ROUTERS = 4096
_MAX_LIFETIME = 24 * 3600
_ACCEPT_IKEV1 = "config setup\n    ikev1-policy=accept\n\n"


class Libreswan:
    name = "pluto"
    log = pluto.LOG
    news = re.compile(r'"[^#"]* #\d+: ')
    rules: Sequence[ike_events.Rule] = pluto_log.RULES
    read_line = staticmethod(pluto_log.from_file)
    last_count = staticmethod(pluto_log.last_count)
    owner = staticmethod(pluto_status.owner)

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._conns, self._secrets = (
            templating.Template(
                packaged,
                f"[libreswan] {option}",
                conf.libreswan[option] or conf.openswan[option],
            )
            for packaged, option in (
                ("libreswan.conf.j2", "ipsec_config_template"),
                ("libreswan.secrets.j2", "ipsec_secret_template"),
            )
        )
        self._release: tuple[int, ...] = ()
        self._narrowings = functools.lru_cache(_MOST_ROUTERS)(
            _narrowing.Narrowings
        )
        self._counters = functools.lru_cache(_MOST_ROUTERS)(
            lambda folder: _counting.Counter()
        )
        self._databases = functools.lru_cache(_MOST_ROUTERS)(_trust.Database)
        # An operator's template would leave the settings for these out.
        self.capabilities = frozenset(
            ()
            if self._conns.is_custom or self._secrets.is_custom
            else (_capabilities.CERTIFICATES, _capabilities.PPK)
        )

    def keep_line(self, folder: statedir.RouterFolder, text: str) -> None:
        if _narrowing.is_about_narrowing(text):
            self._narrowings(folder.path).read()

    def find(self) -> str:
        daemon = host.require(
            programs.libreswan("pluto"), "Libreswan", "libreswan"
        )
        host.require(
            programs.command("certutil"),
            "certutil",
            "libnss3-tools (Debian) or nss-tools",
        )
        version = host.version(daemon, "--version")
        self._release = tuple(map(int, re.findall(r"\d+", version)[:2]))
        if self._release > _NEWEST_TESTED:
            LOG.warning(
                "Libreswan %s is newer than any that was tested. If it words "
                "its log differently, a tunnel that is down may not say why",
                version,
            )
        return f"Libreswan {version}"

    def settings(self) -> str:
        _render(self._secrets, [])
        return _render(self._conns, [])

    def key_scope(self, connection: model.SiteConnection) -> object:
        return keys.by_both_ends(connection)

    def clashes(self, ranked: conf_daemon.Connections) -> dict[str, str]:
        return _trust.clashes(ranked) | dialect.clashes(ranked)

    def can_take(
        self, place: conf_daemon.Place, connections: conf_daemon.Connections
    ) -> bool:
        return not self._databases(place.folder.path).is_outdated(connections)

    def load_certificates(
        self, place: conf_daemon.Place, connections: conf_daemon.Connections
    ) -> None:
        self._databases(place.folder.path).fill(connections)

    def rekeys_with_pfs(self, connection: model.SiteConnection) -> bool:
        """Release 4 rekeys its first SA with the group of the IKE SA."""
        own = connection.ipsec.proposals[0]
        groups = {each.group for each in connection.ike.proposals}
        return (
            self._release >= (5,) or not own.has_pfs or groups == {own.group}
        )

    def describe(self, connection: model.SiteConnection) -> str:
        if reason := dialect.refusal(connection) or _trust.refusal(connection):
            raise protocols.Failure(reason)
        conns = _render(self._conns, [connection])
        templating.require_proposals(connection, _variables(connection), conns)
        has_pfs = connection.ipsec.proposals[0].has_pfs
        # Without this setting, pluto would use the group of the IKE policy.
        if not (has_pfs or re.search(r"^\s+pfs *= *no", conns, re.MULTILINE)):
            raise protocols.Failure(
                "the operator's template cannot turn PFS off"
            )
        text = conns + _render(self._secrets, [connection])
        given = connection.certificate
        return text + _trust.describe(given) if given else text

    def launch(
        self, place: conf_daemon.Place, connections: conf_daemon.Connections
    ) -> None:
        home = place.folder.path
        text = _render(self._conns, connections, daemon_wide=True)
        # Release 5 turns IKEv1 off by default, but it is the API's default.
        if "ikev1-policy" not in templating.essence(text):
            text = _ACCEPT_IKEV1 + text
        (home / pluto.CONNS).mkdir(exist_ok=True)
        statedir.write(home / pluto.SETTINGS, text.encode())
        statedir.write(home / pluto.SECRETS, b"")
        self._narrowings(home).forget()
        pluto.start(str(home), place.namespace)
        self._databases(home).daemon_has_started()

    def look(self, place: conf_daemon.Place) -> pluto_status.View | None:
        try:
            listing = pluto.list_children(str(place.folder.path))
        except privileged.Error:
            return None
        return pluto_status.View.read(listing, self._narrowed(place))

    def counts(
        self, place: conf_daemon.Place, view: pluto_status.View
    ) -> Sequence[_backend.Count]:
        return self._counters(place.folder.path).count(place, view)

    def change(
        self,
        place: conf_daemon.Place,
        connections: conf_daemon.Connections,
        outdated: Set[str],
        new: Set[str],
    ) -> dict[str, str]:
        home = place.folder.path
        secrets = _render(self._secrets, connections)
        for id_ in outdated:
            try:
                pluto.delete(str(home), id_)
            except privileged.Error:
                # Release 5 also fails if it never took the conn.
                if _has_conn(pluto.list_conns(str(home)), id_):
                    raise
            (home / pluto.CONNS / f"{id_}.conf").unlink(missing_ok=True)
        statedir.write(home / pluto.SECRETS, secrets.encode())
        pluto.listen(str(home))
        errors = {
            connection.id: self._add(place, connection)
            for connection in connections
            if connection.id in new
        }
        # Release 4 can fail in silence, and gives its reasons only to the log.
        loaded = pluto.list_conns(str(home)) if new else ""
        refused = {}
        for id_, error in errors.items():
            if error or not _has_conn(loaded, id_):
                logged = process.last_lines(home / pluto.LOG)
                words = [error, *[ln for ln in logged if id_ in ln][-1:]]
                refused[id_] = f"Libreswan did not take it. {' '.join(words)}"
        return refused

    def end_sas(self, place: conf_daemon.Place, ids: Set[str]) -> None:
        for id_ in ids:
            pluto.terminate(str(place.folder.path), id_)

    def rekey(self, place: conf_daemon.Place, child: _backend.Child) -> None:
        pluto.rekey(str(place.folder.path), child.name)

    def end_child(
        self, place: conf_daemon.Place, child: _backend.Child
    ) -> None:
        pluto.delete_state(str(place.folder.path), int(child.unique_id))

    def initiate(self, place: conf_daemon.Place, names: Sequence[str]) -> None:
        # The local address may have been added after the conn was loaded.
        pluto.listen(str(place.folder.path))
        for name in names:
            pluto.initiate(str(place.folder.path), name)

    def inspect(
        self, place: conf_daemon.Place, connection: model.SiteConnection
    ) -> model.Inspection:
        home = str(place.folder.path)
        try:
            listings = pluto.list_children(home), pluto.list_conns(home)
            packets = dict(ipsec.count_packets(place.namespace))
        except privileged.Error as error:
            raise protocols.Failure(str(error)) from None
        return pluto_status.inspect(
            connection, *listings, packets, time.time(), self._narrowed(place)
        )

    def _narrowed(self, place: conf_daemon.Place) -> _narrowing.Narrowed:
        return self._narrowings(place.folder.path).read()

    def _add(
        self, place: conf_daemon.Place, connection: model.SiteConnection
    ) -> str:
        """Return the error, if there is one."""
        home = place.folder.path
        # One bad line fails every conn of a file, so each has its own.
        text = _render(self._conns, [connection])
        statedir.write(
            home / pluto.CONNS / f"{connection.id}.conf", text.encode()
        )
        own = rf"^conn +({re.escape(connection.id)}(?:/\w+)?)\s"
        if not (names := re.findall(own, text, re.MULTILINE)):
            return "ipsec_config_template has no conn with its id"
        try:
            pluto.add(str(home), place.namespace, connection.id, names)
        except privileged.Error as error:
            return str(error)
        return ""


def _has_conn(listing: str, connection_id: str) -> bool:
    return bool(re.search(f'"{re.escape(connection_id)}["/]', listing))


def _render(
    template: templating.Template,
    connections: conf_daemon.Connections,
    daemon_wide: bool = False,
) -> str:
    rows = [] if daemon_wide else list(map(_variables, connections))
    networks = {
        f"%v{cidr.version}:{cidr}"
        for connection in connections
        for cidr in connection.traffic.local + connection.traffic.peer
    }
    return template.render(
        vpnservice=templating.service_variables(connections, rows),
        virtual_privates=",".join(sorted(networks)),
    )


def _variables(connection: model.SiteConnection) -> templating.Variables:
    row = templating.connection_variables(connection, dialect.words)
    for field, end in (
        ("local_id", connection.tunnel.local),
        ("peer_id", connection.tunnel.peer),
    ):
        row[field] = ipsec_conf.identity(end.identity)
        if row[field] is None:
            raise protocols.Failure(
                f"its {field} has characters that Libreswan cannot be given"
            )
    for policy in (row["ikepolicy"], row["ipsecpolicy"]):
        policy["lifetime_value"] = min(policy["lifetime_value"], _MAX_LIFETIME)
    is_v2 = connection.ike.version == 2
    row["ikepolicy"]["ike_version"] = "insist" if is_v2 else "never"
    if connection.dpd.action == "disabled":
        row |= {"dpd_action": "clear", "dpd_interval": 0, "dpd_timeout": 0}
    if connection.certificate:
        row["certificate"] = _trust.variables(
            connection.certificate, connection.ike
        )
    if ppk := connection.ppk:
        secret = base64.b64encode(ppk.secret.encode()).decode()
        row |= {"ppk": f"0s{secret}", "ppk_id": ppk.id}
    return row | {
        "dpd_action": row["dpd_action"].removesuffix("-by-peer"),
        "ike_proposal": ",".join(dialect.ike_proposals(connection.ike)),
        "ipsec_proposal": dialect.ipsec(connection.ipsec),
    }
