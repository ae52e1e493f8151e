"""The class path of the provider for routers on L3 agents."""

from neutron_vpnaas.server import l3

IPsecVPNDriver = l3.L3Driver
