"""Telling OVN the MAC address of each VPN namespace on its transit network.

Neutron gives a port without port security only the address "unknown", and does
so again at each update. The router would then have to learn the MAC address,
and learn it again whenever that binding has aged out. Only the VPN's host can
store a binding, which it cannot do while its management network is cut.
"""

from collections.abc import Collection
from collections.abc import Mapping
from typing import Any

from neutron.common.ovn import constants as ovn_constants
from neutron.db import models_v2
from neutron_lib import constants as neutron_constants
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from ovsdbapp.backend.ovs_idl import command
import sqlalchemy as sa

from neutron_vpnaas.db import models
from neutron_vpnaas.server.ovn.gateway import _northbound

TABLE = "Logical_Switch_Port"
_Gateway = models.VPNExtGW


def is_missing(row: Any) -> bool:
    """Say whether a switch port is a VPN namespace's, and has no address."""
    owner = row.external_ids.get(ovn_constants.OVN_DEVICE_OWNER_EXT_ID_KEY)
    is_ours = owner == neutron_constants.DEVICE_OWNER_VPN_TRANSIT_NETWORK
    return bool(is_ours and row.addresses == [ovn_constants.UNKNOWN_ADDR])


def restore(context: Context, port_ids: Collection[str] | None) -> None:
    """Give these transit ports their addresses, or all if None is given."""
    query = sa.select(models_v2.Port.id, models_v2.Port.mac_address).join(
        _Gateway, _Gateway.transit_port_id == models_v2.Port.id
    )
    if port_ids is not None:
        query = query.where(models_v2.Port.id.in_(port_ids))
    with db_api.CONTEXT_WRITER.using(context) as session:
        stored = session.execute(query).all()
    if macs := {id_: mac for id_, mac in stored if _without_address(id_)}:
        _northbound.commit(_Write(macs))


class _Write(command.BaseCommand):
    def __init__(self, macs: Mapping[str, str]) -> None:
        super().__init__(_northbound.api())
        self._macs = macs

    def run_idl(self, txn: Any) -> None:
        for port_id, mac in self._macs.items():
            if row := _without_address(port_id):
                # OVSDB has us start again if the port has changed meanwhile.
                row.verify("external_ids")
                cidrs = row.external_ids[ovn_constants.OVN_CIDRS_EXT_ID_KEY]
                ips = (cidr.partition("/")[0] for cidr in cidrs.split())
                row.addresses = [" ".join((mac, *ips)), *row.addresses]


def _without_address(port_id: str) -> Any:
    row = _northbound.api().lookup(TABLE, port_id, default=None)
    return row if row and is_missing(row) else None
