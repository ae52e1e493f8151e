"""The server's rules, tested on a Neutron that runs in the test's process."""
