"""What the demo shows, step by step."""

from collections.abc import Callable
import functools
import secrets
import time

from tools.lab import cli
from tools.lab import cloud
from tools.lab import errors
from tools.lab import sites
from tools.lab import venvs
from tools.lab import waiting

_CIDRS = {"east": "10.1.0.0/24", "west": "10.2.0.0/24"}
DIRECTIONS = (("east", "west"), ("west", "east"))
_PINGS = 5
_NETWORKS = {"ovn": "with OVN", "l3": "with OVS and L3 agents"}


# It is given the cloud, the client, and the sites east and west.
Steps = Callable[[cloud.Cloud, cli.Session, sites.Site, sites.Site], None]


def run(on: cloud.Cloud, client: venvs.Venv, steps: Steps) -> None:
    network = _NETWORKS[on.spec.profile]
    heading(f"Booting MariaDB, RabbitMQ, Neutron and two chassis {network}")
    started = time.monotonic()
    on.boot()
    print(f"Up after {time.monotonic() - started:.0f} s")
    with cli.Session(on.controller, client) as session:
        steps(on, session, *_build_sites(on))


def policy_based(
    on: cloud.Cloud, session: cli.Session, east: sites.Site, west: sites.Site
) -> None:
    key = _join(on, session)
    send_traffic(on, east, west)
    if on.api.request("GET", "extensions/vpn-diagnostics").status == 200:
        _break_and_mend(on, session, key)
        east.vms[0].wait_for_reply(west.vms[0].address)
        print("The VMs reach each other again.")


def show(session: cli.Session, command: str) -> str:
    print(f"$ openstack {command}", flush=True)
    return session.run(command).stdout


def _build_sites(on: cloud.Cloud) -> tuple[sites.Site, sites.Site]:
    heading("Building two sites, each a router, a subnet and a VM")
    east, west = waiting.together(
        *(
            functools.partial(sites.build, on, name, [_CIDRS[name]], chassis)
            for name, chassis in zip(_CIDRS, on.chassis, strict=True)
        )
    )
    for name, site in zip(_CIDRS, (east, west), strict=True):
        print(f"{name}: VM {site.vms[0].address} on {site.vms[0].node.name}")
    if east.vms[0].ping(west.vms[0].address):
        raise errors.LabError("The VMs reach each other without a VPN")
    print("They cannot reach each other yet.")
    return east, west


def add_services(on: cloud.Cloud, session: cli.Session) -> dict[str, str]:
    """Give each site's public address."""
    for name in _CIDRS:
        show(session, f"vpn service create {name} --router {name}")
    return {
        service["name"]: service["external_v4_ip"]
        for service in on.api.list("vpn/vpnservices")
    }


def _join(on: cloud.Cloud, session: cli.Session) -> str:
    """Return the key."""
    openstack = functools.partial(show, session)
    heading("Joining them")
    strength = "--auth-algorithm sha256 --pfs group14"
    openstack(f"vpn ike policy create ike --ike-version v2 {strength}")
    openstack(f"vpn ipsec policy create esp {strength}")
    addresses = add_services(on, session)
    for name, cidr in _CIDRS.items():
        group = "vpn endpoint group create"
        openstack(f"{group} {name}-subnets --type subnet --value {name}-1")
        openstack(f"{group} {name}-cidrs --type cidr --value {cidr}")
    key = secrets.token_hex(12)
    for here, there in DIRECTIONS:
        openstack(
            f"vpn ipsec site connection create {here}-to-{there} \\\n"
            f"    --vpnservice {here} --ikepolicy ike --ipsecpolicy esp \\\n"
            f"    --peer-address {addresses[there]}"
            f" --peer-id {addresses[there]} --psk {key} \\\n"
            f"    --local-endpoint-group {here}-subnets"
            f" --peer-endpoint-group {there}-cidrs"
        )
    seconds = _time_until_active(on)
    print(openstack("vpn ipsec site connection list"), end="")
    print(f"Both were ACTIVE {seconds:.1f} s after the second create's reply.")
    return key


def _break_and_mend(on: cloud.Cloud, session: cli.Session, key: str) -> None:
    def openstack(command: str) -> str:
        return show(session, f"vpn ipsec site connection {command}")

    heading("Breaking the key at one end")
    openstack("rotate key east-to-west --generate")
    openstack("wait east-to-west west-to-east --status DOWN")
    status = "status -c Name -c Status -c Reason -c Detail --max-width 100"
    print(table := openstack(status), end="")
    if "AUTHENTICATION" not in table:
        raise errors.LabError("The reason does not name the key")
    heading("Mending it")
    on.controller.write("/tmp/key.txt", f"{key}\n")
    openstack("rotate key east-to-west --file /tmp/key.txt")
    both = "east-to-west west-to-east"
    print(openstack(f"wait {both} -c Name -c Status"), end="")


def _time_until_active(on: cloud.Cloud) -> float:
    def both_active() -> bool:
        connections = on.api.list("vpn/ipsec-site-connections")
        return [each["status"] for each in connections] == ["ACTIVE"] * 2

    started = time.monotonic()
    waiting.wait_until(both_active, "both connections to be ACTIVE", 150)
    return time.monotonic() - started


def send_traffic(on: cloud.Cloud, east: sites.Site, west: sites.Site) -> None:
    source, target = east.vms[0], west.vms[0].address
    heading(f"Pinging {target} from {source.address}")
    source.wait_for_reply(target)
    ping = ("ping", f"-c{_PINGS}", "-i0.2", target)
    print(source.node.run(*ping, netns=source.netns).stdout, end="")

    heading("The security associations that carried it")
    for site in (east, west):
        name = site.router["name"]
        # When both ends initiate at once, a second SA may stand idle.
        children = [
            sa
            for sa in on.child_sas(site.router["id"])
            if sa.packets_in or sa.packets_out
        ]
        for sa in children:
            print(
                f"{name}: {' '.join(sa.local_ts)} <-> {' '.join(sa.remote_ts)}"
                f"  out {sa.packets_out} packets, {sa.bytes_out} bytes;"
                f" in {sa.packets_in} packets, {sa.bytes_in} bytes"
            )
        if sum(sa.packets_out for sa in children) < _PINGS:
            raise errors.LabError(f"The pings bypassed the tunnel at {name}")


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)
