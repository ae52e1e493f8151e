"""Connections to the local Open vSwitch and to the OVN Southbound database."""

from collections.abc import Callable
from collections.abc import Mapping
import logging
import select
from typing import Any
from typing import TypeVar

from oslo_config import cfg
from ovs import poller
from ovs import stream
from ovsdbapp.backend.ovs_idl import connection
from ovsdbapp.backend.ovs_idl import event
from ovsdbapp.backend.ovs_idl import idlutils
from ovsdbapp.schema.open_vswitch import impl_idl as local_api
from ovsdbapp.schema.ovn_southbound import impl_idl as southbound_api
import tenacity

from neutron_vpnaas.agent.ovn import switch
from neutron_vpnaas.wire import _bfd

LOG = logging.getLogger(__name__)

T = TypeVar("T")

_SOUTHBOUND_COLUMNS = {
    "SB_Global": ["nb_cfg", "options"],
    "Chassis": ["name", "hostname"],
    "Chassis_Private": ["name", "external_ids"],
}


class _Idl(connection.OvsdbIdl):
    def __init__(
        self,
        conf: cfg.ConfigOpts,
        remote: str,
        schema: str,
        columns: Mapping[str, list[str]],
    ) -> None:
        helper = keep_trying(
            conf,
            f"fetch the {schema} schema from {remote}",
            lambda: idlutils.get_schema_helper(remote, schema),
        )
        for table, names in columns.items():
            helper.register_columns(table, names)
        self.events = event.RowEventHandler()
        super().__init__(
            remote,
            helper,
            probe_interval=conf.ovn.ovsdb_probe_interval,
            leader_only=False,
        )

    def notify(self, event: str, row: Any, updates: Any = None) -> None:
        self.events.notify(event, row, updates)


def load_certificates(conf: cfg.ConfigOpts) -> None:
    """Set the certificates that the process uses for any ssl: address."""
    for file, use in (
        (conf.ovn.ovn_sb_private_key, stream.Stream.ssl_set_private_key_file),
        (conf.ovn.ovn_sb_certificate, stream.Stream.ssl_set_certificate_file),
        (conf.ovn.ovn_sb_ca_cert, stream.Stream.ssl_set_ca_cert_file),
    ):
        if file:
            use(file)


def connect_local(conf: cfg.ConfigOpts) -> local_api.OvsdbIdl:
    idl = _Idl(conf, conf.ovs.ovsdb_connection, "Open_vSwitch", switch.COLUMNS)
    return local_api.OvsdbIdl(
        connection.Connection(idl, conf.ovs.ovsdb_connection_timeout)
    )


def connect_southbound(
    conf: cfg.ConfigOpts, chassis: str
) -> southbound_api.OvnSbApiIdlImpl:
    remote = ",".join(conf.ovn.ovn_sb_connection)
    idl = _Idl(conf, remote, "OVN_Southbound", _SOUTHBOUND_COLUMNS)
    is_ours = ["name", "==", chassis]
    has_view = ["external_ids", "includes", ["map", [list(_bfd.MARKER)]]]
    idl.cond_change("Chassis", [is_ours])
    idl.cond_change("Chassis_Private", [is_ours, has_view])
    return southbound_api.OvnSbApiIdlImpl(
        connection.Connection(idl, conf.ovn.ovsdb_connection_timeout)
    )


def is_connected(local: local_api.OvsdbIdl) -> bool:
    return bool(local.idl._session.is_connected())


def chassis_name(conf: cfg.ConfigOpts, local: local_api.OvsdbIdl) -> str:
    def read() -> str:
        for row in local.db_list_rows("Open_vSwitch").execute(
            check_error=True
        ):
            if name := row.external_ids.get("system-id"):
                return str(name)
        raise LookupError("external_ids:system-id is not set")

    return keep_trying(conf, "read the chassis name from Open vSwitch", read)


def chassis_hostname(local: local_api.OvsdbIdl, chassis: str) -> str | None:
    """Give the hostname that ovn-controller is told to use, if it is."""
    (row,) = local.db_list_rows("Open_vSwitch").execute(check_error=True)
    ids: Mapping[str, str] = row.external_ids
    return ids.get(f"hostname-{chassis}") or ids.get("hostname")


def use_poll() -> None:
    """Replace the ovs library's select(), which stops at descriptor 1,023."""
    poller.SelectPoll = select.poll


def keep_trying(conf: cfg.ConfigOpts, task: str, work: Callable[[], T]) -> T:
    def log(state: tenacity.RetryCallState) -> None:
        LOG.warning(
            "Cannot %s; trying again in %d s: %s",
            task,
            state.upcoming_sleep,
            state.outcome and state.outcome.exception(),
        )

    cap = conf.ovn.ovsdb_retry_max_interval
    return tenacity.Retrying(
        wait=tenacity.wait_exponential(max=cap), before_sleep=log
    )(work)
