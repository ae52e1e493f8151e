"""The service plugin for clouds with OVN routers."""

from neutron_vpnaas.server import plugin
from neutron_vpnaas.server.ovn import liveness
from neutron_vpnaas.server.ovn import rpc


class OvnVpnPlugin(plugin.VpnPlugin):
    plugin_name = "ovn-vpnaas"

    def __init__(self) -> None:
        super().__init__()
        liveness.subscribe()

    def _endpoints(self) -> list[object]:
        return [*super()._endpoints(), rpc.Endpoint()]
