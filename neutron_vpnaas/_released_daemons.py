"""Adapters that give the daemon manager the shapes of earlier releases."""
