"""The agent's registration and heartbeat, on its Chassis_Private row."""

from collections.abc import Callable
import logging
import threading
import time
from typing import Any
import uuid

from ovsdbapp.schema.ovn_southbound import impl_idl

from neutron_vpnaas import constants
from neutron_vpnaas.agent.ovn import _events
from neutron_vpnaas.wire import _bfd

LOG = logging.getLogger(__name__)

_RESUME_POLL = 2.0
_CHASSIS_NAMESPACE = uuid.UUID("e1ce3b12-b1e0-4c81-ba27-07c0fec9c12b")


def agent_id(chassis: str) -> str:
    """Derive the agent's id. Routers are bound to it, so it cannot change."""
    try:
        chassis_id = uuid.UUID(chassis)
    except ValueError:
        chassis_id = uuid.uuid5(_CHASSIS_NAMESPACE, chassis)
    return str(uuid.uuid5(chassis_id, "vpn_agent"))


class ChassisHeartbeat:
    def __init__(
        self,
        southbound: impl_idl.OvnSbApiIdlImpl,
        chassis: str,
        on_registered: Callable[[], None],
        not_ready_reason: Callable[[], str | None],
    ) -> None:
        """`not_ready_reason` says why the agent cannot do its work, if so."""
        self._not_ready_reason = not_ready_reason
        self._is_silent = threading.Event()
        self._southbound = southbound
        self._chassis = chassis
        self._on_registered = on_registered

    def start(self) -> None:
        _events.watch(
            self._southbound, ("SB_Global", "Chassis_Private"), self.beat
        )
        self.beat()
        threading.Thread(
            name="vpn-heartbeat", target=self._resume, daemon=True
        ).start()

    def beat(self) -> None:
        """Write whichever of our keys is missing or behind."""
        if reason := self._not_ready_reason():
            if not self._is_silent.is_set():
                LOG.warning("No longer answering pings: %s", reason)
            self._is_silent.set()
        elif self._is_silent.is_set():
            LOG.info("Answering pings again")
            self._is_silent.clear()
        with self._southbound.ovsdb_connection.lock:
            own = self._southbound.lookup(
                "Chassis_Private", self._chassis, default=None
            )
            sequence = self._row("SB_Global")
            if own is None or sequence is None:
                LOG.warning(
                    "Waiting for ovn-controller to register chassis %s",
                    self._chassis,
                )
                return
            row_id, present = own.uuid, own.external_ids
            wanted = {
                constants.OVN_AGENT_ID_KEY: agent_id(self._chassis),
                **present,
            }
            if not reason:
                wanted[constants.OVN_AGENT_HEARTBEAT_KEY] = str(
                    sequence.nb_cfg
                )
        heartbeat = wanted.get(constants.OVN_AGENT_HEARTBEAT_KEY)
        if heartbeat and _bfd.VIEW_KEY in present:
            wanted[_bfd.CONFIRMED_KEY] = heartbeat
        changes = dict(wanted.items() - present.items())
        if not changes:
            return
        self._southbound.db_set(
            "Chassis_Private", row_id, ("external_ids", changes)
        ).execute(check_error=True)
        if constants.OVN_AGENT_ID_KEY in changes:
            LOG.info("Registered on chassis %s", self._chassis)
            self._on_registered()

    def hostname(self) -> str | None:
        """Give the name under which the server knows this agent."""
        with self._southbound.ovsdb_connection.lock:
            row = self._row("Chassis")
            return row.hostname if row else None

    def _resume(self) -> None:
        """Answer the last ping as soon as the agent is ready again."""
        while self._is_silent.wait():
            time.sleep(_RESUME_POLL)
            try:
                self.beat()
            except Exception:
                LOG.exception("Cannot write the heartbeat")

    def _row(self, table: str) -> Any:
        # We monitor only our own chassis, so the table has no second row.
        return next(iter(self._southbound.tables[table].rows.values()), None)
