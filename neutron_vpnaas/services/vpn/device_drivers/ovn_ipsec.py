"""Drivers for neutron-ovn-vpn-agent."""

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import choice

OvnStrongSwanDriver = protocols.Driver("OVN", choice.make_strongswan)
OvnLibreSwanDriver = protocols.Driver("OVN", choice.make_libreswan)
OvnOpenSwanDriver = protocols.Driver(
    "OVN", choice.make_libreswan, retired=True
)
