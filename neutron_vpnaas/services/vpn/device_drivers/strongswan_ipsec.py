"""The strongSwan driver for the L3 agent."""

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import choice

StrongSwanDriver = protocols.Driver("L3", choice.make_strongswan)
