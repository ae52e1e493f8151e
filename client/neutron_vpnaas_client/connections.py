"""The commands that act on one connection."""

import argparse
from collections.abc import Callable
from collections.abc import Sequence
from typing import Any

from cliff import columns
from osc_lib.command import command

from neutron_vpnaas_client import _options
from neutron_vpnaas_client import api

Shown = tuple[Sequence[str], Sequence[Any]]

_LINE_FORMATS: dict[str, Callable[[api.Resource], str]] = {
    "subnet_pairs": "{0[local_cidr]} <-> {0[peer_cidr]}: {0[state]}".format,
    "not_carried": "{0[local_cidr]} <-> {0[peer_cidr]}".format,
    "events": "{0[time]} {0[text]}".format,
    "ipsec_sas": lambda sa: (
        f"{', '.join(sa['local_cidrs'])} <-> {', '.join(sa['peer_cidrs'])}: "
        f"{sa['algorithms']}, {sa['packets_in']} packets in, "
        f"{sa['packets_out']} out"
    ),
    "tunnels": lambda tunnel: (
        f"{tunnel['peer_address'] or 'No IKE SA'}: "
        f"{tunnel['ike_algorithms'] or 'down'}, "
        f"{tunnel['packets_in']} packets in, {tunnel['packets_out']} out"
    ),
}


class _Lines(columns.FormattableColumn[list[api.Resource]]):
    """A line for each entry in a table; in JSON, the entries as they are."""

    def __init__(self, name: str, entries: list[api.Resource]) -> None:
        super().__init__(entries)
        self._format = _LINE_FORMATS[name]

    def human_readable(self) -> str:
        return "\n".join(map(self._format, self._value))


class OnConnection(command.ShowOne):
    def get_parser(self, prog_name: str) -> Any:
        return _options.add_connection(super().get_parser(prog_name))

    def act(
        self, parsed_args: argparse.Namespace, method: str, action: str
    ) -> api.Resource:
        cloud = api.Api(self.app, api.DIAGNOSTICS)
        id_ = cloud.connection(parsed_args.connection)["id"]
        path = f"{api.CONNECTIONS}/{id_}/{action}"
        return dict(cloud.call(method, path)[action])


class Diagnose(OnConnection):
    """Show the SAs, counters and recent events of an IPsec site connection"""

    def take_action(self, parsed_args: argparse.Namespace) -> Shown:
        found = self.act(parsed_args, "GET", "diagnostics")
        return list(found), [
            _Lines(name, value) if name in _LINE_FORMATS else value
            for name, value in found.items()
        ]


class Reset(OnConnection):
    """Renegotiate an IPsec site connection"""

    def take_action(self, parsed_args: argparse.Namespace) -> Shown:
        return ["id"], [self.act(parsed_args, "PUT", "reset")["id"]]


class PeerConfig(OnConnection):
    """Show the far end's configuration, key included

    To save one file: -f value -c swanctl > FILE. A connection with BGP also
    has the column bird.
    """

    def take_action(self, parsed_args: argparse.Namespace) -> Shown:
        files = self.act(parsed_args, "GET", "peer_config")
        return list(files), list(files.values())
