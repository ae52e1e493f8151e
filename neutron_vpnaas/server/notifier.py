"""Telling agents that a router's VPNs have changed."""

from neutron_lib import rpc
from neutron_lib.context import Context
from oslo_log import log
import oslo_messaging

from neutron_vpnaas import constants
from neutron_vpnaas.server import providers

LOG = log.getLogger(__name__)

_TARGET = oslo_messaging.Target(
    topic=constants.AGENT_TOPIC, version=constants.RPC_VERSION
)


def router_changed(
    context: Context, driver: providers.Driver, router_id: str
) -> None:
    """Call after the commit. Never raises: agents also resync on a timer."""
    # Agents of older releases only report on the caller's own project.
    context = context.elevated()
    try:
        for host in sorted(driver.hosts(context, router_id)):
            # Without a retry limit the request would wait for the broker.
            agent = rpc.get_client(_TARGET).prepare(server=host, retry=1)
            agent.cast(context, "vpnservice_updated", router={"id": router_id})
    except Exception:
        LOG.exception("Router %s: could not notify its VPN agent", router_id)
