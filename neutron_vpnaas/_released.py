"""Thin adapters that give today's code the shapes of earlier releases.

Only `_moved` leads here. Nothing in the package may use them.
"""

from collections.abc import Callable
from collections.abc import Iterable
import dataclasses
import functools
from typing import Any

from neutron_vpnaas import model
from neutron_vpnaas import wire
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.loop import fetcher
from neutron_vpnaas.agent.ovn import heartbeat
from neutron_vpnaas.agent.status import reporter
from neutron_vpnaas.agent.status import tracker
from neutron_vpnaas.server.desired import notifier


@dataclasses.dataclass(frozen=True)
class IkePolicy:
    version: int
    aggressive: bool
    proposal: model.Proposal
    lifetime: int

    proposals = property(lambda self: (self.proposal,))
    summary = vars(model.Ike)["summary"]


@dataclasses.dataclass(frozen=True)
class IpsecPolicy:
    protocol: str
    mode: str
    proposal: model.Proposal
    lifetime: int

    proposals = property(lambda self: (self.proposal,))
    algorithms = property(lambda self: first_algorithms(self))
    algorithms_in = model.Ipsec.algorithms_in
    summary = vars(model.Ipsec)["summary"]


@dataclasses.dataclass(frozen=True)
class End:
    address: model.Address
    identity: model.Identity
    cidrs: tuple[model.Network, ...]


@dataclasses.dataclass(frozen=True)
class Connection:
    """It also has every attribute of a SiteConnection, and passes for one."""

    id: str
    enabled: bool
    local: End
    peer: End
    psk: str = dataclasses.field(repr=False)
    initiates: bool
    dpd: model.DeadPeerDetection
    ike: IkePolicy
    ipsec: IpsecPolicy
    strict: bool
    mtu: int
    payload: wire.Payload = dataclasses.field(repr=False, compare=False)

    auth = property(lambda self: model.PreSharedKey(self.psk))
    template_fields = property(lambda self: self.payload)
    traffic = property(
        lambda self: model.Subnets(self.local.cidrs, self.peer.cidrs)
    )
    tunnel = vars(model.SiteConnection)["tunnel"]
    selectors = vars(model.SiteConnection)["selectors"]
    pairs = vars(model.SiteConnection)["pairs"]
    may_share_ike_sa = model.SiteConnection.may_share_ike_sa

    @property
    def tunnels(self) -> tuple[model.Tunnel, ...]:
        ends = (self.local, self.peer)
        endpoints = (model.Endpoint(e.address, e.identity) for e in ends)
        return (model.Tunnel(*endpoints),)

    @property
    def ike_settings(self) -> tuple[object, ...]:
        ends = (self.local, self.peer)
        return (*((end.address, end.identity) for end in ends), self.ike)


def first_proposal(policy: model.Ike | model.Ipsec) -> model.Proposal:
    return policy.proposals[0]


def first_algorithms(policy: model.Ipsec) -> tuple[str, ...]:
    return policy.algorithms_in(first_proposal(policy))


def connection_local(connection: model.SiteConnection) -> End:
    end = connection.tunnel.local
    return End(end.address, end.identity, connection.traffic.local)


def connection_peer(connection: model.SiteConnection) -> End:
    end = connection.tunnel.peer
    return End(end.address, end.identity, connection.traffic.peer)


def connection_psk(connection: model.SiteConnection) -> str:
    return connection.auth.secret


def connection_payload(connection: model.SiteConnection) -> wire.Payload:
    service = connection.template_fields
    rows = [
        {**row, "psk": connection.auth.secret}
        for row in service.get("ipsec_site_connections", ())
    ]
    return {**service, "ipsec_site_connections": rows}


def read_routers(
    services: Iterable[wire.Payload], withheld: Iterable[wire.Payload] = ()
) -> dict[str, model.Router]:
    return {
        router_id: dataclasses.replace(
            router, services=tuple(map(_service, router.services))
        )
        for router_id, router in wire.read_desired(services, withheld).items()
    }


def _service(service: model.Service) -> model.Service:
    connections: Any = tuple(map(_connection, service.connections))
    return dataclasses.replace(service, connections=connections)


def _connection(new: model.SiteConnection) -> Connection:
    ike, ipsec = new.ike, new.ipsec
    return Connection(
        new.id,
        new.enabled,
        connection_local(new),
        connection_peer(new),
        connection_psk(new),
        new.initiates,
        new.dpd,
        IkePolicy(ike.version, ike.aggressive, ike.proposals[0], ike.lifetime),
        IpsecPolicy(
            ipsec.protocol, ipsec.mode, ipsec.proposals[0], ipsec.lifetime
        ),
        new.strict,
        new.mtu,
        connection_payload(new),
    )


def notify_after(
    context: Any, change: Any, driver: Any, router_id: str
) -> None:
    change.after_commit.append(
        functools.partial(notifier.router_changed, context, driver, router_id)
    )


class Fetcher(fetcher.Fetcher):
    def __init__(
        self,
        server: protocols.Server,
        book: tracker.StatusTracker,
        listeners: fetcher.Listeners,
        resync_interval: float,
    ) -> None:
        super().__init__(server, book, listeners, resync_interval)


class Reporter(reporter.Reporter):
    def __init__(
        self, server: protocols.Server, book: tracker.StatusTracker
    ) -> None:
        super().__init__(server, book)


class Heartbeat(heartbeat.ChassisHeartbeat):
    def __init__(
        self,
        southbound: Any,
        chassis: str,
        on_registered: Callable[[], None],
        handicap: Callable[[], str | None],
    ) -> None:
        super().__init__(southbound, chassis, on_registered, handicap)
