"""The statistics and the history of connections."""
