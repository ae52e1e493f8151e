"""Rows that extend or replace those of the same tables in `_moved`."""

MODULES: dict[str, str] = {}
NAMES: dict[str, dict[str, str]] = {}
MEMBERS: dict[str, dict[str, dict[str, str]]] = {}
