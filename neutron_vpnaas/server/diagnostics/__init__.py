"""A connection's diagnostics, reset and peer_config."""
