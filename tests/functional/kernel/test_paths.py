"""The packet-path test on an L3 agent's router, with ESP in the kernel."""

import ipaddress
import os
import pathlib
import signal
import subprocess

from tests.functional import selection
from tests.functional.kernel import farends
from tests.functional.kernel import guest
from tests.functional.kernel import network
from tests.functional.kernel import test_router
from tests.functional.kernel import tunnels
from tests.functional.paths import model
from tests.functional.paths import proof
from tests.functional.paths import route_based
from tests.functional.paths import routers
from tools.lab import nodes
from tools.lab import routed
from tools.lab import waiting

_LONG_ROUNDS = 12
_NO_FORWARDING = (
    "sysctl -qw net.ipv4.ip_forward=0 net.ipv6.conf.all.forwarding=0"
)
_HOST = """
netns add {name}
link add to-{name} up master {bridge} type veth peer name eth0 netns {name}
"""


def _address(cidr, index):
    return str(ipaddress.ip_network(cidr)[index])


def _add_host(name, bridge, interfaces, gateways, more=()):
    network.ip(_HOST.format(name=name, bridge=bridge))
    lines = ["link set lo up", "link set eth0 up"]
    lines += [
        f"address add {a} dev eth0{' nodad' * (':' in a)}" for a in interfaces
    ]
    lines += [f"address add {address} dev lo" for address in more]
    lines += [f"route add default via {gateway}" for gateway in gateways]
    network.ip("\n".join(lines), name)
    # A new namespace may inherit forwarding, and would then pass probes on.
    network.shell(_NO_FORWARDING, name)


class _Paths(proof.Proof):
    is_ovn = False

    def test_briefly(self):
        self.prove(random_rounds=0)

    @selection.long("It takes many random rounds.")
    def test_at_length(self):
        self.prove(_LONG_ROUNDS)

    def setUp(self):
        super().setUp()
        # The bed's own far end is the gateway of the external network.
        network.ip(
            "address add 172.24.4.1/24 dev eth0\n"
            "address add 2001:db8:e::1/64 dev eth0 nodad",
            farends.NAMESPACE,
        )
        self.namespaces = {model.PLAIN: farends.NAMESPACE}
        for number in range(routers.PEERS):
            self.add_peer(number)

    def first_router(self):
        self.vms, self.interfaces = {}, []
        for number, cidr in enumerate(routers.SUBNETS):
            bridge, gateway = f"to-net{number}", _address(cidr, 1)
            self.vms[cidr] = _address(cidr, 5)
            network.ip(f"link add {bridge} up type bridge")
            interface = f"{self.vms[cidr]}/{cidr.partition('/')[2]}"
            _add_host(f"vm{number}", bridge, [interface], [gateway])
            self.interfaces.append(
                test_router.port(
                    number + 2, bridge, "private", (gateway, cidr, gateway)
                )
            )
        return self.neutron_router(routers.EMPTY)

    def add_peer(self, number):
        name, address = f"peer{number}", f"172.24.4.{100 + number}"
        _add_host(
            name,
            "outside",
            [f"{address}/24", f"2001:db8:e::{100 + number}/64"],
            tunnels.NEXT_HOP.values(),
            routers.BEHIND_PEERS,
        )
        self.start_peer(number, name, address)
        self.namespaces[model.at_peer(number)] = name
        for behind in routers.BEHIND_PEERS:
            network.echo(name, behind)

    def start_peer(self, number, namespace, address):
        far = farends.StrongSwan(namespace)
        self.addCleanup(far.stop)
        far.load([{"swanctl": proof.FAR_END.replace("ADDRESS", address)}])

    def vm_namespace(self, cidr):
        return f"vm{routers.SUBNETS.index(cidr)}"

    def start_probe(self, place, mode, *arguments):
        """No probe is routed to a peer, so it hears only decrypted ones."""
        namespace = self.namespaces.get(place) or self.vm_namespace(
            place.removeprefix(model.in_subnet(""))
        )
        log = pathlib.Path(self.folder, f"{namespace}-{mode}.log")
        argv = ["ip", "netns", "exec", namespace, *proof.PROBES, mode]
        with log.open("w") as output:
            program = self.enterContext(
                subprocess.Popen(
                    [*argv, *(arguments or ["eth0"])], stdout=output
                )
            )
        self.addCleanup(program.kill)
        waiting.wait_until(log.read_text, "the probes to start")
        return log.read_text

    def ping(self, subnet, target):
        ends = self.vm_namespace(subnet), self.vms[subnet], target
        return self.open_flow(*ends).answered() == self.vms[subnet]

    def kill_daemon(self):
        listing = network.ip(f"netns pids {test_router.NAMESPACE}")
        for pid in listing.split():
            name = pathlib.Path(f"/proc/{pid}/comm").read_text()
            if name.startswith(("charon", "pluto")):
                os.kill(int(pid), signal.SIGKILL)

    def change(self, before, after):
        rows, withheld = [], []
        for number, connection in enumerate(after.connections):
            if connection:
                is_sent = connection.state != model.UNREADABLE
                (rows if is_sent else withheld).append(
                    self.row(number, connection)
                )
        services = [tunnels.service(test_router.ROUTER, *rows)] if rows else []
        self.tell(services=services, withheld=withheld)
        self.tell(router=self.neutron_router(after))

    def row(self, number, connection):
        return tunnels.connection(
            number,
            router_id=test_router.ROUTER,
            local_cidrs=list(connection.local),
            peer_cidrs=list(connection.peer),
            psk="wrong" if connection.state == model.WRONG_KEY else proof.KEY,
            admin_state_up=connection.state != model.DISABLED,
        )

    def neutron_router(self, router):
        floating_ips = [
            test_router.FLOATING_IP
            | {
                "id": cidr,
                "floating_ip_address": f"172.24.4.{30 + number}",
                "fixed_ip_address": self.vms[cidr],
            }
            for number, cidr in enumerate(routers.SUBNETS)
            if cidr in router.floating_ips
        ]
        routes = [
            {
                "destination": cidr,
                "nexthop": self.vms[routers.C]
                if via == routers.APPLIANCE
                else tunnels.NEXT_HOP[ipaddress.ip_network(cidr).version],
            }
            for cidr, via in sorted(router.routes)
        ]
        built = test_router.router(floating_ips, routes, ipv6_gateway=True)
        # In one address scope, IPv6 may reach the outside without NAT.
        for port in (built["gw_port"], *self.interfaces):
            port["address_scopes"]["6"] = "public"
        return built | {"_interfaces": self.interfaces}


@selection.ci("It boots user-mode Linux.")
@guest.in_guest
class StrongSwanTest(_Paths, test_router.RouterTestCase):
    release = 13
    driver = "strongswan_ipsec.StrongSwanDriver"


@selection.long("CI runs the same test with strongSwan.")
@guest.in_guest
class LibreswanTest(_Paths, test_router.RouterTestCase):
    release = 13
    driver = "libreswan_ipsec.LibreSwanDriver"


@selection.ci("It boots user-mode Linux.")
@guest.in_guest
class RouteBasedTest(_Paths, test_router.RouterTestCase):
    release = 12
    driver = "strongswan_ipsec.StrongSwanDriver"
    sequence = staticmethod(route_based.together)

    def setUp(self):
        self.gateways = {}
        super().setUp()

    def start_peer(self, number, namespace, address):
        if number == route_based.POLICY_BASED:
            super().start_peer(number, namespace, address)
            return
        plan = route_based.plan(number, address, tunnels.GATEWAY[4])
        far = routed.Gateway(nodes.Local(), plan, namespace, kernel_esp=True)
        self.addCleanup(far.stop)
        self.gateways[number] = far.load()

    def start_probe(self, place, mode, *arguments):
        for number, far in self.gateways.items():
            if place == model.at_peer(number):
                arguments = far.devices
        return super().start_probe(place, mode, *arguments)

    def row(self, number, connection):
        row = super().row(number, connection)
        if number in self.gateways:
            plan = self.gateways[number].plan.but_tunnel(1, key=row["psk"])
            row |= plan.cloud_fields()
        return row
