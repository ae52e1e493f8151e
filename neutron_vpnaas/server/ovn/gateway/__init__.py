"""A router's VPN gateway: its ports, transit network and routes."""
