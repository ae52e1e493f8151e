"""Configuration options. Importing them registers nothing."""
