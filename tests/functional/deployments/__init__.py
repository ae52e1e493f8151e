"""The product on the releases, hosts and control planes of operators."""
