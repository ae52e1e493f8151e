"""The strongSwan driver for the L3 agent."""

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import strongswan

StrongSwanDriver = protocols.Driver("L3", strongswan.StrongSwan)
