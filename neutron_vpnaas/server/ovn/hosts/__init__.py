"""Which VPN agents are alive, and which of them hosts each router."""
