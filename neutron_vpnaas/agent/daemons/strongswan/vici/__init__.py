"""Driving strongSwan through VICI."""
