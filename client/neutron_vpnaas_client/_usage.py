"""What a connection has carried, and what has happened to it."""

import argparse
from typing import Any

from osc_lib.command import command

from neutron_vpnaas_client import _options
from neutron_vpnaas_client import _projects
from neutron_vpnaas_client import _rest
from neutron_vpnaas_client import _tables
from neutron_vpnaas_client import api

_STATISTICS = {
    "id": "ID",
    "name": "Name",
    "project_id": "Project",
    "bytes_in": "Bytes In",
    "bytes_out": "Bytes Out",
    "packets_in": "Packets In",
    "packets_out": "Packets Out",
    "seconds_up": "Seconds Up",
    "updated_at": "Updated At",
}
_HISTORY = {
    "time": "Time",
    "type": "Type",
    "status": "Status",
    "status_reason": "Reason",
    "detail": "Detail",
    "count": "Count",
    "last_time": "Last Time",
    "host": "Host",
}


class Statistics(command.Lister):
    """List the total bytes, packets and seconds up of connections"""

    def get_parser(self, prog_name: str) -> Any:
        parser = _options.add_connections(super().get_parser(prog_name))
        _projects.add_filter(parser)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        cloud = api.Api(self.app, "vpn-statistics")
        ids = [cloud.connection(n)["id"] for n in parsed_args.connections]
        project = _projects.as_field(self.app, parsed_args)
        rows = cloud.list(_rest.STATISTICS, id=ids, **project)
        return _tables.of(_STATISTICS, rows)


class History(command.Lister):
    """List a connection's changes of status, edits and moves, oldest first"""

    def get_parser(self, prog_name: str) -> Any:
        return _options.add_connection(super().get_parser(prog_name))

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        cloud = api.Api(self.app, "vpn-history")
        id_ = cloud.connection(parsed_args.connection)["id"]
        reply = cloud.call("GET", f"{api.CONNECTIONS}/{id_}/history")
        return _tables.of(_HISTORY, reply["history"]["entries"])
