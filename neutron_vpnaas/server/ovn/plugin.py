"""The service plugin for clouds with OVN routers."""

import types

from futurist import periodics
from oslo_config import cfg
from oslo_log import log

from neutron_vpnaas.server import _settings
from neutron_vpnaas.server import plugin
from neutron_vpnaas.server.ovn import _repair
from neutron_vpnaas.server.ovn import rpc
from neutron_vpnaas.server.ovn.gateway import transit
from neutron_vpnaas.server.ovn.hosts import _registrations
from neutron_vpnaas.server.ovn.hosts import failover
from neutron_vpnaas.server.ovn.hosts import liveness
from neutron_vpnaas.server.ovn.hosts import operations

LOG = log.getLogger(__name__)


class OvnVpnPlugin(plugin.VpnPlugin):
    plugin_name = "ovn-vpnaas"
    supported_extension_aliases = [  # noqa: RUF012
        *plugin.VpnPlugin.supported_extension_aliases,
        "vpn-agent-scheduler",
        "vpn-agent-move",
        "vpn-agent-registrations",
    ]

    def __init__(self) -> None:
        super().__init__()
        self.operations = operations.Operations(self._providers)
        self.registrations = _registrations.Registrations()
        liveness.subscribe()
        if harm := _settings.flooding():
            LOG.warning(harm)

    def ovn_maintenance_periodics(self, ovn_client: object) -> list[object]:
        """Work for the one periodic process that is connected to OVN."""

        # Servers need no common lock for it: each gateway is claimed.
        @periodics.periodic(spacing=cfg.CONF.vpnaas.housekeeping_interval)
        def sweep_vpn_gateways() -> None:
            transit.sweep()

        return [
            types.SimpleNamespace(sweep=sweep_vpn_gateways),
            failover.Failover(self._providers, ovn_client),
            _repair.Repair(self._providers, ovn_client),
        ]

    def _watch_agents(self) -> None:
        """Only the maintenance worker can, as they are known through OVN."""

    def _endpoints(self) -> list[object]:
        return [*super()._endpoints(), rpc.Endpoint()]
