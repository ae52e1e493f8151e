"""The server through Neutron's real API and RPC, with played agents."""
