"""The class path of the ``ovn-vpnaas`` service plugin."""

from neutron_vpnaas.server.ovn import plugin

VPNOVNDriverPlugin = plugin.OvnVpnPlugin
