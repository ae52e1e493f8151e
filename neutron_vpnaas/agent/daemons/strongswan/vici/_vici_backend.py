"""Gives the manager its backend for strongSwan through VICI."""

from collections.abc import Mapping
from collections.abc import Sequence
import functools

from oslo_config import cfg

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import host
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons import process
from neutron_vpnaas.agent.daemons.files import logwatch
from neutron_vpnaas.agent.daemons.strongswan import _plugins
from neutron_vpnaas.agent.daemons.strongswan import charon_log
from neutron_vpnaas.agent.daemons.strongswan import charon_settings
from neutron_vpnaas.agent.daemons.strongswan.vici import _control
from neutron_vpnaas.agent.daemons.strongswan.vici import _credentials
from neutron_vpnaas.agent.daemons.strongswan.vici import _sharing
from neutron_vpnaas.agent.daemons.strongswan.vici import charon_events
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config
from neutron_vpnaas.ike import _capabilities
from neutron_vpnaas.ike import keys
from neutron_vpnaas.ike import strongswan as dialect
from neutron_vpnaas.privileged import ipsec
from neutron_vpnaas.privileged import programs

Rendered = strongswan_config.Rendered


class Backend:
    name = "charon"
    log = f"log/{ipsec.CHARON_LOG}"
    rules: Sequence[ike_events.Rule] = charon_log.RULES
    flushes_policies = has_keys_on_disk = False
    keeps_old_sas = True
    key_scope = staticmethod(keys.by_peer)

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._conf = conf
        self.relist_after = conf.ipsec.usage_report_interval / 2
        self.patience = conf.ipsec.pending_change_timeout
        self._userspace_esp = conf.strongswan.esp == "userspace"
        self.charon_settings = charon_settings.Settings(conf)
        self.logs: logwatch.LogWatcher | None = None

    @functools.cached_property
    def capabilities(self) -> frozenset[str]:
        return _plugins.capabilities() | {_capabilities.ROUTED}

    def settings(self) -> str:
        return self.charon_settings.for_vici()

    def start(self, wake: protocols.Wake) -> None:
        self.watcher = charon_events.Watcher(wake)
        self.watcher.start()
        if self._conf.ipsec.enable_detailed_logging:
            # Events come through VICI, so this only limits the logs' size.
            self.logs = logwatch.LogWatcher(wake=lambda router_id: None)
            self.logs.start()

    def find(self) -> str:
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
        _plugins.require(self._userspace_esp, fixed_list=True)
        version = host.version("swanctl", "--help")
        return f"strongSwan {version} ({program}), through VICI"

    def clashes(
        self, ranked: Sequence[model.SiteConnection]
    ) -> Mapping[str, str]:
        return {}

    def rekeys_with_pfs(self, connection: model.SiteConnection) -> bool:
        return True

    def render(
        self, connection: model.SiteConnection, salt: bytes
    ) -> Rendered | str:
        return (
            dialect.refusal(connection, self._userspace_esp)
            or _plugins.refusal(connection, self._userspace_esp)
            or _credentials.refusal(connection)
            or strongswan_config.render(connection, salt)
        )

    def share(self, wanted: Sequence[Rendered]) -> Sequence[Rendered]:
        return _sharing.share(wanted)

    def control(
        self, daemon: process.Process, events: ike_events.EventLog
    ) -> _backend.Control:
        return _control.Control(self, daemon, events)
