"""Site-to-site IPsec VPNs for OpenStack Neutron."""

from neutron_vpnaas import _moved

_moved.install()
