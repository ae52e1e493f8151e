"""The agent's two ends of RPC: its client, and what it lets others call."""

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Mapping
from collections.abc import Sequence
import logging
import math
import time
from typing import Any

from neutron_lib import context
from neutron_lib import exceptions
from neutron_lib import rpc
from neutron_lib.exceptions import agent as agent_exceptions
import oslo_messaging
from oslo_utils import uuidutils

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas import wire
from neutron_vpnaas.agent import diagnostics
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent import runtime

LOG = logging.getLogger(__name__)

_UNKNOWN_CALL = ("UnsupportedVersion", "NoSuchMethod")
# Old and new servers share one queue, and each refusal costs an old one a
# traceback in its log.
_OLD_SERVER_PAUSE = 600.0
# Other messages wait behind it.
_PREPARATION_TIMEOUT = 20.0


class ServerClient:
    """`forwarding` names the L3 routers that have a namespace on this host."""

    def __init__(
        self,
        host: str,
        with_transit: bool,
        forwarding: Callable[[], set[str]] = set,
    ) -> None:
        self._host = host
        self._with_transit = with_transit
        self._forwarding = forwarding
        # By RPC version, the time until which we take the servers to lack it.
        self._lacking_until: dict[str, float] = {}
        # The withheld connections that a server last told us of.
        self._withheld: list[wire.Payload] = []
        self._client = rpc.get_client(
            oslo_messaging.Target(topic=constants.SERVER_TOPIC)
        )

    def fetch(self, router_ids: Collection[str] | None) -> protocols.Snapshot:
        scope = frozenset(router_ids) if router_ids else None
        forwarding = self._forwarding()
        reply = self._call_if_known(
            "sync",
            constants.RPC_VERSION_SYNC,
            router_ids=scope and sorted(scope),
            forwarding=sorted(forwarding & scope if scope else forwarding),
        )
        if reply is not None:
            self._withheld = reply["withheld"] + [
                row
                for row in self._withheld
                if scope and row["router_id"] not in scope
            ]
            return _snapshot(reply["services"], scope, reply["withheld"])
        services, scope = self._fetch_from_old_server(scope)
        # An old server's silence about these must not lift their leak filter.
        here = forwarding & scope if scope else forwarding
        here |= {service["router_id"] for service in services}
        sent = wire.read_statuses(services)
        withheld = [
            row
            for row in self._withheld
            if row["router_id"] in here and row["id"] not in sent
        ]
        return _snapshot(services, scope, withheld)

    def _fetch_from_old_server(
        self, scope: frozenset[str] | None
    ) -> tuple[list[wire.Payload], frozenset[str] | None]:
        """Give the services, and the routers that the reply speaks for."""
        if scope:
            services = self._call_if_known(
                "get_vpn_services_on_routers",
                constants.RPC_VERSION_BY_ROUTER,
                router_ids=sorted(scope),
            )
            if services is not None:
                return services, scope
        return self._call("get_vpn_services_on_host", host=self._host), None

    def fetch_transit(self, router_id: str) -> model.Transit | None:
        if not self._with_transit:
            return None
        try:
            return wire.read_transit(
                self._call(
                    "get_vpn_transit_network_details", router_id=router_id
                ),
                lambda id_: self._call("get_subnet_info", subnet_id=id_),
            )
        except (
            oslo_messaging.RemoteError,
            exceptions.NeutronException,
            # Built-in errors from the server arrive as themselves.
            AttributeError,
            KeyError,
            TypeError,
            ValueError,
        ) as error:
            # The lines after the first are the server's traceback.
            cause = str(error).partition("\n")[0]
            raise protocols.RouterFailure(
                f"the server gave no usable VPN gateway: {cause}"
            ) from error

    def report(self, reports: Sequence[model.ServiceReport]) -> None:
        self._call("update_status", status=wire.write_reports(reports))

    def _call_if_known(
        self, method: str, version: str, **arguments: Any
    ) -> Any:
        """Give None if a server has lately been too old for the method."""
        if time.monotonic() < self._lacking_until.get(version, -math.inf):
            return None
        try:
            return self._call(method, version, host=self._host, **arguments)
        except oslo_messaging.RemoteError as error:
            if error.exc_type not in _UNKNOWN_CALL:
                raise
        LOG.info("A server is too old for %s, so older calls are used", method)
        self._lacking_until[version] = time.monotonic() + _OLD_SERVER_PAUSE
        return None

    def _call(
        self,
        method: str,
        version: str = constants.RPC_VERSION,
        **arguments: Any,
    ) -> Any:
        # Without a timeout of its own, neutron-lib doubles it at each miss.
        timeout = self._client.conf.rpc_response_timeout
        try:
            return self._client.prepare(version=version, timeout=timeout).call(
                context.get_admin_context_without_session(),
                method,
                **arguments,
            )
        except oslo_messaging.MessagingTimeout:
            raise protocols.Failure(
                f"no answer to {method} in {timeout} s. Check that "
                "neutron-rpc-server runs with the VPN service plugin, and "
                "that its rpc_workers is not 0"
            ) from None
        except agent_exceptions.AgentNotFoundByTypeHost:
            raise protocols.Failure(
                f"the server does not know an agent on {self._host} yet"
            ) from None


class Endpoint:
    """Every public method here can be called by anyone on the broker."""

    target = oslo_messaging.Target(version=constants.RPC_VERSION)

    def __init__(self, machinery: runtime.Runtime) -> None:
        self._machinery = machinery
        self._desired = machinery.fetcher

    def vpnservice_updated(
        self,
        context: object,
        router: Mapping[str, str] | None = None,
        **_others: object,
    ) -> None:
        if router:
            self._desired.refresh(router["id"])
        else:
            self._desired.refresh_all()

    def vpnservice_added_to_agent(
        self, context: object, router_ids: Sequence[str]
    ) -> list[str]:
        """Name those that are not ready for their ports to come here."""
        return self._machinery.prepare(router_ids, _PREPARATION_TIMEOUT)

    def vpnservice_removed_from_agent(
        self, context: object, router_id: str
    ) -> None:
        # The id becomes part of a path that is then removed.
        if uuidutils.is_uuid_like(router_id):
            self._desired.drop(router_id)
        else:
            LOG.warning("Not removing %r: it is no router id", router_id)

    def agent_updated(self, context: object, payload: object) -> None:
        """Do nothing: Neutron lets no one disable an OVN agent."""


def listen(host: str, machinery: runtime.Runtime) -> None:
    target = oslo_messaging.Target(topic=constants.AGENT_TOPIC, server=host)
    server = rpc.get_server(target, [Endpoint(machinery)])
    # One thread keeps "removed" and "added" in the order they were sent in.
    server.start(override_pool_size=1)
    diagnostics.listen(host, machinery)


def _snapshot(
    services: list[wire.Payload],
    scope: frozenset[str] | None,
    withheld: Sequence[wire.Payload] = (),
) -> protocols.Snapshot:
    return protocols.Snapshot(
        wire.read_desired(services, withheld),
        wire.read_statuses(services),
        scope,
        wire.read_reasons(services),
    )
