"""The ovn-vpnaas plugin."""
