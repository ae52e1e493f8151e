"""The Neutron server of these tests, and stand-ins for what surrounds it."""
