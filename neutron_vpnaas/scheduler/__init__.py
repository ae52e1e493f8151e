"""Class paths that configuration files name."""
