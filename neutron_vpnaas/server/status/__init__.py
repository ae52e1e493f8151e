"""Storing, expiring and announcing statuses."""
