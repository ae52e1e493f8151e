"""The configured providers, and which of them has a service."""

from collections.abc import Collection
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any
from typing import Protocol
from typing import runtime_checkable

from neutron.db import servicetype_db
from neutron.db.models import servicetype
from neutron.services import provider_configuration
from neutron.services import service_base
from neutron_lib import context as neutron_context
from neutron_lib import exceptions
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.exceptions import flavors as flavor_errors
from neutron_lib.exceptions import vpn as errors
from neutron_lib.plugins import constants as plugin_constants
from neutron_lib.plugins import directory
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import wire
from neutron_vpnaas.db import models
from neutron_vpnaas.extensions.schema.parsers import Network
from neutron_vpnaas.server import neutron_facts

_VPN = plugin_constants.VPN
_Association = servicetype.ProviderResourceAssociation
_Service = models.VPNService
_STORED_NAME = (
    sa.select(_Association.provider_name)
    .where(_Association.resource_id == _Service.id)
    .scalar_subquery()
)


class NeedsPreparation(Exception):
    """A driver's work that cannot be part of a transaction is due first.

    The change is to be tried again within the context manager.
    """

    def __init__(self, preparation: AbstractContextManager[None]) -> None:
        self.preparation = preparation


class Driver(Protocol):
    """What differs between the kinds of router. Contexts are an admin's."""

    # The entry in service_plugins that the driver works with.
    plugin_name: str

    def adding_service(
        self, context: Context, router: neutron_facts.Router, project_id: str
    ) -> AbstractContextManager[None]:
        """Prepare the router, and undo that if no service is stored."""

    def removing_service(
        self, context: Context, router_id: str
    ) -> AbstractContextManager[None]:
        """Clean the router up if its last service goes."""

    def public_ports(self) -> sa.Subquery:
        """Select each router_id, and the port_id at which its tunnels end."""

    def check_gateway(self, session: Session, router_id: str) -> None:
        """Raise if the router lacks what a tunnel needs to get out."""

    def check_networks(self, networks: Iterable[Network]) -> None:
        """Raise VPNSubnetNotSupported for a network that it cannot carry."""

    def update_routes(
        self, context: Context, router_id: str, *, may_add: bool
    ) -> None:
        """Follow the router's peer CIDRs, in the caller's transaction."""

    def hosts(self, context: Context, router_id: str) -> set[str]:
        """Name the hosts of the router's agents, whether alive or not."""

    def offer_routers(self, context: Context, host: str) -> None:
        """Give a host that asks for all its work the routers it is due."""

    def routers_on(self, context: Context, host: str) -> sa.Select[Any]:
        """Select the ids of the routers whose VPNs the host has to run."""

    def served_routers(self, dead_agents: Collection[str]) -> sa.Select[Any]:
        """Select the ids of the routers that have an agent besides these."""


@runtime_checkable
class HasComputeHosts(Protocol):
    """A Driver whose routers also forward on hosts that run no tunnel."""

    def compute_hosts(self, context: Context, router_id: str) -> set[str]:
        """Name the hosts that need only the subnets of the connections."""


@runtime_checkable
class HasStandbyHosts(Protocol):
    """A Driver whose routers may have hosts of which none is active."""

    def routers_outside(
        self, hosts: sa.Select[Any], dead_agents: Collection[str]
    ) -> sa.Select[Any]:
        """Select the routers that have a live agent on some other host."""


@runtime_checkable
class HasWiring(Protocol):
    """A Driver whose agents build a namespace of their own for a router."""

    def wiring(
        self, session: Session, router_ids: Collection[str]
    ) -> dict[str, wire.Payload]:
        """Describe the ports of each router whose VPN gateway is whole."""


@runtime_checkable
class FindsRouters(Protocol):
    """A Driver whose routers_on is quick only if a query names routers."""

    def find_routers(self, context: Context, host: str) -> sa.Select[Any]:
        """Select the same, for a query about all of the host's routers."""


@runtime_checkable
class FinishesRoutes(Protocol):
    """A Driver whose update_routes leaves work for after the commit."""

    def finish_routes(self, context: Context, router_id: str) -> None:
        """Never raise, since the change is stored by then."""


class Providers:
    def __init__(self, plugin: Any) -> None:
        manager = servicetype_db.ServiceTypeManager.get_instance()
        manager.add_provider_configuration(
            _VPN,
            provider_configuration.ProviderConfiguration(
                "neutron_vpnaas", _VPN
            ),
        )
        self._drivers: dict[str, Driver]
        self._drivers, default = service_base.load_drivers(_VPN, plugin)
        for name, driver in self._drivers.items():
            if driver.plugin_name != plugin.plugin_name:
                raise SystemExit(
                    f"VPN provider '{name}' needs {driver.plugin_name} in "
                    f"service_plugins, not {plugin.plugin_name}"
                )
        first = next(iter(self._drivers))
        self._default: str | None = (
            first if len(self._drivers) == 1 else default
        )
        # Older servers stored some services without a provider.
        self._fallback: str = default or first
        stored_name = sa.func.coalesce(_STORED_NAME, self._fallback)
        self._with_services = [
            (driver, stored_name == name)
            for name, driver in self._drivers.items()
        ]

    def __getitem__(self, name: str) -> Driver:
        return self._drivers[name]

    def with_services(self) -> list[tuple[Driver, sa.ColumnElement[bool]]]:
        """Give each driver, and the condition that selects its services."""
        return list(self._with_services)

    def driver_of(self, session: Session, service_id: str) -> Driver:
        stored = session.scalar(
            sa.select(_Association.provider_name).filter_by(
                resource_id=service_id
            )
        )
        name = (stored or self._fallback).lower()
        if name not in self._drivers:
            raise provider_configuration.ServiceProviderNotFound(
                provider=name, service_type=_VPN
            )
        return self._drivers[name]

    def choose(self, context: Context, flavor_id: str | None) -> str:
        """Name the provider for a new service."""
        if flavor_id:
            return self._of_flavor(context, flavor_id)
        if not self._default:
            raise provider_configuration.DefaultServiceProviderNotFound(
                service_type=_VPN
            )
        return self._default

    def _of_flavor(self, context: Context, flavor_id: str) -> str:
        flavors = directory.get_plugin(plugin_constants.FLAVORS)
        if not flavors:
            raise errors.FlavorsPluginNotLoaded()
        flavor = flavors.get_flavor(context, flavor_id)
        if flavor["service_type"] != _VPN:
            raise exceptions.InvalidServiceType(
                service_type=flavor["service_type"]
            )
        if not flavor["enabled"]:
            raise flavor_errors.FlavorDisabled()
        offer = flavors.get_flavor_next_provider(context, flavor_id)[0]
        # Neutron matches paths by substring, so its own choice can be wrong.
        manager = servicetype_db.ServiceTypeManager.get_instance()
        for provider in manager.get_service_providers(
            context, {"service_type": [_VPN], "driver": [offer["driver"]]}
        ):
            return str(provider["name"])
        raise errors.NoProviderFoundForFlavor(flavor_id=flavor_id)

    @db_api.retry_db_errors
    def check_stored(self) -> None:
        """Give every service a provider, or stop if one has lost its own."""
        context = neutron_context.get_admin_context()
        with db_api.CONTEXT_WRITER.using(context) as session:
            strays = session.execute(
                sa.select(_Service.id, _STORED_NAME).where(
                    sa.func.coalesce(_STORED_NAME, "").not_in(self._drivers)
                )
            ).all()
            if lost := [f"{id_} ({name})" for id_, name in strays if name]:
                raise SystemExit(
                    "These VPN services use providers that no "
                    f"service_provider line names: {', '.join(lost)}"
                )
            for service_id, _ in strays:
                associate(session, service_id, self._fallback)


def associate(session: Session, service_id: str, name: str) -> None:
    session.add(_Association(resource_id=service_id, provider_name=name))


def dissociate(session: Session, service_id: str) -> None:
    session.execute(sa.delete(_Association).filter_by(resource_id=service_id))
