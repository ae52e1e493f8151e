"""Callbacks that keep Neutron's resources in place while a VPN uses them."""

from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Iterator
import contextlib
import functools
import ipaddress
import itertools
from typing import Any

from neutron.db import models_v2
from neutron_lib import constants
from neutron_lib import context as neutron_context
from neutron_lib import exceptions
from neutron_lib.callbacks import events
from neutron_lib.callbacks import registry
from neutron_lib.callbacks import resources
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.exceptions import l3 as l3_errors
from neutron_lib.exceptions import vpn as errors
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import bindings
from neutron_vpnaas.db import usage
from neutron_vpnaas.server import neutron_facts

Check = Callable[[Any], None]


def on(resource: str, event: str, check: Check) -> None:
    """Subscribe a function that takes only the event's payload."""

    @functools.wraps(check)
    def callback(*_: object, payload: Any) -> None:
        check(payload)

    registry.subscribe(callback, resource, event)


def subscribe() -> None:
    on(resources.ROUTER, events.BEFORE_DELETE, keep_router)
    on(resources.ROUTER, events.PRECOMMIT_DELETE, lock_and_keep_router)
    on(resources.ROUTER_INTERFACE, events.BEFORE_CREATE, _spare_tunnels)
    on(resources.ROUTER_INTERFACE, events.BEFORE_DELETE, _keep_interface)
    on(resources.PORT, events.BEFORE_UPDATE, _keep_interface_addresses)
    on(resources.PORT, events.PRECOMMIT_DELETE, _keep_interface_port)
    on(resources.NETWORK, events.BEFORE_DELETE, _keep_network)
    on(resources.SUBNET, events.PRECOMMIT_DELETE, _keep_subnet)


@contextlib.contextmanager
def committed() -> Iterator[Session]:
    """Open a session of its own, for a caller that is in no transaction."""
    with _latest(neutron_context.get_admin_context()) as session:
        yield session


@contextlib.contextmanager
def _latest(context: Context) -> Iterator[Session]:
    """Give a session whose reads see all commits so far.

    In an open transaction, only a locking read sees past the snapshot. A
    second session would need a second connection from a pool that the callers
    themselves may have emptied.
    """
    is_open = db_api.is_session_active(context.session)
    with db_api.CONTEXT_WRITER.using(context) as session:

        def lock(state: Any) -> None:
            if is_open and state.is_select:
                state.statement = state.statement.with_for_update(read=True)

        sa.event.listen(session, "do_orm_execute", lock)
        try:
            yield session
        finally:
            sa.event.remove(session, "do_orm_execute", lock)


def keep_router(payload: Any) -> None:
    check_router(payload.resource_id, payload.context)


def lock_and_keep_router(payload: Any) -> None:
    """Lock first, so that no service is created between check and delete."""
    neutron_facts.lock_router(payload.context.session, payload.resource_id)
    keep_router(payload)


def keep_gateway_for_first_service(payload: Any) -> None:
    """Let a service win its race with the router's deletion, on OVN.

    Neutron removes the gateway before it learns that the router has to stay.
    """
    router_id = payload.resource_id
    neutron_facts.lock_router(payload.context.session, router_id)
    with _latest(payload.context) as session:
        has_service = usage.service_on_router(session, router_id)
    # A router that has a service may drop its gateway. Without one, the check
    # refuses only while a VPN gateway is being built or removed.
    if not has_service:
        keep_router(payload)


def check_router(router_id: str, context: Context | None = None) -> None:
    with _latest(context or neutron_context.get_admin_context()) as session:
        if service_id := usage.service_on_router(session, router_id):
            reason = f"is still used by VPN service {service_id}"
        elif bindings.gateway(session, router_id):
            reason = "still has a VPN gateway that is being built or removed"
        else:
            return
    raise l3_errors.RouterInUse(router_id=router_id, reason=reason)


def _spare_tunnels(payload: Any) -> None:
    """Refuse a subnet that holds the inside address of a tunnel."""
    subnet = models_v2.Subnet
    ids = [ip["subnet_id"] for ip in payload.metadata["port"]["fixed_ips"]]
    with _latest(payload.context) as session:
        inside = usage.inside_addresses(session, payload.resource_id)
        query = sa.select(subnet.cidr).where(subnet.id.in_(ids))
        cidrs = session.scalars(query).all() if inside else []
    for cidr, address in itertools.product(cidrs, inside):
        if ipaddress.ip_address(address) in ipaddress.ip_network(cidr):
            raise exceptions.InvalidInput(
                error_message=f"{cidr} holds {address}, an inside address of "
                f"VPN connection {inside[address]}"
            )


def _keep_interface(payload: Any) -> None:
    subnet_id = payload.metadata["subnet_id"]
    _check_subnets(payload.context, payload.resource_id, [subnet_id])


def _keep_interface_addresses(payload: Any) -> None:
    """A port can also leave its subnets or its router by being edited."""
    port, changes = payload.states
    if port["device_owner"] not in constants.ROUTER_INTERFACE_OWNERS:
        return
    owner = changes.get("device_owner", port["device_owner"])
    device_id = changes.get("device_id", port["device_id"])
    if (
        owner not in constants.ROUTER_INTERFACE_OWNERS
        or device_id != port["device_id"]
    ):
        kept = set()
    elif "fixed_ips" in changes:
        # A request may give an address by its subnet, its value, or both.
        kept = {
            ip.get(part)
            for ip in changes["fixed_ips"]
            for part in ("subnet_id", "ip_address")
        }
    else:
        return
    _check_subnets(
        payload.context,
        port["device_id"],
        [
            ip["subnet_id"]
            for ip in port["fixed_ips"]
            if not kept & {ip["subnet_id"], ip["ip_address"]}
        ],
    )


def _keep_interface_port(payload: Any) -> None:
    """Catch a connection that was created since _keep_interface ran."""
    port = payload.latest_state
    if port["device_owner"] in constants.ROUTER_INTERFACE_OWNERS:
        session = payload.context.session
        neutron_facts.lock_router(session, port["device_id"])
        if neutron_facts.is_attached(session, port["id"]):
            subnet_ids = [ip["subnet_id"] for ip in port["fixed_ips"]]
            _check_subnets(payload.context, port["device_id"], subnet_ids)


def _check_subnets(
    context: Context, router_id: str, subnet_ids: Iterable[str]
) -> None:
    for subnet_id in subnet_ids:
        with _latest(context) as session:
            _check_attachment(session, router_id, subnet_id)


def _check_attachment(
    session: Session, router_id: str, subnet_id: str
) -> None:
    if user := usage.service_on_router(session, router_id, subnet_id):
        raise errors.SubnetInUseByVPNService(
            subnet_id=subnet_id, vpnservice_id=user
        )
    if user := usage.connection_with_subnet(session, router_id, subnet_id):
        raise errors.SubnetInUseByIPsecSiteConnection(
            subnet_id=subnet_id, ipsec_site_connection_id=user
        )
    if bindings.router_needing(session, subnet_id, router_id):
        raise exceptions.SubnetInUse(
            subnet_id=subnet_id, reason="it links the router to its VPN"
        )


def _keep_network(payload: Any) -> None:
    # Neutron commits the deletion of each subnet, so all are checked first.
    _check_unlisted(
        payload.context, models_v2.Subnet.network_id == payload.resource_id
    )


def _keep_subnet(payload: Any) -> None:
    neutron_facts.lock_subnets(payload.context.session, [payload.resource_id])
    _check_unlisted(
        payload.context, models_v2.Subnet.id == payload.resource_id
    )


def _check_unlisted(context: Context, subnets: sa.ColumnElement[bool]) -> None:
    with _latest(context) as session:
        user = usage.user_of_subnets(session, subnets)
    if user:
        subnet_id, what = user
        raise exceptions.SubnetInUse(
            subnet_id=subnet_id, reason=f"it is used by {what}"
        )
