"""The extension of Neutron's L3 agent, and the routers' namespaces."""
