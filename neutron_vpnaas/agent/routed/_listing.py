"""The agent's answer to a request for a connection's routes."""

from collections.abc import Callable
import ipaddress
from typing import Any

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.routed import _bird_conf
from neutron_vpnaas.agent.routed import _bird_replies

Listing = dict[str, list[dict[str, Any]]]


def empty() -> Listing:
    return {"sessions": [], "learned": [], "announced": []}


def of(
    connection: model.SiteConnection,
    routing: model.Routing,
    ask: Callable[[str], list[str]],
) -> Listing:
    """`ask` gives BIRD's reply to a command."""

    def routes(words: str) -> list[_bird_replies.Route]:
        table = f"table {_bird_conf.table_name(connection)}"
        return _bird_replies.routes(ask(f"show route {table} {words}"))

    sessions = _bird_replies.sessions(ask("show protocols all"))
    in_kernel = {
        (route.cidr, hop)
        for route in routes(f"export {_bird_conf.kernel_name(connection)}")
        for hop in route.next_hops
    }
    learned, listing = routes("all"), empty()
    for number, tunnel in enumerate(routing.tunnels, 1):
        name = _bird_conf.session_name(tunnel)
        if not (tunnel.inside and (session := sessions.get(name))):
            raise protocols.Failure("BIRD does not have its sessions yet")
        listing["sessions"].append(
            {
                "tunnel": number,
                "peer_address": str(tunnel.connection.tunnel.peer.address),
                "peer_inside_address": str(tunnel.inside[1]),
                "state": session.state,
                "last_error": session.last_error,
                "prefixes_received": session.routes,
            }
        )
        listing["learned"] += [
            {
                "cidr": route.cidr,
                "tunnel": number,
                "next_hop": hop[0],
                "as_path": route.as_path,
                "med": route.med,
                "in_use": (route.cidr, hop) in in_kernel,
            }
            for route in learned
            if route.protocol == name
            for hop in route.next_hops
        ]
        if session.is_established:
            listing["announced"] += [
                {"cidr": route.cidr, "tunnel": number}
                for route in routes(f"export {name}")
            ]
    for rows in (listing["learned"], listing["announced"]):
        rows.sort(key=lambda row: ipaddress.ip_network(row["cidr"]))
    return listing
