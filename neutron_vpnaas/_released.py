"""Thin adapters that give today's code the shapes of earlier releases.

Only `_moved` leads here. Nothing in the package may use them.
"""

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import functools
import math
import pathlib
import time
from typing import Any

from oslo_config import cfg

from neutron_vpnaas import model
from neutron_vpnaas import wire
from neutron_vpnaas.agent import _site
from neutron_vpnaas.agent import _steps
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _manager
from neutron_vpnaas.agent.daemons.files import _control as files
from neutron_vpnaas.agent.daemons.files import conf_daemon
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import _vici_backend
from neutron_vpnaas.agent.daemons.strongswan.vici import initiator
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_dpd
from neutron_vpnaas.agent.l3 import _routers
from neutron_vpnaas.agent.l3 import namespace as l3_namespace
from neutron_vpnaas.agent.loop import fetcher
from neutron_vpnaas.agent.loop import reconciler
from neutron_vpnaas.agent.ovn import heartbeat
from neutron_vpnaas.agent.ovn import namespace as ovn_namespace
from neutron_vpnaas.agent.ovn import switch
from neutron_vpnaas.agent.status import reporter
from neutron_vpnaas.agent.status import tracker
from neutron_vpnaas.ike import keys
from neutron_vpnaas.ike import strongswan as dialect
from neutron_vpnaas.server.desired import notifier


@dataclasses.dataclass(frozen=True)
class IkePolicy:
    version: int
    aggressive: bool
    proposal: model.Proposal
    lifetime: int

    additional_key_exchange = None
    proposals = property(lambda self: (self.proposal,))
    summary = vars(model.Ike)["summary"]


@dataclasses.dataclass(frozen=True)
class IpsecPolicy:
    protocol: str
    mode: str
    proposal: model.Proposal
    lifetime: int

    additional_key_exchange = None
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
    routing, interface_id, ppk, secrets_lost = None, 0, None, False
    shared_key = vars(model.SiteConnection)["shared_key"]
    certificate = vars(model.SiteConnection)["certificate"]
    credentials = vars(model.SiteConnection)["credentials"]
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
    return connection.shared_key.secret


def connection_payload(connection: model.SiteConnection) -> wire.Payload:
    service = connection.template_fields
    rows = [
        {**row, "psk": connection.shared_key.secret}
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


# The daemon manager, as the two managers that it replaced.


class StrongSwan(_manager.Manager):
    def __init__(self, conf: cfg.ConfigOpts) -> None:
        super().__init__(conf, _vici_backend.Backend(conf))


class ConfDaemon(_manager.Manager):
    def __init__(
        self, conf: cfg.ConfigOpts, backend: conf_daemon.Backend
    ) -> None:
        super().__init__(conf, files.Backend(backend))


class Plan(strongswan_config.Plan):
    def __init__(
        self,
        tunnels: tuple[strongswan_config.Rendered, ...],
        refused: Mapping[str, str],
    ) -> None:
        super().__init__(tunnels, refused)


def plan(
    connections: Sequence[model.SiteConnection],
    salt: bytes,
    userspace_esp: bool,
    loaded_children: Collection[str],
) -> Plan:
    rendered, refused = {}, {}
    for each in connections:
        if reason := dialect.refusal(each, userspace_esp):
            refused[each.id] = reason
        else:
            rendered[each.id] = strongswan_config.render(each, salt)
    # Among equals, the earlier in the list wins a clash, as it used to.
    ordered = sorted(
        rendered.values(),
        key=lambda r: not any(c in loaded_children for c in r.children),
    )
    refused |= keys.clashes((r.connection for r in ordered), keys.by_peer)
    wanted = [each for id_, each in rendered.items() if id_ not in refused]
    made = strongswan_config.combine(wanted, loaded_children)
    return Plan(made.rendered, {**refused, **made.refused})


class Dialler(initiator.Initiator):
    def __init__(
        self, tunnel: strongswan_config.Rendered, now: float, jitter: float = 1
    ) -> None:
        super().__init__(tunnel, now, jitter)
        self.tunnel = tunnel


class Probes(strongswan_dpd.Probes):
    def step(
        self,
        tunnels: Sequence[strongswan_config.Rendered],
        sas: Sequence[strongswan_sas.IkeSa],
        now: float,
    ) -> initiator.Step:
        return super().step(tunnels, sas, now)


# The steps of a pass, as the Site that did them all in one call.


class Reconciler(reconciler.Reconciler):
    def __init__(
        self,
        desired: Any,
        site: _site.Site,
        daemon: protocols.Daemon,
        book: tracker.StatusTracker,
        poll_interval: float,
    ) -> None:
        namespace = _site.as_namespace(site)
        super().__init__(desired, namespace, daemon, book, poll_interval)


class _Site:
    """Runs a namespace's steps in one call, on a recheck timer of its own."""

    def __init__(
        self, namespace: _steps.Namespace, clock: Callable[[], float]
    ) -> None:
        self._namespace = namespace
        self._clock = clock
        self._roles: dict[str, protocols.Role] = {}
        self._recheck_at: dict[str, float] = {}

    def start(self, wake: protocols.Wake) -> None:
        self._namespace.start(wake)

    def role(self, router_id: str) -> protocols.Role:
        # This stays if the read fails.
        self._roles[router_id] = protocols.Role.UNKNOWN
        role = self._roles[router_id] = self._namespace.role(router_id)
        return role

    def ensure(self, router: model.Router) -> protocols.Placement:
        namespace, now = self._namespace, self._clock()
        this = _steps.Pass(
            router,
            self._roles.get(router.id) or self.role(router.id),
            namespace.name(router.id),
            now >= self._recheck_at.get(router.id, -math.inf),
        )
        _steps.ensure(namespace, this)
        if this.recheck:
            self._recheck_at[router.id] = now + _steps.RECHECK_AFTER
        if this.namespace is None:
            return protocols.Placement("", reachable=False)
        return protocols.Placement(
            this.namespace,
            this.reachable,
            this.refused,
            lambda: _steps.after_daemon_restart(namespace, this),
            lambda outcome: namespace.follow(
                dataclasses.replace(this, outcome=outcome)
            ),
        )

    def remove(self, router_id: str) -> None:
        self._roles.pop(router_id, None)
        self._recheck_at.pop(router_id, None)
        _steps.remove(self._namespace, router_id)

    def existing(self) -> set[str]:
        return self._namespace.existing()


class RouterSite(_routers.Routers, _Site):
    def __init__(
        self,
        base: pathlib.Path,
        userspace_esp: bool,
        observe: protocols.Observe = lambda router_id: frozenset(),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        _routers.Routers.__init__(self, base, userspace_esp, observe, clock)
        _Site.__init__(self, l3_namespace.RouterNamespace(self), clock)

    def after_processing(self, router: Any) -> bool:
        has_moved = super().after_processing(router)
        self._roles.pop(router.router_id, None)
        return has_moved


class TransitSite(_Site):
    def __init__(
        self,
        ports: switch.Switch,
        userspace_esp: bool,
        observe: protocols.Observe = lambda router_id: frozenset(),
    ) -> None:
        super().__init__(
            ovn_namespace.TransitNamespace(ports, userspace_esp, observe),
            time.monotonic,
        )

    def role(self, router_id: str) -> protocols.Role:
        return self._namespace.role(router_id)
