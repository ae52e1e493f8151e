"""The L3 agent's default driver up to upstream's release 28."""

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import choice

OpenSwanDriver = protocols.Driver("L3", choice.make_libreswan, retired=True)
