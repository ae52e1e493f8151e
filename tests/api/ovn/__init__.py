"""The plugin for OVN routers."""
