"""Reads the data that was recorded from the release. It never changes."""

import json
import pathlib

FOLDER = pathlib.Path(__file__).parents[1] / "data/released"


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def cases(name):
    """Load a file that stores each case as its difference from "plain"."""
    stored = load(name)
    return {
        case: _overlay(stored["plain"], changes)
        for case, changes in stored.items()
    }


def _overlay(base, changes):
    if isinstance(changes, dict):
        return base | {
            key: _overlay(base[key], value) for key, value in changes.items()
        }
    if isinstance(changes, list) and base:
        return [_overlay(base[0], each) for each in changes]
    return changes


def without_additions(today, released):
    """Leave out, at every depth, the keys that the release did not have."""
    if isinstance(today, dict) and isinstance(released, dict):
        return {
            key: without_additions(value, released[key])
            for key, value in today.items()
            if key in released
        }
    if isinstance(today, list) and isinstance(released, list):
        known = list(map(without_additions, today, released))
        return known + today[len(known) :]
    return today
