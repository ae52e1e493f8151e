"""The class path of the ``vpnaas`` service plugin."""

from neutron_vpnaas.server import plugin

VPNDriverPlugin = plugin.VpnPlugin
