"""The BGP settings, sessions and routes of a route-based connection."""

import argparse
from typing import Any

from osc_lib import exceptions
from osc_lib.command import command

from neutron_vpnaas_client import _options
from neutron_vpnaas_client import _tables
from neutron_vpnaas_client import _tunnels
from neutron_vpnaas_client import api
from neutron_vpnaas_client import connections

_ROUTE_TITLES = {
    "direction": "Direction",
    "cidr": "CIDR",
    "tunnel": "Tunnel",
    "next_hop": "Next Hop",
    "as_path": "AS Path",
    "med": "MED",
    "in_use": "In Use",
}
_SESSION_TITLES = {
    "tunnel": "Tunnel",
    "peer_address": "Peer Address",
    "peer_inside_address": "Neighbor",
    "state": "State",
    "prefixes_received": "Prefixes Received",
    "last_error": "Last Error",
}


class Show(connections.OnConnection):
    """Show the BGP settings of an IPsec site connection"""

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> connections.Shown:
        cloud = api.Api(self.app, _tunnels.EXTENSION)
        row = cloud.connection(parsed_args.connection, fields=())
        if not row["bgp"]:
            raise exceptions.CommandError(
                f"The connection's route_mode is {row['route_mode']}, and "
                "only a new connection can be given bgp."
            )
        if changes := _options.given(parsed_args, _options.BGP_FIELDS):
            fields = {"bgp": row["bgp"] | changes}
            row = cloud.update(api.CONNECTIONS, row["id"], fields)
        return list(row["bgp"]), list(row["bgp"].values())


class Set(Show):
    """Change the BGP settings of an IPsec site connection"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        _options.add_bgp(parser)
        return parser


class _FromAgent(command.Lister):
    titles: dict[str, str]

    def get_parser(self, prog_name: str) -> Any:
        return _options.add_connection(super().get_parser(prog_name))

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        cloud = api.Api(self.app, _tunnels.EXTENSION)
        id_ = cloud.connection(parsed_args.connection)["id"]
        routes = cloud.call("GET", f"{api.CONNECTIONS}/{id_}/routes")["routes"]
        return _tables.of(self.titles, self._rows(routes))

    def _rows(self, routes: api.Resource) -> list[api.Resource]:
        raise NotImplementedError


class ListRoutes(_FromAgent):
    """List the routes that a connection has learned and announced"""

    titles = _ROUTE_TITLES

    def _rows(self, routes: api.Resource) -> list[api.Resource]:
        return [
            {"direction": direction, **route}
            for direction in ("learned", "announced")
            for route in routes[direction]
        ]


class ListSessions(_FromAgent):
    """List the BGP sessions of a connection, one for each tunnel"""

    titles = _SESSION_TITLES

    def _rows(self, routes: api.Resource) -> list[api.Resource]:
        return list(routes["sessions"])
