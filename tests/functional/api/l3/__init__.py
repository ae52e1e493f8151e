"""The vpnaas plugin, and all that is the same in both plugins."""
