"""The VPN agents, as the OVN Southbound database knows them."""

from collections.abc import Iterable
import dataclasses
import datetime
import re
import threading
import time
from typing import Any

from neutron.common.ovn import constants as ovn_constants
from neutron.common.ovn import utils as ovn_utils
from neutron.plugins.ml2.drivers.ovn.agent import neutron_agent
from neutron_lib.callbacks import events
from neutron_lib.callbacks import priority_group
from neutron_lib.callbacks import registry
from neutron_lib.callbacks import resources
from ovsdbapp.backend.ovs_idl import event as row_event

from neutron_vpnaas import constants
from neutron_vpnaas.wire import _bfd

_NEVER = datetime.datetime.fromtimestamp(0, datetime.UTC)

# The chassis name and the host of each agent that this worker has seen, by the
# agent's id. They spare a search through the chassis of all compute nodes.
_seen: dict[str, tuple[str, str]] = {}
# It is set when an agent's view of its BFD sessions changes.
views_changed = threading.Event()


@dataclasses.dataclass(frozen=True)
class Agent:
    id: str
    host: str
    zones: frozenset[str]
    alive: bool
    # Its ovn-controller has made the chassis anew, and is not done yet.
    is_starting: bool
    # The names in its chassis's ovn-bridge-mappings.
    physical_networks: frozenset[str] = frozenset()
    chassis: str = ""
    # Its BFD sessions, which it publishes while automatic failover is on.
    view: _bfd.View | None = None
    # Neither it nor its ovn-controller answers, so neither would hear of a
    # move.
    is_cut_off: bool = False


class _CachedAgent(neutron_agent.NeutronAgent):
    """Defining this class adds the agent type to Neutron's agent API."""

    agent_type = constants.OVN_AGENT_TYPE
    binary = constants.OVN_AGENT_BINARY
    updated_at = _NEVER

    @staticmethod
    def id_from_chassis_private(row: Any) -> str | None:
        return _value(row, constants.OVN_AGENT_ID_KEY) or None

    def __init__(self, row: Any, driver: Any) -> None:
        super().__init__(row, driver)
        # Kept, because a restart of ovn-controller clears the row's keys.
        self._id = self.id_from_chassis_private(row)

    @property
    def agent_id(self) -> str | None:
        return self._id

    @property
    def description(self) -> str:
        return _value(
            self.chassis_private, constants.OVN_AGENT_DESCRIPTION_KEY
        )

    @property
    def nb_cfg(self) -> int:
        # The agent is of no use while its ovn-controller is stuck.
        row = self.chassis_private
        return min(_acknowledged(row), int(row.nb_cfg))

    def update(self, row: Any, clear_down: bool = False) -> None:
        last_seen = self.updated_at
        super().update(row, clear_down)
        # The row's timestamp is ovn-controller's. It speaks for the agent
        # only if the agent has answered the same ping.
        if _acknowledged(row) < row.nb_cfg or self.updated_at < last_seen:
            self.updated_at = last_seen


class _ChassisEvent(row_event.RowEvent):
    # Every worker has its own cache, so every worker needs the event.
    GLOBAL = True

    def __init__(self) -> None:
        changes = (self.ROW_CREATE, self.ROW_UPDATE)
        super().__init__(changes, "Chassis_Private", None)

    def match_fn(self, event: str, row: Any, old: Any) -> bool:
        return _has_agent(row)

    def run(self, event: str, row: Any, old: Any) -> None:
        view = _read(row).view
        earlier = getattr(old, "external_ids", row.external_ids)
        if view != _bfd.current_view(earlier):
            views_changed.set()


def subscribe() -> None:
    registry.subscribe(
        _watch,
        resources.PROCESS,
        events.AFTER_INIT,
        # After the OVN driver, which opens the connection.
        priority=priority_group.PRIORITY_DEFAULT + 1,
    )


def agents() -> list[Agent]:
    """Search all chassis. A worker without an OVN connection finds none."""
    driver = _ovn_driver()
    if driver is None:
        return []
    # The cache may lag: its events are handled on another thread.
    rows = driver.sb_ovn.db_list_rows("Chassis_Private").execute(
        check_error=True
    )
    return [_read(row) for row in rows if _has_agent(row)]


def agent(agent_id: str) -> Agent | None:
    found = _look_up([agent_id]) or agents()
    return next((each for each in found if each.id == agent_id), None)


def agents_on(host: str) -> list[Agent]:
    """There can be two, since a replaced chassis leaves a dead namesake."""
    ids = [id_ for id_, (_, name) in _seen.copy().items() if name == host]
    return [each for each in _look_up(ids) if each.host == host] or [
        each for each in agents() if each.host == host
    ]


def seen_agents() -> list[Agent]:
    """Like agents(), but one that has just registered may be missing."""
    return _look_up(_seen.copy())


def count() -> int:
    """Count the agents that this worker has seen."""
    return len(_seen)


def forget(agent_id: str) -> None:
    """Take a stopped agent off Neutron's list, and leave its chassis alone."""
    southbound = _ovn_driver().sb_ovn
    if agent(agent_id):
        southbound.db_remove(
            *("Chassis_Private", _seen[agent_id][0], "external_ids"),
            *(constants.OVN_AGENT_ID_KEY, constants.OVN_AGENT_HEARTBEAT_KEY),
            *_bfd.ROW_KEYS,
            if_exists=True,
        ).execute(check_error=True)
    # Each of Neutron's workers drops the agent from its cache when this key
    # appears. It must come and go in two transactions to be seen.
    signal = {"delete_agent": agent_id}
    southbound.db_set("SB_Global", ".", ("external_ids", signal)).execute(
        check_error=True
    )
    southbound.db_remove(
        "SB_Global", ".", "external_ids", *signal, if_exists=True
    ).execute(check_error=True)


def make_bindable(host: str) -> None:
    """Put the host's ovn-controller into Neutron's cache of agents.

    Neutron binds no port to a host that is not there, and it fills the cache
    only in its API workers.
    """
    for each in agents_on(host):
        row = _ovn_driver().sb_ovn.lookup("Chassis_Private", each.chassis)
        kind = ovn_constants.OVN_CONTROLLER_AGENT
        neutron_agent.AgentCache().update(kind, row)


def has_lock(ovn_client: Any) -> bool:
    """Say whether this is the one maintenance worker that may act."""
    return bool(ovn_client._nb_idl.idl.has_lock)


def ping() -> None:
    """Ask for a sign of life. Silence counts only once it was asked for."""
    _ovn_driver().ping_all_chassis()


def controller_answers(agent: Agent, timeout: float) -> bool:
    """Ping now, and say whether the host's ovn-controller answers in time."""
    driver, deadline = _ovn_driver(), time.monotonic() + timeout
    northbound, earlier = driver.nb_ovn, driver.nb_ovn.nb_global.nb_cfg
    with northbound.create_transaction(
        check_error=True, bump_nb_cfg=True
    ) as transaction:
        transaction.add(northbound.check_liveness())
    row = driver.sb_ovn.lookup("Chassis_Private", agent.chassis)
    while row.nb_cfg <= earlier and time.monotonic() < deadline:
        time.sleep(0.1)
    return bool(row.nb_cfg > earlier)


def announce_failover(is_on: bool) -> None:
    """Tell the agents whether to publish their views and fence themselves."""
    northbound, key = _ovn_driver().nb_ovn, _bfd.FAILOVER_KEY
    row = ("NB_Global", ".")
    if is_on == (key in northbound.nb_global.options):
        return
    if is_on:
        command = northbound.db_set(*row, ("options", {key: "true"}))
    else:
        command = northbound.db_remove(*row, "options", key, if_exists=True)
    command.execute(check_error=True)


def has_claimed(agent: Agent, port_id: str) -> bool:
    """Say whether the agent's ovn-controller has bound this port."""
    rows = _ovn_driver().sb_ovn.db_find_rows(
        "Port_Binding", ("logical_port", "=", port_id)
    )
    return any(
        chassis.name == agent.chassis
        for row in rows.execute(check_error=True)
        for chassis in row.chassis
    )


def check_pings_arrive() -> None:
    """Raise if ovn-northd or a database keeps our pings from the agents."""
    driver = _ovn_driver()
    pings = driver.nb_ovn.nb_global
    is_connected = driver.sb_ovn.idl._session.is_connected()
    if not is_connected or pings.nb_cfg - pings.sb_cfg > 1:
        raise ConnectionError("pings do not pass the Southbound database")


def _watch(*_: object, payload: object = None) -> None:
    if driver := _ovn_driver():
        driver.sb_ovn.idl.notify_handler.watch_event(_ChassisEvent())
        # Rows that were there before the watcher raise no event.
        agents()


def _ovn_driver() -> Any:
    try:
        return neutron_agent.AgentCache().driver
    except ValueError:
        # Neutron makes the cache only in workers that it connects to OVN.
        return None


def _look_up(agent_ids: Iterable[str]) -> list[Agent]:
    found = []
    for agent_id in agent_ids:
        if seen := _seen.get(agent_id):
            row = _ovn_driver().sb_ovn.lookup("Chassis_Private", seen[0], None)
            if row and _has_agent(row):
                found.append(_read(row))
    return found


def _read(row: Any) -> Agent:
    """Describe the row's agent, and keep Neutron's cache of agents current."""
    cached = neutron_agent.AgentCache().update(
        constants.OVN_AGENT_TYPE, row, clear_down=True
    )
    _seen[cached.agent_id] = (row.name, cached.chassis.hostname)
    mappings = cached.chassis.other_config.get("ovn-bridge-mappings", "")
    alive = cached.alive
    return Agent(
        cached.agent_id,
        cached.chassis.hostname,
        frozenset(ovn_utils.get_chassis_availability_zones(cached.chassis)),
        alive,
        not cached.chassis_private.nb_cfg_timestamp,
        frozenset(re.findall(r"([^\s,:]+)\s*:", mappings)),
        row.name,
        _bfd.current_view(row.external_ids),
        not alive and not _answers_in_part(row),
    )


def _answers_in_part(row: Any) -> bool:
    """Say whether one of the agent and its ovn-controller still answers."""
    first, last = sorted((_acknowledged(row), int(row.nb_cfg)))
    # A cut can fall between their answers to one ping.
    asked = int(_ovn_driver().nb_ovn.nb_global.nb_cfg)
    return last - first > 1 and asked - last <= 1


def _has_agent(row: Any) -> bool:
    return bool(_value(row, constants.OVN_AGENT_ID_KEY) and row.chassis)


def _acknowledged(row: Any) -> int:
    text = _value(row, constants.OVN_AGENT_HEARTBEAT_KEY)
    return int(text) if text.isdecimal() else 0


def _value(row: Any, key: str) -> str:
    return str(row.external_ids.get(key, ""))
