"""Taking the VPN ports of many routers from a lost host at once.

Neutron's update_port takes a good part of a CPU-second for each port. Only the
host changes here, so one transaction in each database does the same work.
"""

from collections.abc import Collection
from collections.abc import Mapping
from typing import Any

from neutron.common.ovn import constants as ovn_constants
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from ovsdbapp.backend.ovs_idl import command

from neutron_vpnaas.db import _port_hosts
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server.ovn.gateway import _northbound


@retried
def take_ports(
    context: Context, router_ids: Collection[str], host: str
) -> None:
    """If OVN refuses, Neutron's database stays as it was."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        if revisions := _port_hosts.set_host(session, router_ids, host):
            _northbound.commit(_RequestChassis(revisions, host))


class _RequestChassis(command.BaseCommand):
    def __init__(self, revisions: Mapping[str, int], host: str) -> None:
        super().__init__(_northbound.api())
        self._revisions, self._host = revisions, host

    def run_idl(self, txn: Any) -> None:
        for port_id, revision in self._revisions.items():
            # A port that OVN has lost is made again from Neutron's database.
            if port := self.api.lookup("Logical_Switch_Port", port_id, None):
                key = ovn_constants.LSP_OPTIONS_REQUESTED_CHASSIS_KEY
                port.setkey("options", key, self._host)
                # Neutron's revision check then refuses an older update.
                key = ovn_constants.OVN_REV_NUM_EXT_ID_KEY
                port.setkey("external_ids", key, str(revision))
