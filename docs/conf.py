"""Sphinx settings for the manual."""

project = "neutron-vpnaas"
