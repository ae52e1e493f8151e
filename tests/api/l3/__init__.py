"""The plugin for routers that run on L3 agents."""
