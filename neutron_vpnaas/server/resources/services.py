"""Creating, changing and deleting VPN services."""

from contextlib import AbstractContextManager

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.exceptions import l3 as l3_errors
from neutron_lib.exceptions import vpn as errors
from oslo_utils import uuidutils
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas.db import models
from neutron_vpnaas.db import resources
from neutron_vpnaas.db import usage
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.addresses import public_addresses
from neutron_vpnaas.server.resources import _change_path
from neutron_vpnaas.server.resources import changes
from neutron_vpnaas.server.resources import views
from neutron_vpnaas.server.resources.views import View

_KIND = resources.SERVICE


class Services:
    def __init__(self, configured: providers.Providers) -> None:
        self._providers = configured

    def create(self, context: Context, body: View) -> View:
        provider = self._providers.choose(context, body.get("flavor_id"))
        driver = self._providers[provider]
        # The early check spares building a gateway for a request that fails.
        with db_api.CONTEXT_READER.using(context) as session:
            router = _checked_router(context, session, driver, body)
        with driver.adding_service(
            context.elevated(), router, body["project_id"]
        ):
            return self._insert(context, provider, body)

    @retried
    def _insert(self, context: Context, provider: str, body: View) -> View:
        driver = self._providers[provider]
        with self._change(context, body["router_id"]) as change:
            session = change.session
            router = _checked_router(context, session, driver, body)
            service = models.VPNService(
                **views.columns(_KIND.model, body),
                **public_addresses.of_router(session, driver, router.id),
                id=uuidutils.generate_uuid(),
                status=constants.PENDING_CREATE,
            )
            providers.associate(session, service.id, provider)
            return change.create(_KIND, service, body)

    @retried
    def update(self, context: Context, service_id: str, body: View) -> View:
        with db_api.CONTEXT_READER.using(context):
            service = resources.get(context, _KIND, service_id)
        with self._change(context, service.router_id) as change:
            service = resources.get_to_change(context, _KIND, service_id)
            values = views.columns(_KIND.model, body)
            if changes.differing(service, values).keys() - changes.LABELS:
                change.notify(service.id, service.router_id)
            return change.update(_KIND, service, values, body)

    def delete(self, context: Context, service_id: str) -> None:
        with db_api.CONTEXT_READER.using(context) as session:
            service = resources.get(context, _KIND, service_id)
            _check_unused(session, service)
            driver = self._providers.driver_of(session, service.id)
        with driver.removing_service(context.elevated(), service.router_id):
            self._remove(context, service.router_id, service_id)

    @retried
    def _remove(
        self, context: Context, router_id: str, service_id: str
    ) -> None:
        with self._change(context, router_id) as change:
            service = resources.get_to_change(context, _KIND, service_id)
            _check_unused(change.session, service)
            change.notify(service.id, router_id)
            providers.dissociate(change.session, service.id)
            change.delete(_KIND, service)

    def _change(
        self, context: Context, router_id: str
    ) -> AbstractContextManager[_change_path.Change]:
        return _change_path.change(
            context, self._providers, routers=[router_id]
        )


def _checked_router(
    context: Context, session: Session, driver: providers.Driver, body: View
) -> neutron_facts.Router:
    router = neutron_facts.router(session, body["router_id"])
    if not resources.may_use(context, router.project_id):
        raise l3_errors.RouterNotFound(router_id=router.id)
    if not router.external_network_id:
        raise errors.RouterIsNotExternal(router_id=router.id)
    if body["subnet_id"]:
        attached = neutron_facts.router_subnets(session, router.id)
        driver.check_networks([attached.network(body["subnet_id"])])
    return router


def _check_unused(session: Session, service: models.VPNService) -> None:
    if usage.has_connections(session, service):
        raise errors.VPNServiceInUse(vpnservice_id=service.id)
