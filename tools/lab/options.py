"""Options for oslo.config programs, as {section: {name: value}}."""

from collections.abc import Mapping
from typing import TypeAlias

# A list stands for an option that is given on several lines.
Value: TypeAlias = str | int | float | bool | list[str]
# None removes an option that an earlier layer has set.
Options: TypeAlias = Mapping[str, Mapping[str, Value | None]]


def merge(*layers: Options) -> Options:
    """Combine layers, of which the last wins."""
    merged: dict[str, dict[str, Value | None]] = {}
    for layer in layers:
        for section, values in layer.items():
            merged.setdefault(section, {}).update(values)
    return merged


def render(options: Options) -> str:
    lines = []
    for section, values in options.items():
        lines.append(f"[{section}]")
        for name, value in values.items():
            each = value if isinstance(value, list) else [value]
            lines += [f"{name} = {one}" for one in each if one is not None]
    return "\n".join(lines) + "\n"
