"""Putting back the parts of a VPN gateway that have vanished from OVN.

They are ordinary networks and ports. But Neutron's own maintenance compares
only revision numbers, and so does not notice a row that was removed.
"""

import dataclasses
from typing import Any

from neutron.common.ovn import utils as ovn_utils
from neutron.db import models_v2
from neutron_lib import constants as neutron_constants
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.plugins import directory
from oslo_log import log
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas.db import models
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server.ovn.gateway import _northbound

LOG = log.getLogger(__name__)

_Gateway = models.VPNExtGW
_Port = models_v2.Port
_ROUTER_INTERFACE = neutron_constants.DEVICE_OWNER_ROUTER_INTF


@dataclasses.dataclass(frozen=True)
class _VpnPort:
    router_id: str
    id: str
    device_owner: str
    transit_network_id: Any

    @property
    def lacks_switch(self) -> bool:
        name = ovn_utils.ovn_name(self.transit_network_id)
        return _lacks("Logical_Switch", name)

    @property
    def lacks_switch_port(self) -> bool:
        return _lacks("Logical_Switch_Port", self.id)

    @property
    def lacks_router_port(self) -> bool:
        name = ovn_utils.ovn_lrouter_port_name(self.id)
        is_interface = self.device_owner == _ROUTER_INTERFACE
        return is_interface and _lacks("Logical_Router_Port", name)


def restore(context: Context, ovn_client: Any) -> None:
    with db_api.CONTEXT_WRITER.using(context) as session:
        ports = _ports(session, sa.true())
    for router_id in {
        port.router_id
        for port in ports
        if port.lacks_switch_port or port.lacks_router_port
    }:
        try:
            _restore(context, ovn_client, router_id)
        except Exception:
            LOG.exception("Router %s: cannot restore its VPN ports", router_id)


def _restore(context: Context, ovn_client: Any, router_id: str) -> None:
    with db_api.CONTEXT_WRITER.using(context) as session:
        # No request can claim the gateway while we hold this lock.
        neutron_facts.lock_router(session, router_id)
        for port in _ports(session, _Gateway.router_id == router_id):
            if port.lacks_switch_port or port.lacks_router_port:
                LOG.warning("Router %s: restoring port %s", router_id, port.id)
                _restore_port(context, ovn_client, port)


def _restore_port(context: Context, ovn_client: Any, port: _VpnPort) -> None:
    core = directory.get_plugin()
    stored = core.get_port(context, port.id)
    if port.lacks_switch:
        network = core.get_network(context, port.transit_network_id)
        ovn_client.create_network(context, network)
    if port.lacks_switch_port:
        ovn_client.create_port(context, stored)
    if port.lacks_router_port:
        interface = {"port_id": port.id}
        ovn_client.create_router_port(context, port.router_id, interface)
    elif port.device_owner == _ROUTER_INTERFACE:
        # This joins the new switch port to the router's port.
        ovn_client.update_router_port(context, stored)


def _ports(session: Session, among: sa.ColumnElement[bool]) -> list[_VpnPort]:
    """Give the ports of the gateways that no request is working on."""
    query = sa.select(
        _Gateway.router_id,
        _Port.id,
        _Port.device_owner,
        _Gateway.transit_network_id,
    ).where(among, _Gateway.status == constants.ACTIVE)
    return [
        _VpnPort(*row)
        for link in (
            _Port.id == _Gateway.gw_port_id,
            _Port.id == _Gateway.transit_port_id,
            (_Port.network_id == _Gateway.transit_network_id)
            & (_Port.device_owner == _ROUTER_INTERFACE),
        )
        for row in session.execute(query.join_from(_Gateway, _Port, link))
    ]


def _lacks(table: str, name: str) -> bool:
    return _northbound.api().lookup(table, name, default=None) is None
