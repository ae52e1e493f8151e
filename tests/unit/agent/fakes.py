"""Fakes of the agent's protocols, and builders of model values."""

import dataclasses
import ipaddress

import hypothesis

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols

PROPOSAL = model.Proposal("aes-256", "sha256", "group14")

seeded = hypothesis.settings(derandomize=True, deadline=None, database=None)


class Clock:
    def __init__(self):
        self.now = 100.0

    def __call__(self):
        return self.now


def end(address, *cidrs, identity=None):
    """Return one side of a connection: its gateway, and its subnets."""
    endpoint = model.Endpoint(
        ipaddress.ip_address(address),
        identity or model.Identity("address", address),
    )
    return endpoint, tuple(map(ipaddress.ip_network, cidrs))


def connection(
    id="c1", local=None, peer=None, psk="secret", rank=None, **changes
):
    gateways, subnets = zip(
        local or end("192.0.2.1", "10.1.0.0/24"),
        peer or end("192.0.2.2", "10.2.0.0/24"),
        strict=True,
    )
    plain = model.SiteConnection(
        id=id,
        enabled=True,
        auth=model.PreSharedKey(psk, rank),
        traffic=model.Subnets(*subnets),
        tunnels=(model.Tunnel(*gateways),),
        initiates=True,
        dpd=model.DeadPeerDetection("hold", 30, 120),
        ike=model.Ike(2, False, (PROPOSAL,), 3600),
        ipsec=model.Ipsec("esp", "tunnel", (PROPOSAL,), 3600),
        strict=True,
        mtu=1500,
    )
    return dataclasses.replace(plain, **changes)


def at_site(number, id, identity, **changes):
    """Return a connection with a gateway, a subnet and a key of its own."""
    peer = end(
        f"192.0.2.{10 + number}", f"10.9.{number}.0/24", identity=identity
    )
    return connection(id, peer=peer, psk=id, **changes)


def routed(
    id="c1",
    local=("10.1.0.0/24",),
    peer=("10.2.0.0/24",),
    tunnels=2,
    slot=0,
    bgp=None,
):
    """Return a route-based connection, whose tunnels are ID-1 and ID-2."""
    parts = [
        model.RoutedTunnel(
            connection(
                f"{id}-{number}",
                end("192.0.2.1", "0.0.0.0/0"),
                end(f"192.0.2.{10 * number + slot}", "0.0.0.0/0"),
                interface_id=10 * number + slot,
            ),
            tuple(
                ipaddress.ip_address(f"169.254.{10 * number + slot}.{last}")
                for last in (2, 1)
            ),
        )
        for number in range(1, tunnels + 1)
    ]
    return connection(
        id,
        end("192.0.2.1", *local),
        end("192.0.2.2", *peer),
        tunnels=tuple(each.connection.tunnel for each in parts),
        routing=model.Routing(tuple(parts), bgp),
    )


def router(id, *connections):
    service = model.Service(f"service-of-{id}", ("192.0.2.1",), connections)
    return model.Router(id, (service,))


class Server:
    """It stores statuses by the real server's rules."""

    def __init__(self, *routers):
        self.routers = {each.id: each for each in routers}
        self.statuses = {}
        self.reasons = {}
        self.away = False
        self.scopes = []
        self.without_gateway = set()
        self.transit_fetches = 0
        self.step_downs = []
        self.during_fetch = lambda: None

    def fetch(self, router_ids):
        if self.away:
            raise protocols.Failure("no answer")
        scope = None if router_ids is None else frozenset(router_ids)
        self.scopes.append(scope)
        routers = {
            id: each
            for id, each in self.routers.items()
            if scope is None or id in scope
        }
        reply = protocols.Snapshot(routers, dict(self.statuses), scope)
        self.during_fetch()
        return reply

    def fetch_transit(self, router_id):
        if router_id in self.without_gateway:
            raise protocols.RouterFailure("no gateway")
        self.transit_fetches += 1
        return f"wiring {self.transit_fetches}"

    def stepped_down(self, router_id, sa_ages):
        if self.away:
            raise protocols.Failure("no answer")
        self.step_downs.append((router_id, sa_ages))

    def report(self, reports):
        for report in reports:
            pending = self.statuses.get(report.id) == "PENDING_CREATE"
            if report.ends_pending or not pending:
                self.statuses[report.id] = report.status
            self.statuses.update(report.connections)
            self.reasons.update(report.reasons)


class Namespace:
    """It is its own only step."""

    def __init__(self):
        self.built = set()
        self.broken = False
        self.current_role = protocols.Role.ACTIVE
        self.steps = (self,)

    def start(self, wake):
        self.wake = wake

    def existing(self):
        return set(self.built)

    def role(self, router_id):
        if self.current_role is None:
            raise protocols.Failure("privsep does not start")
        return self.current_role

    def name(self, router_id):
        return f"qvpn-{router_id}"

    def is_needed(self, router_id):
        return True

    def ensure(self, this):
        if self.broken:
            raise protocols.Failure("the switch is away")
        self.built.add(this.router.id)
        this.reachable = True

    def follow(self, this):
        pass

    def remove(self, router_id):
        if self.broken:
            raise protocols.Failure("the switch is away")
        self.built.discard(router_id)


class Daemon:
    def __init__(self):
        self.running = {}
        self.answering_peers = set()
        self.resets = []
        self.renewals = []
        # The seconds since each IKE SA was established.
        self.sa_age = 100

    def start(self, wake):
        self.wake = wake

    def existing(self):
        return set(self.running)

    def apply(self, router_id, placement, connections):
        self.running[router_id] = {each.id for each in connections}
        return protocols.Outcome(self.observe(router_id))

    def keep_only(self, router_id, connections, force):
        if router_id in self.running:
            self.running[router_id] &= {each.id for each in connections}

    def observe(self, router_id):
        loaded = self.running.get(router_id, set())
        return frozenset(loaded & self.answering_peers)

    def inspect(self, router_id, connection):
        if connection.id not in self.observe(router_id):
            return model.Inspection()
        return model.Inspection(model.IkeFacts("", False, self.sa_age, None))

    def renew(self, router_id, connection_id):
        self.renewals.append(connection_id)

    def reset(self, router_id, connection_id):
        self.resets.append(connection_id)

    def stop(self, router_id):
        self.running.pop(router_id, None)
