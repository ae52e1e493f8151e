"""Listing statuses with their reasons, and waiting for them."""

import argparse
from collections.abc import Iterable
from typing import Any

from osc_lib.command import command

from neutron_vpnaas_client import _progress
from neutron_vpnaas_client import api

_TITLES = {
    "id": "ID",
    "name": "Name",
    "status": "Status",
    "status_reason": "Reason",
    "status_changed_at": "Since",
    "status_detail": "Detail",
}


class Status(command.Lister):
    """List IPsec site connections with the reason for each status"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "connections",
            metavar="<connection>",
            nargs="*",
            help="Only these (name or ID)",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        cloud = api.Api(self.app, api.DIAGNOSTICS)
        if names := parsed_args.connections:
            return _table(
                cloud.connection(name, _progress.FIELDS) for name in names
            )
        return _table(cloud.list(api.CONNECTIONS, fields=_progress.FIELDS))


class Wait(command.Lister):
    """Wait until IPsec site connections are ACTIVE with their last edit"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "connections",
            metavar="<connection>",
            nargs="+",
            help="IPsec site connection (name or ID)",
        )
        parser.add_argument(
            "--timeout",
            metavar="<seconds>",
            type=float,
            default=60,
            help="Fail with the reason after so long (default: 60)",
        )
        parser.add_argument(
            "--status",
            type=str.upper,
            choices=("ACTIVE", "DOWN"),
            default="ACTIVE",
            help="Wait for this one",
        )
        parser.add_argument(
            "--whole",
            action="store_true",
            help="With ACTIVE, also wait until every subnet is carried",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        cloud = api.Api(self.app, api.DIAGNOSTICS)
        rows = _progress.follow(
            cloud,
            parsed_args.connections,
            self.app.stderr,
            parsed_args.timeout,
            parsed_args.status,
            parsed_args.whole and parsed_args.status == "ACTIVE",
        )
        return _table(rows)


def _table(rows: Iterable[api.Resource]) -> api.Table:
    cells = [
        [*(row[f] for f in _TITLES), _progress.applied(row)] for row in rows
    ]
    return [*_TITLES.values(), "Applied"], cells
