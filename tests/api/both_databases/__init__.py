"""Tests that run on SQLite here, and on MariaDB among the functional tests."""
