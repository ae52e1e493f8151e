"""The agent's two ends of RPC: its client, and what it lets others call."""

import collections
from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Mapping
from collections.abc import Sequence
import contextlib
import dataclasses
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
from neutron_vpnaas.wire import _resync

LOG = logging.getLogger(__name__)

_UNKNOWN_CALL = ("UnsupportedVersion", "NoSuchMethod")
# Old and new servers share one queue, and each refusal costs an old one a
# traceback in its log.
_OLD_SERVER_PAUSE = 600.0
_PREPARATION_TIMEOUT = 20.0
# The number of vpnservice_added_to_agent messages that may wait at once.
_PREPARATIONS = 16


class _TooOld(Exception):
    """A server has lately refused this version of the RPC API."""


class ServerClient:
    """`forwarding` names the L3 routers that have a namespace on this host."""

    def __init__(
        self,
        host: str,
        with_transit: bool,
        forwarding: Callable[[], set[str]] = set,
        capabilities: Collection[str] | Callable[[], Collection[str]] = (),
        resync_interval: int = 60,
    ) -> None:
        self._host = host
        self._with_transit = with_transit
        self._forwarding = forwarding
        self._capabilities = (
            capabilities if callable(capabilities) else lambda: capabilities
        )
        self._resync_interval = resync_interval
        # By RPC version, the time until which we take the servers to lack it.
        self._lacking_until: dict[str, float] = {}
        # The withheld connections that a server last told us of.
        self._withheld: list[wire.Payload] = []
        self._known = _resync.Known()
        # The routers of the reply whose parts are known.
        self._resynced: Mapping[str, model.Router] = {}
        self._client = rpc.get_client(
            oslo_messaging.Target(topic=constants.SERVER_TOPIC)
        )

    def fetch(self, router_ids: Collection[str] | None) -> protocols.Snapshot:
        scope = frozenset(router_ids) if router_ids else None
        here = self._forwarding()
        here = here & scope if scope else here
        with contextlib.suppress(_TooOld):
            reply = self._sync(
                router_ids=scope and sorted(scope), forwarding=sorted(here)
            )
            self._withheld = reply["withheld"] + [
                row
                for row in self._withheld
                if scope and row["router_id"] not in scope
            ]
            snapshot = _snapshot(reply, scope, self._host)
            if "unchanged_routers" in reply:
                self._resynced = snapshot.routers
            return snapshot
        services, scope = self._fetch_from_old_server(scope)
        # An old server's silence about these must not lift their leak filter.
        here = here if scope else self._forwarding()
        here = here | {service["router_id"] for service in services}
        sent = wire.read_statuses(services)
        withheld = [
            row
            for row in self._withheld
            if row["router_id"] in here and row["id"] not in sent
        ]
        reply = {"services": services, "withheld": withheld}
        return _snapshot(reply, scope, self._host)

    def _sync(self, **arguments: Any) -> Any:
        about_us = {
            "capabilities": sorted(self._capabilities()),
            "resync_interval": self._resync_interval,
        }
        if arguments["router_ids"] is None:
            with contextlib.suppress(_TooOld):
                reply = self._call_if_known(
                    "sync",
                    constants.RPC_VERSION_KNOWN,
                    **arguments | about_us,
                    known=self._known.digests(),
                )
                return self._complete(reply)
        try:
            return self._call_if_known(
                "sync", constants.RPC_VERSION_REPORT, **arguments | about_us
            )
        except _TooOld:
            return self._call_if_known(
                "sync", constants.RPC_VERSION_SYNC, **arguments
            )

    def _complete(self, reply: wire.Payload) -> wire.Payload:
        """Add what the server has left out, and the routers read from it."""
        last, self._resynced = self._resynced, {}
        whole = self._known.complete(reply)
        sent = (*reply["services"], *reply["withheld"])
        changed = {row["router_id"] for row in sent}
        # A router with two providers may have lost all services of one.
        counts = collections.Counter(s["router_id"] for s in whole["services"])
        unchanged = {
            id_: last[id_]
            for id_ in (counts.keys() & last.keys()) - changed
            if len(last[id_].services) == counts[id_]
            and not last[id_].withheld
        }
        return {**whole, "unchanged_routers": unchanged}

    def _fetch_from_old_server(
        self, scope: frozenset[str] | None
    ) -> tuple[list[wire.Payload], frozenset[str] | None]:
        """Give the services, and the routers that the reply speaks for."""
        if scope:
            with contextlib.suppress(_TooOld):
                services = self._call_if_known(
                    "get_vpn_services_on_routers",
                    constants.RPC_VERSION_BY_ROUTER,
                    router_ids=sorted(scope),
                )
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
        status = wire.write_reports(reports)
        try:
            self._call_if_known(
                "report", constants.RPC_VERSION_REPORT, status=status
            )
        except _TooOld:
            self._call("update_status", status=status)

    def release(self, router_ids: Collection[str]) -> None:
        # An old server ties no status to a host.
        with contextlib.suppress(_TooOld):
            self._call_if_known(
                "report",
                constants.RPC_VERSION_REPORT,
                status=[],
                released=list(router_ids),
            )

    def stepped_down(
        self, router_id: str, sa_ages: Mapping[str, float]
    ) -> None:
        with contextlib.suppress(_TooOld):
            self._call_if_known(
                "stepped_down",
                constants.RPC_VERSION_STEP_DOWN,
                router_id=router_id,
                sa_ages=sa_ages,
            )

    def report_usage(self, usage: Mapping[str, model.Usage]) -> None:
        # The totals only grow, so a newer server gets them with the next ones.
        with contextlib.suppress(_TooOld):
            self._call_if_known(
                "report_usage",
                constants.RPC_VERSION_USAGE,
                usage={
                    id_: {
                        "epoch": each.epoch,
                        **dataclasses.asdict(each.traffic),
                    }
                    for id_, each in usage.items()
                },
            )

    def _call_if_known(
        self, method: str, version: str, **arguments: Any
    ) -> Any:
        if time.monotonic() < self._lacking_until.get(version, -math.inf):
            raise _TooOld
        try:
            return self._call(method, version, host=self._host, **arguments)
        except oslo_messaging.RemoteError as error:
            if error.exc_type not in _UNKNOWN_CALL:
                raise
        LOG.info("A server lacks RPC %s, so older calls are used", version)
        self._lacking_until[version] = time.monotonic() + _OLD_SERVER_PAUSE
        raise _TooOld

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
        except (
            agent_exceptions.AgentNotFoundByTypeHost,
            oslo_messaging.RemoteError,
        ) as error:
            # oslo.messaging rebuilds only the exceptions of chosen modules.
            name = getattr(error, "exc_type", type(error).__name__)
            if not name.startswith("AgentNotFoundByTypeHost"):
                raise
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
        rival_sa_ages: Mapping[str, float] | None = None,
        is_leaving: bool = False,
        **_others: object,
    ) -> None:
        if router and rival_sa_ages:
            self._machinery.rival_stepped_down(router["id"], rival_sa_ages)
        if router and is_leaving:
            self._machinery.hand_over(router["id"])
        elif router:
            self._desired.refresh(router["id"])
        else:
            self._desired.refresh_all()

    def vpnservice_added_to_agent(
        self, context: object, router_ids: Sequence[str]
    ) -> list[str]:
        """Set the routers up, and name those not ready for their ports."""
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
    in_pool = server._on_incoming

    def take(batch: Sequence[Any]) -> None:
        """Handle messages in their order, and only wait in the pool.

        oslo.messaging has no public way to do both. The wait begins after
        every earlier message has taken effect.
        """
        if batch[0].message.get("method") == "vpnservice_added_to_agent":
            in_pool(batch)
        else:
            server._process_incoming(batch)

    server._on_incoming = take
    server.start(override_pool_size=_PREPARATIONS)
    diagnostics.listen(host, machinery)


def _snapshot(
    reply: wire.Payload, scope: frozenset[str] | None, host: str
) -> protocols.Snapshot:
    services, revisions = reply["services"], reply.get("revisions", {})
    unchanged = reply.get("unchanged_routers", {})
    unread = (each for each in services if each["router_id"] not in unchanged)
    routers = wire.read_desired(unread, reply["withheld"], revisions)
    for router_id, wiring in reply.get("wiring", {}).items():
        if router_id not in unchanged:
            routers[router_id] = dataclasses.replace(
                routers[router_id], transit=wire.read_wiring(wiring)
            )
    return protocols.Snapshot(
        routers | unchanged,
        wire.read_statuses(services),
        scope,
        wire.read_reasons(services),
        wire.read_claims(services, revisions, host),
    )
