"""What a connection needs beyond a policy-based tunnel with a shared key.

Agents of earlier releases ignore the fields that they do not know, and would
run such a connection as something else. So each agent names its capabilities,
and gets only the connections that they cover.
"""

from collections.abc import Collection
from collections.abc import Mapping
from typing import Any

# Every agent can run these values. Any other value is a capability.
BASELINE = {"auth_mode": "psk", "route_mode": "static"}


def required(connection: Mapping[str, Any]) -> frozenset[str]:
    """Name the capabilities that a connection's columns call for."""
    return frozenset(
        f"{field}={connection[field]}"
        for field, usual in BASELINE.items()
        if connection[field] != usual
    )


def refusal(needed: Collection[str], offered: Collection[str]) -> str | None:
    if missing := sorted(set(needed) - set(offered)):
        return f"its router's VPN agent cannot run {', '.join(missing)}"
    return None
