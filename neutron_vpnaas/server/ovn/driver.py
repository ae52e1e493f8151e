"""The provider for OVN routers."""

from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Iterator
import contextlib
import ipaddress
from typing import Any

from neutron.db.models import l3 as l3_models
from neutron_lib import exceptions as neutron_errors
from neutron_lib.callbacks import events
from neutron_lib.callbacks import resources
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_log import log
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas import exceptions
from neutron_vpnaas import wire
from neutron_vpnaas.db import _contents
from neutron_vpnaas.db import bindings
from neutron_vpnaas.db import models
from neutron_vpnaas.extensions.schema.parsers import Network
from neutron_vpnaas.server import guards
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.desired import notifier
from neutron_vpnaas.server.ovn.gateway import _northbound
from neutron_vpnaas.server.ovn.gateway import _wiring
from neutron_vpnaas.server.ovn.gateway import routes
from neutron_vpnaas.server.ovn.gateway import transit
from neutron_vpnaas.server.ovn.hosts import placement
from neutron_vpnaas.server.ovn.hosts import ports

LOG = log.getLogger(__name__)

_LINKS = {
    4: ipaddress.ip_network(constants.TRANSIT_CIDR),
    6: ipaddress.ip_network(constants.TRANSIT_CIDR_V6),
}


class OvnDriver:
    """Tunnels end in a namespace beside the router, with its own address."""

    plugin_name = "ovn-vpnaas"

    def __init__(self, plugin: object) -> None:
        self._placement = placement.Placement()
        guards.on(resources.PORT, events.BEFORE_DELETE, _keep_port)
        guards.on(resources.NETWORK, events.BEFORE_DELETE, _keep_network)
        guards.on(
            resources.ROUTER_GATEWAY,
            events.BEFORE_DELETE,
            guards.keep_gateway_for_first_service,
        )
        guards.on(resources.ROUTER, events.PRECOMMIT_UPDATE, routes.keep)
        guards.on(
            resources.ROUTER, events.AFTER_UPDATE, self._follow_admin_state
        )

    @contextlib.contextmanager
    def adding_service(
        self, context: Context, router: neutron_facts.Router, project_id: str
    ) -> Iterator[None]:
        with transit.claimed(context, router.id, project_id):
            host = self._placement.place(context, router)
            transit.build(context, router, project_id, host)
            ports.follow(context, router.id)
            # Connections may have outlived an earlier gateway and its routes.
            transit.restore_routes(context, router.id)
            yield

    def removing_service(
        self, context: Context, router_id: str
    ) -> contextlib.AbstractContextManager[None]:
        return transit.claimed(context, router_id)

    def public_ports(self) -> sa.Subquery:
        gateway = models.VPNExtGW
        return (
            sa.select(gateway.router_id, gateway.gw_port_id.label("port_id"))
            .where(gateway.transit_port_id.is_not(None))
            .subquery()
        )

    def check_gateway(self, session: Session, router_id: str) -> None:
        bindings.whole_gateway(session, router_id)

    def check_networks(self, networks: Iterable[Network]) -> None:
        for network in networks:
            link = _LINKS[network.version]
            if network.overlaps(link) and network.prefixlen >= link.prefixlen:
                raise exceptions.VPNSubnetNotSupported(
                    cidr=network, why=f"{link} links the router to its VPN"
                )

    def update_routes(
        self, context: Context, router_id: str, *, may_add: bool
    ) -> None:
        """Leave Neutron's slow update of the router for after the commit."""
        try:
            has_changed = routes.store(context, router_id, may_add=may_add)
        except routes.NoIpv6Link:
            raise providers.NeedsPreparation(
                transit.with_ipv6(router_id)
            ) from None
        # A deletion must not wait for OVN before it is committed.
        if has_changed and may_add:
            _add_policies(context, router_id)

    def finish_routes(self, context: Context, router_id: str) -> None:
        try:
            # The maintenance worker may have been quicker with the repair.
            if _northbound.repair(
                context, router_id
            ) or _northbound.lacks_revision(context, router_id):
                routes.announce(context, router_id)
        except Exception as error:
            _log_lag(router_id, error)

    def hosts(self, context: Context, router_id: str) -> set[str]:
        return ports.hosts(context, router_id)

    def offer_routers(self, context: Context, host: str) -> None:
        self._placement.offer_routers(context, host)

    def routers_on(self, context: Context, host: str) -> sa.Select[Any]:
        return _enabled(ports.routers_on(context, host))

    def find_routers(self, context: Context, host: str) -> sa.Select[Any]:
        return _enabled(ports.find_routers(context, host))

    def served_routers(self, dead_agents: Collection[str]) -> sa.Select[Any]:
        binding = models.RouterVPNAgentBinding
        return _enabled(
            sa.select(binding.router_id).where(
                binding.vpn_agent_id.not_in(dead_agents)
            )
        )

    def wiring(
        self, session: Session, router_ids: Collection[str]
    ) -> dict[str, wire.Payload]:
        return _wiring.read(session, router_ids)

    def stored_wiring(self) -> _contents.Source:
        return _wiring.STORED

    def _follow_admin_state(self, payload: Any) -> None:
        before, after = payload.states
        if before["admin_state_up"] != after["admin_state_up"]:
            notifier.router_changed(payload.context, self, payload.resource_id)


def _enabled(bound: sa.Select[Any]) -> sa.Select[Any]:
    """Leave out disabled routers, whose tunnels could carry no traffic."""
    router = l3_models.Router
    return bound.join(
        router, router.id == models.RouterVPNAgentBinding.router_id
    ).where(router.admin_state_up)


def _add_policies(context: Context, router_id: str) -> None:
    """Write the policies before the routes, which also catch other subnets."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        intent = _northbound.intents(session, [router_id])[router_id]
    try:
        _northbound.add_policies(router_id, intent)
    except Exception as error:
        _log_lag(router_id, error)


def _log_lag(router_id: str, error: Exception) -> None:
    """As with Neutron's own changes, a failure in OVN fails no request."""
    LOG.error(
        "Router %s: OVN lacks a change of its VPN until the maintenance "
        "worker repairs it: %r",
        router_id,
        error,
    )


def _keep_port(payload: Any) -> None:
    # Only our own ports have no project, which spares the rest a query.
    port = payload.metadata.get("port")
    if port and port["project_id"]:
        return
    if router_id := _router_needing(payload.resource_id):
        raise neutron_errors.ServicePortInUse(
            port_id=payload.resource_id,
            reason=f"is used by the VPN of router {router_id}",
        )


def _keep_network(payload: Any) -> None:
    if router_id := _router_needing(payload.resource_id):
        raise exceptions.VPNNetworkInUse(
            network_id=payload.resource_id, router_id=router_id
        )


def _router_needing(object_id: str) -> str | None:
    with guards.committed() as session:
        return bindings.router_needing(session, object_id)
