"""Telling agents that a router's VPNs have changed."""

from collections.abc import Mapping
from typing import Any

from neutron_lib import rpc
from neutron_lib.context import Context
from oslo_config import cfg
from oslo_log import log
import oslo_messaging

from neutron_vpnaas import constants
from neutron_vpnaas.server import providers

LOG = log.getLogger(__name__)

_ADDED = "vpnservice_added_to_agent"
_TARGET = oslo_messaging.Target(
    topic=constants.AGENT_TOPIC, version=constants.RPC_VERSION
)


def router_changed(
    context: Context, driver: providers.Driver, router_id: str
) -> None:
    """Call this after the commit. It never raises, as agents also resync."""
    # Agents of older releases only report on the caller's own project.
    context = context.elevated()

    def notify(hosts: set[str]) -> None:
        for host in sorted(hosts):
            _agent(host).cast(
                context, "vpnservice_updated", router={"id": router_id}
            )

    try:
        notify(gateways := driver.hosts(context, router_id))
        if isinstance(driver, providers.HasComputeHosts):
            notify(driver.compute_hosts(context, router_id) - gateways)
    except Exception:
        LOG.exception("Router %s: could not notify its VPN agent", router_id)


def ask_to_fetch(context: Context, host: str, router_id: str) -> None:
    _cast(context, host, "vpnservice_updated", router={"id": router_id})


def routers_added(context: Context, host: str, router_ids: list[str]) -> None:
    if router_ids:
        _cast(context, host, _ADDED, router_ids=router_ids)


def router_leaves(context: Context, host: str, router_id: str) -> None:
    router = {"id": router_id}
    _cast(context, host, "vpnservice_updated", router=router, is_leaving=True)


def router_removed(context: Context, host: str, router_id: str) -> None:
    _cast(context, host, "vpnservice_removed_from_agent", router_id=router_id)


def prepare(context: Context, host: str, router_ids: list[str]) -> list[str]:
    """Wait for the agent to set the routers up; name those it did not."""
    if not router_ids:
        return []
    try:
        agent = _agent(host, timeout=cfg.CONF.rpc_response_timeout)
        # Upstream's agents answer None.
        return list(agent.call(context, _ADDED, router_ids=router_ids) or ())
    except Exception as error:
        LOG.warning("The VPN agent on %s did not answer: %r", host, error)
        return router_ids


def answers(context: Context, host: str, timeout: float) -> bool:
    """Say whether the host's agent answers a call that asks for nothing."""
    try:
        _agent(host, timeout=timeout).call(context, _ADDED, router_ids=[])
    except oslo_messaging.MessagingTimeout:
        return False
    return True


def rival_stepped_down(
    context: Context, host: str, router_id: str, sa_ages: Mapping[str, float]
) -> None:
    _cast(
        context,
        host,
        "vpnservice_updated",
        router={"id": router_id},
        rival_sa_ages=sa_ages,
    )


def _cast(context: Context, host: str, method: str, **arguments: Any) -> None:
    try:
        _agent(host).cast(context, method, **arguments)
    except Exception:
        LOG.exception("Could not notify the VPN agent on %s", host)


def _agent(host: str, **options: Any) -> Any:
    # Without a retry limit the request would wait for the broker.
    return rpc.get_client(_TARGET).prepare(server=host, retry=1, **options)
