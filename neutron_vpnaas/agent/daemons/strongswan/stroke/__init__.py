"""Driving strongSwan through ipsec.conf, starter and stroke."""
