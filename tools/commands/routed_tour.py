"""What `tools/demo --routed` shows: two sites that learn by BGP."""

import functools
import secrets

from tools.commands import tour
from tools.lab import cli
from tools.lab import cloud
from tools.lab import errors
from tools.lab import sites

_ON = "vpn ipsec site connection"
_KEY_FILE = "/tmp/key.txt"
_ASNS = {"east": 65001, "west": 65002}
_INSIDE = {"east": "169.254.10.1", "west": "169.254.10.2"}
# BGP may teach any prefix within these.
_RANGES = {"east": "10.1.0.0/16", "west": "10.2.0.0/16"}
_NEW_CIDR = "10.2.1.0/24"


def run(
    on: cloud.Cloud, session: cli.Session, east: sites.Site, west: sites.Site
) -> None:
    openstack = functools.partial(tour.show, session)
    tour.heading("Joining them with a route-based tunnel and BGP")
    addresses = tour.add_services(on, session)
    on.controller.write(_KEY_FILE, secrets.token_hex(16))
    for here, there in tour.DIRECTIONS:
        openstack(
            f"vpn connect {here}-to-{there} --router {here}"
            f" --peer-cidr {_RANGES[there]} --key-file {_KEY_FILE} \\\n"
            f"    --local-asn {_ASNS[here]} --peer-asn {_ASNS[there]} \\\n"
            f"    --tunnel peer={addresses[there]},"
            f"local-inside-address={_INSIDE[here]},"
            f"peer-inside-address={_INSIDE[there]}"
        )
    both = "east-to-west west-to-east"
    print(openstack(f"{_ON} wait {both} -c Name -c Status"), end="")
    print(openstack(f"{_ON} bgp session list east-to-west"), end="")
    _show_routes(session, "east-to-west", west.cidrs[0])
    _show_routes(session, "west-to-east", east.cidrs[0])
    tour.send_traffic(on, east, west)

    tour.heading(f"Adding {_NEW_CIDR} to west, with no change at east")
    subnet = west.add_subnet(_NEW_CIDR)
    vm = west.add_vm(subnet, on.chassis[1])
    (ours,) = on.api.list("vpn/ipsec-site-connections", name="west-to-east")
    group = on.api.show("vpn/endpoint-groups", ours["local_ep_group_id"])
    openstack(
        f"vpn endpoint group add endpoint {group['name']} {subnet['name']}"
    )
    east.vms[0].wait_for_reply(vm.address)
    _show_routes(session, "east-to-west", _NEW_CIDR)
    print(f"East's VM reaches the new VM, {vm.address}.")


def _show_routes(session: cli.Session, connection: str, wanted: str) -> None:
    print(
        table := tour.show(session, f"{_ON} route list {connection}"), end=""
    )
    if wanted not in table:
        raise errors.LabError(f"{connection} has not learned {wanted}")
