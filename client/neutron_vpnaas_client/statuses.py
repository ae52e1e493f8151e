"""Listing statuses with their reasons, and waiting for them."""

import argparse
from collections.abc import Iterable
from typing import Any

from osc_lib import exceptions
from osc_lib.command import command

from neutron_vpnaas_client import _options
from neutron_vpnaas_client import _progress
from neutron_vpnaas_client import _projects
from neutron_vpnaas_client import _rest
from neutron_vpnaas_client import _tables
from neutron_vpnaas_client import api

_TITLES = {
    "id": "ID",
    "name": "Name",
    "status": "Status",
    "status_reason": "Reason",
    "status_changed_at": "Since",
    "status_detail": "Detail",
}
_LONG = {"project_id": "Project", "vpnservice_id": "Service"}
_FILTERS = {"reason": "status_reason", "router": "router_id"}
_STATUSES = ("ACTIVE", "DOWN", "ERROR", "PENDING_CREATE")


class Status(command.Lister):
    """List IPsec site connections with the reason for each status"""

    def get_parser(self, prog_name: str) -> Any:
        parser = _options.add_connections(super().get_parser(prog_name))
        for option, example in (("status", "DOWN"), ("reason", "AGENT_DOWN")):
            parser.add_argument(
                f"--{option}",
                metavar=f"<{option}>",
                action="extend",
                type=lambda text: text.upper().replace(",", " ").split(),
                help=f"Only those with this {option}, such as {example}; "
                "repeat it for more",
            )
        _projects.add_filter(parser)
        parser.add_argument(
            "--router",
            metavar="<router>",
            help="Only this router's (name or ID)",
        )
        parser.add_argument(
            "--host", metavar="<host>", help="Only those that this host runs"
        )
        parser.add_argument(
            "--sort",
            choices=("newest", "oldest"),
            help="Put first those whose status has changed last, or first",
        )
        parser.add_argument(
            "--long", action="store_true", help="Also show project and service"
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        cloud = api.Api(self.app, api.DIAGNOSTICS)
        options = _options.given(parsed_args, ("sort", "long"))
        more = _LONG if options.get("long") else {}
        ids = [cloud.connection(n)["id"] for n in parsed_args.connections]
        rows = list(
            cloud.list(
                api.CONNECTIONS,
                fields=(*_progress.FIELDS, *more),
                id=ids,
                **_filters(cloud, parsed_args),
                **_projects.as_field(self.app, parsed_args),
            )
        )
        if ids:
            rows.sort(key=lambda row: ids.index(row["id"]))
        if order := options.get("sort"):
            # A status that upstream has set has no time, and is the oldest.
            rows.sort(
                key=lambda row: row["status_changed_at"] or "",
                reverse=order == "newest",
            )
        return _table(rows, more)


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
        return _table(rows, {})


def _filters(cloud: api.Api, args: argparse.Namespace) -> api.Resource:
    given = _options.given(args, ("status", "reason", "router", "host"))
    if unknown := set(given.get("status", ())).difference(_STATUSES):
        raise exceptions.CommandError(
            f"There is no status {min(unknown)}. Give one of "
            f"{', '.join(_STATUSES)}."
        )
    if given.keys() & {"router", "host"}:
        cloud.require("vpn-connection-filters")
    # A monitoring role sees no routers, so an ID is not looked up.
    if (router := given.get("router")) and not _rest.is_id(router):
        given["router"] = cloud.find("routers", "router", router)["id"]
    return {_FILTERS.get(name, name): value for name, value in given.items()}


def _table(rows: Iterable[api.Resource], more: dict[str, str]) -> api.Table:
    titles = _TITLES | {"applied": "Applied"} | more
    return _tables.of(
        titles, (row | {"applied": _progress.applied(row)} for row in rows)
    )
