"""Site-to-site IPsec VPNs for OpenStack Neutron."""
