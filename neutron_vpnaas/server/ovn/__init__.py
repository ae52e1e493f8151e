"""The server side of VPNs on OVN routers."""
