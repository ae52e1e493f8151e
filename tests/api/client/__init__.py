"""The commands of client/, against the in-process server."""

# This puts the plugin on the path.
import tests.unit.client  # noqa: F401
