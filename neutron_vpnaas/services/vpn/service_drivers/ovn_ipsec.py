"""The class path of the provider for OVN routers."""

from neutron_vpnaas.server.ovn import driver

IPsecOvnVPNDriver = driver.OvnDriver
