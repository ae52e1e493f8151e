"""Class paths of the plugins and their drivers."""
