"""When a host has been silent for too long. Nothing here does I/O."""

from collections.abc import Collection
import datetime

from neutron_vpnaas.db._agent_hosts import Contact

_MISSED_RESYNCS = 3
# An agent is also silent while it restarts, and its tunnels stay up.
_LEAST_PATIENCE = 60
# A host that another contradicts is asked to fetch, and has this long for it.
_TIME_TO_ANSWER = 15


def has_expired(contact: Contact, now: datetime.datetime) -> bool:
    """Say whether a host has stopped confirming its statuses.

    An agent of an earlier release never expires, since upstream's fetch only
    when something changes.
    """
    if contact.resync_interval is None:
        return False
    return _age(contact.heard_at, now) > _patience(contact)


def lost_routers(contact: Contact, now: datetime.datetime) -> Collection[str]:
    """Name the routers for which it was contradicted, and did not answer."""
    since = contact.disputed_at
    is_late = since is not None and _age(since, now) > _TIME_TO_ANSWER
    return contact.disputed_routers if is_late else ()


def is_gone(
    contact: Contact | None,
    dead_since: datetime.datetime,
    now: datetime.datetime,
    down_time: float,
) -> bool:
    """Say whether an agent that Neutron counts as dead is silent to us too.

    One that misses its heartbeats may still fetch and report. Its statuses
    would flap if it were marked each time that it had corrected them.
    """
    if contact is None:
        return True
    if contact.heard_at >= dead_since:
        down_time = max(2 * down_time, _patience(contact))
    return _age(contact.heard_at, now) >= down_time


def _patience(contact: Contact) -> int:
    return max(
        _MISSED_RESYNCS * (contact.resync_interval or 0), _LEAST_PATIENCE
    )


def _age(moment: datetime.datetime, now: datetime.datetime) -> float:
    return (now - moment).total_seconds()
