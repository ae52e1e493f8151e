"""Listing statuses with their reasons, and waiting for them."""

import argparse
from collections.abc import Iterable
import time
from typing import Any

from osc_lib import exceptions
from osc_lib.command import command

from neutron_vpnaas_client import api

_TITLES = {
    "id": "ID",
    "name": "Name",
    "status": "Status",
    "status_reason": "Reason",
    "status_changed_at": "Since",
    "status_detail": "Detail",
}
_FIELDS = [*_TITLES, "generation", "observed_generation"]
_POLL_INTERVAL = 0.5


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
            return _table(cloud.connection(name, _FIELDS) for name in names)
        return _table(cloud.list(api.CONNECTIONS, fields=_FIELDS))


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
        started, names = time.monotonic(), parsed_args.connections
        needs_whole = parsed_args.whole and parsed_args.status == "ACTIVE"
        told: dict[str, str] = {}
        while True:
            rows = [cloud.connection(name, _FIELDS) for name in names]
            names = [row["id"] for row in rows]
            waited = time.monotonic() - started
            for row in rows:
                if told.get(row["id"]) != (state := _state(row)):
                    print(f"{waited:4.0f} s  {state}", file=self.app.stderr)
                    told[row["id"]] = state
            late = [
                row
                for row in rows
                if row["status"] != parsed_args.status
                or _applied(row) is False
                or (needs_whole and row["status_reason"])
            ]
            if not late:
                return _table(rows)
            if not waited < parsed_args.timeout:
                raise exceptions.CommandError(
                    "\n".join(
                        f"After {waited:.0f} s, {_state(row)}. "
                        f"{row['status_detail'] or ''}".strip()
                        for row in late
                    )
                )
            time.sleep(_POLL_INTERVAL)


def _state(row: api.Resource) -> str:
    reason = f" ({row['status_reason']})" if row["status_reason"] else ""
    edit = ", before its last edit" if _applied(row) is False else ""
    return f"{row['name'] or row['id']} is {row['status']}{reason}{edit}"


def _applied(row: api.Resource) -> bool | None:
    """Give None if the server or the agent cannot say."""
    if (observed := row.get("observed_generation")) is None:
        return None
    return bool(observed >= row["generation"])


def _table(rows: Iterable[api.Resource]) -> api.Table:
    cells = [[*(row[f] for f in _TITLES), _applied(row)] for row in rows]
    return [*_TITLES.values(), "Applied"], cells
