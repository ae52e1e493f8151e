"""The services' public addresses, and peers that are given by name."""
