"""The Libreswan driver for the L3 agent."""

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import choice

LibreSwanDriver = protocols.Driver("L3", choice.make_libreswan)
