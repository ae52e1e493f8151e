"""Drivers for neutron-ovn-vpn-agent."""

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import strongswan

OvnStrongSwanDriver = protocols.Driver("OVN", strongswan.StrongSwan)
