"""The commands of client/, against the in-process server."""
