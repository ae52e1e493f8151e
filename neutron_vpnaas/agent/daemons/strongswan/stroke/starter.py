"""strongSwan through ipsec.conf, starter and stroke."""

import collections
from collections.abc import Sequence
from collections.abc import Set
import dataclasses
import functools
import logging
import os
import pathlib
import re
import secrets
import shutil
import time

from oslo_config import cfg

from neutron_vpnaas import model
from neutron_vpnaas import privileged
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import host
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.daemons.files import conf_daemon
from neutron_vpnaas.agent.daemons.files import templating
from neutron_vpnaas.agent.daemons.strongswan import _plugins
from neutron_vpnaas.agent.daemons.strongswan import charon_log
from neutron_vpnaas.agent.daemons.strongswan import charon_settings
from neutron_vpnaas.agent.daemons.strongswan.stroke import starter_status
from neutron_vpnaas.agent.daemons.strongswan.stroke import wrapper
from neutron_vpnaas.ike import keys
from neutron_vpnaas.ike import strongswan as dialect
from neutron_vpnaas.privileged import ipsec
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import programs

LOG = logging.getLogger(__name__)

_PACKAGES = "strongswan-starter (Debian) or strongswan"
_UPDATE_TIMEOUT = 10.0
# starter reads its file in the background. Once charon lists this last conn,
# it has all the others.
_END_MARK = """
conn {name}
    auto=add
    type=passthrough
    left=127.0.0.1
    right=127.0.0.1
"""


@dataclasses.dataclass(frozen=True)
class _Installation:
    command: str
    version: str
    confdir: str
    piddir: str


class Starter:
    name = "starter"
    log = f"var/run/{ipsec.CHARON_LOG}"
    news = re.compile(r"CHILD_SA|IKE_SA|giving up|timed out|error notify")
    rules: Sequence[ike_events.Rule] = charon_log.RULES
    read_line = staticmethod(charon_log.from_file)
    last_count = staticmethod(charon_log.last_count)
    owner = staticmethod(starter_status.owner)

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._conf = conf
        self._settings = charon_settings.Settings(conf)
        self._conns, self._secrets = (
            templating.Template(
                packaged, f"[strongswan] {option}", conf.strongswan[option]
            )
            for packaged, option in (
                ("starter.conf.j2", "ipsec_config_template"),
                ("starter.secrets.j2", "ipsec_secret_template"),
            )
        )
        self._is_custom = self._conns.is_custom or self._secrets.is_custom
        self._userspace_esp = conf.strongswan.esp == "userspace"
        self._has_fixed_plugins = not (
            self._is_custom
            or templating.is_custom(conf.strongswan.strongswan_config_template)
        )

    @functools.cached_property
    def _installed(self) -> _Installation:
        # On the Red Hat family, `ipsec` is Libreswan's.
        for command in ("strongswan", "ipsec"):
            if version := host.version(command, "--version"):
                confdir, piddir = (
                    namespaces.run(command, option).strip()
                    for option in ("--confdir", "--piddir")
                )
                return _Installation(command, version, confdir, piddir)
        raise protocols.Failure(f"starter is missing. Install {_PACKAGES}")

    def keep_line(self, folder: statedir.RouterFolder, text: str) -> None:
        """charon lists all that is to be known of its SAs."""

    def find(self) -> str:
        if not programs.has_charon_plugin("stroke"):
            raise protocols.Failure(f"stroke is missing. Install {_PACKAGES}")
        _plugins.require(self._userspace_esp, self._has_fixed_plugins)
        return f"strongSwan {self._installed.version}, through stroke"

    def settings(self) -> str:
        self._render(self._secrets, [])
        return self._render(self._conns, []) + self._settings.for_stroke(
            templating.NO_SERVICE, self.log, self._is_custom
        )

    def key_scope(self, connection: model.SiteConnection) -> object:
        return keys.by_peer(connection)

    def rekeys_with_pfs(self, connection: model.SiteConnection) -> bool:
        return True

    def describe(self, connection: model.SiteConnection) -> str:
        reason = dialect.refusal(connection, self._userspace_esp)
        if self._has_fixed_plugins and not reason:
            reason = _plugins.refusal(connection, self._userspace_esp)
        if reason:
            raise protocols.Failure(reason)
        if self._conf.strongswan.strongswan_config_template:
            # Find a mistake in it now, and not after the daemon is stopped.
            self._settings.for_stroke(_service([connection]), self.log, True)
        conns = self._render(self._conns, [connection])
        templating.require_proposals(connection, _variables(connection), conns)
        return conns + self._render(self._secrets, [connection])

    def launch(
        self, place: conf_daemon.Place, connections: conf_daemon.Connections
    ) -> None:
        settings = self._settings.for_stroke(
            _service(connections),
            f"{self._installed.piddir}/{ipsec.CHARON_LOG}",
            self._is_custom,
        )
        statedir.write(place.folder.etc / "strongswan.conf", settings.encode())
        self._copy_config_area(place.folder.etc / "strongswan.d")
        self._write(place, [])
        # An old pid file may name a process that is no longer the daemon.
        for file in place.folder.run.glob("*.pid"):
            file.unlink()
        ipsec.flush_daemon_state(place.namespace)
        self._run(place, "start")

    def look(self, place: conf_daemon.Place) -> starter_status.View | None:
        try:
            report = self._run(place, "statusall")
        except wrapper.Hung:
            return None
        # The exit code is 0 only if both charon and starter are running.
        is_whole = report.startswith("0 ")
        return starter_status.View.read(report) if is_whole else None

    def counts(
        self, place: conf_daemon.Place, view: starter_status.View
    ) -> Sequence[_backend.Count]:
        return view.counts()

    def change(
        self,
        place: conf_daemon.Place,
        connections: conf_daemon.Connections,
        outdated: Set[str],
        new: Set[str],
    ) -> dict[str, str]:
        mark = self._write(place, connections)
        self._run(place, "rereadsecrets")
        self._run(place, "update")
        deadline = time.monotonic() + _UPDATE_TIMEOUT
        while (view := self.look(place)) and mark not in view.loaded:
            if time.monotonic() > deadline:
                break
        # An update leaves the old SAs running.
        self._take_down(place, view, outdated)
        if not (view and mark in view.loaded):
            raise protocols.Failure(
                f"starter does not take {place.folder.etc}/ipsec.conf: "
                f"{self._complaint(place)}"
            )
        if not (missing := new - set(map(starter_status.owner, view.loaded))):
            return {}
        LOG.warning(
            "%s/ipsec.conf: %s", place.folder.etc, self._complaint(place)
        )
        return dict.fromkeys(
            missing,
            "strongSwan has no conn with its id; the agent's log may say why",
        )

    def end_sas(self, place: conf_daemon.Place, ids: Set[str]) -> None:
        self._take_down(place, self.look(place), ids)

    def rekey(self, place: conf_daemon.Place, child: _backend.Child) -> None:
        self._run(place, "stroke", "rekey", f"{{{child.unique_id}}}")

    def end_child(
        self, place: conf_daemon.Place, child: _backend.Child
    ) -> None:
        self._run(place, "stroke", "down-nb", f"{{{child.unique_id}}}")

    def initiate(self, place: conf_daemon.Place, names: Sequence[str]) -> None:
        for name in names:
            self._run(place, "stroke", "up-nb", name)

    def inspect(
        self, place: conf_daemon.Place, connection: model.SiteConnection
    ) -> model.Inspection:
        if view := self.look(place):
            return view.inspect(connection)
        raise protocols.Failure("starter does not answer")

    def _complaint(self, place: conf_daemon.Place) -> str:
        file = place.folder.etc / "ipsec.conf"
        return _conftest(self._installed.command, file)

    def _take_down(
        self,
        place: conf_daemon.Place,
        view: starter_status.View | None,
        ids: Set[str],
    ) -> None:
        for name in view.sas_of(ids) if view else ():
            self._run(place, "stroke", "down-nb", name)

    def _run(self, place: conf_daemon.Place, *arguments: str) -> str:
        installed = self._installed
        return wrapper.run(
            self._conf.AGENT.root_helper,
            place.namespace,
            {
                installed.confdir: place.folder.etc,
                installed.piddir: place.folder.run,
            },
            installed.command,
            *arguments,
        )

    def _write(
        self, place: conf_daemon.Place, connections: conf_daemon.Connections
    ) -> str:
        mark = f"end-{secrets.token_hex(4)}"
        conns = self._render(self._conns, connections)
        for name, text in (
            ("ipsec.conf", conns + _END_MARK.format(name=mark)),
            ("ipsec.secrets", self._render(self._secrets, connections)),
        ):
            # charon gives up root's right to read any file. The router's
            # folder keeps everyone else out.
            statedir.write(place.folder.etc / name, text.encode(), mode=0o644)
        return mark

    def _render(
        self,
        template: templating.Template,
        connections: conf_daemon.Connections,
    ) -> str:
        return template.render(
            vpnservice=_service(connections), state_path=self._conf.state_path
        )

    def _copy_config_area(self, copy: pathlib.Path) -> None:
        area = pathlib.Path(self._conf.strongswan.default_config_area)
        if not os.path.exists(area):
            # The Red Hat family has it in strongSwan's own folder.
            area = pathlib.Path(self._installed.confdir, "strongswan.d")
        statedir.remove(copy)
        try:
            shutil.copytree(area, copy)
        except OSError as error:
            LOG.warning("[strongswan] default_config_area: %s", error)


def _service(connections: conf_daemon.Connections) -> templating.Variables:
    rows = list(map(_variables, connections))
    groups = collections.defaultdict(list)
    for connection, row in zip(connections, rows, strict=True):
        groups[connection.ike_settings, connection.credentials].append(row)
    for group in groups.values():
        _share_timers(group)
    return templating.service_variables(connections, rows)


def _share_timers(rows: Sequence[templating.Variables]) -> None:
    """Give all the shortest, as charon shares an IKE SA only among equals."""
    probing = [
        row
        for row in rows
        if row["dpd_action"] != "none" and row["dpd_interval"]
    ] or rows
    timers = {
        name: min(row[name] for row in probing)
        for name in ("dpd_action", "dpd_interval", "dpd_timeout")
    }
    timers["rekey_margin"] = min(row["rekey_margin"] for row in rows)
    lifetime = min(row["ikepolicy"]["lifetime_value"] for row in rows)
    for row in rows:
        row |= timers
        row["ikepolicy"]["lifetime_value"] = lifetime


def _variables(connection: model.SiteConnection) -> templating.Variables:
    row = templating.connection_variables(connection, dialect.words)
    row["ikepolicy"]["ike_version"] = f"ikev{connection.ike.version}"
    action = connection.dpd.action.removesuffix("-by-peer")
    only = "!" if connection.strict else ""
    return row | {
        "local_id": dialect.conf_identity(connection.tunnel.local.identity),
        "peer_id": dialect.conf_identity(connection.tunnel.peer.identity),
        "dpd_action": "none" if action == "disabled" else action,
        "ike_proposal": ",".join(dialect.ike_proposals(connection.ike)) + only,
        "ipsec_proposal": dialect.ipsec(connection.ipsec) + only,
        "children": starter_status.conns(connection),
    }


def _conftest(ipsec_command: str, file: pathlib.Path) -> str:
    """Have starter check the file, since it cannot reach syslog."""
    try:
        folder = namespaces.run(ipsec_command, "--directory").strip()
        # It names a conn that it skips on stderr, and still exits with 0.
        said = namespaces.run(
            *("sh", "-c", 'exec "$@" 2>&1', "sh"),
            *(f"{folder}/starter", "--conftest", "--conf", str(file)),
        )
    except privileged.Error as error:
        said = str(error)
    return " ".join(said.split())
