"""The L3 profile's steps, in the namespaces that Neutron builds."""

from collections.abc import Callable
import contextlib

from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import _leak_filter
from neutron_vpnaas.agent import _steps
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.l3 import _router_info
from neutron_vpnaas.agent.l3 import _routers
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import router as router_namespace

# The names of the privileged writes, as keys of Record.written.
_GATEWAY, _DISTRIBUTED = "gateway", "distributed"
_ROUTES, _STANDBY = "routes", "standby"


class RouterNamespace:
    def __init__(self, routers: _routers.Routers) -> None:
        self._routers = routers
        self._leak_filter = _LeakFilter(routers)
        self.steps: tuple[_steps.Step, ...] = (
            self._leak_filter,
            _NatExemptions(routers),
            _Routes(routers),
        )

    def start(self, wake: protocols.Wake) -> None:
        """Watch nothing, since the L3 agent's hooks tell of each change."""

    def role(self, router_id: str) -> protocols.Role:
        record = self._routers.get(router_id)
        if record is None:
            return protocols.Role.UNKNOWN
        if since := record.arriving_since:
            if self._routers.is_overdue(since):
                return protocols.Role.UNKNOWN
            return protocols.Role.ARRIVING
        if (gateway := record.gateway) and _is_primary(record, gateway):
            return protocols.Role.ACTIVE
        return protocols.Role.STANDBY

    def name(self, router_id: str) -> str | None:
        record = self._routers.get(router_id)
        return record.gateway if record and not record.arriving_since else None

    def is_needed(self, router_id: str) -> bool:
        record = self._routers.get(router_id)
        # The rules stay until Neutron has told us that there is no gateway.
        if record is None or record.arriving_since or record.gateway:
            return True
        return _router_info.distributed_namespace(record.info) is not None

    def follow(self, this: _steps.Pass) -> None:
        self._leak_filter.follow(this)

    def existing(self) -> set[str]:
        return self._routers.existing()


class _LeakFilter:
    """Writes the leak filter into each of the router's namespaces.

    It does so in every role, because keepalived gives a standby the traffic
    seconds before Neutron tells us.
    """

    def __init__(self, routers: _routers.Routers) -> None:
        self._routers = routers

    def ensure(self, this: _steps.Pass) -> None:
        if record := self._routers.get(this.router.id):
            self._write(this, record, this.recheck or this.daemon_restarted)

    def follow(self, this: _steps.Pass) -> None:
        if record := self._routers.get(this.router.id):
            record.leak_filter.follow(this.router, this.outcome)
            self._write(this, record, recheck=False)

    def remove(self, router_id: str) -> None:
        if not self._routers.has(router_id):
            return
        # A router that is leaving still forwards for a moment, so its leak
        # filter stays until Neutron deletes the namespace.
        if not self._routers.is_leaving(router_id):
            for namespace in (f"qrouter-{router_id}", f"snat-{router_id}"):
                if namespaces.path(namespace).exists():
                    with _failures.as_failure("cannot remove its leak filter"):
                        router_namespace.clear(namespace)
        self._routers.unmark(router_id)

    def _write(
        self, this: _steps.Pass, record: _routers.Record, recheck: bool
    ) -> None:
        port = record.info.get_ex_gw_port()
        if not port:
            return
        if recheck or record.leak_filter.is_check_due():
            record.leak_filter.note_check()
            # Whatever has removed the rules may have removed the routes too.
            for name in (_GATEWAY, _DISTRIBUTED, _ROUTES):
                record.written.pop(name, None)
        has_daemon = this.role is not protocols.Role.STANDBY
        rules = record.leak_filter.rules(this.router, port["mtu"], has_daemon)
        record.is_being_removed = False
        # The marker, the gateway and the distributed router are written in
        # this order, and each is tried even if the one before has failed.
        with contextlib.ExitStack() as writes:
            writes.callback(self._write_distributed, record, rules)
            writes.callback(self._write_gateway, record, rules, port["id"])
            self._routers.mark(this.router.id)

    def _write_gateway(
        self, record: _routers.Record, rules: _leak_filter.Rules, port_id: str
    ) -> None:
        info = record.info
        if namespace := _router_info.gateway_namespace(info):
            with _failures.as_failure("cannot write its leak filter"):
                _write_once(
                    record,
                    _GATEWAY,
                    router_namespace.protect,
                    namespace,
                    rules.flows,
                    _router_info.subnets(info),
                    info.get_external_device_name(port_id),
                    self._routers.userspace_esp,
                    rules.nested,
                    _router_info.gateway_addresses(info),
                )

    def _write_distributed(
        self, record: _routers.Record, rules: _leak_filter.Rules
    ) -> None:
        if namespace := _router_info.distributed_namespace(record.info):
            with _failures.as_failure("cannot write its leak filter"):
                _write_once(
                    record,
                    _DISTRIBUTED,
                    router_namespace.send_to_gateway,
                    namespace,
                    rules.flows,
                    _router_info.subnets(record.info),
                    _router_info.snat_next_hops(record.info),
                )


class _NatExemptions:
    """Lets tunnel traffic past the gateway's NAT and address scopes."""

    def __init__(self, routers: _routers.Routers) -> None:
        self._routers = routers

    def ensure(self, this: _steps.Pass) -> None:
        record = _with_gateway(self._routers, this)
        if record and (this.recheck or not record.is_exempted):
            self._routers.exemptions.apply(record.info)
            record.is_exempted = True

    def remove(self, router_id: str) -> None:
        if record := self._routers.get(router_id):
            record.is_exempted, record.is_being_removed = False, True
            if self._routers.has(router_id) and not record.arriving_since:
                self._routers.exemptions.apply(record.info)


class _Routes:
    """Routes the peer CIDRs, or flushes the SAs where no daemon is to run."""

    def __init__(self, routers: _routers.Routers) -> None:
        self._routers = routers

    def ensure(self, this: _steps.Pass) -> None:
        record = _with_gateway(self._routers, this)
        if record is None or this.role is protocols.Role.UNKNOWN:
            return
        this.reachable = True
        port = record.info.get_ex_gw_port()
        this.own_subnets = _router_info.subnets(record.info)
        this.gateway_mtu = port["mtu"]
        connections = this.router.enabled_connections
        if this.role is protocols.Role.ACTIVE and connections:
            record.written.pop(_STANDBY, None)
            peers = {str(cidr) for c in connections for cidr in c.traffic.peer}
            with _failures.as_failure("cannot route its peer CIDRs"):
                _write_once(
                    record,
                    _ROUTES,
                    router_namespace.route_peers,
                    this.namespace,
                    [] if self._routers.userspace_esp else sorted(peers),
                    record.info.get_external_device_name(port["id"]),
                )
        else:
            record.written.pop(_ROUTES, None)
            stand_down = router_namespace.stand_down
            with _failures.as_failure("cannot flush its SAs and routes"):
                _write_once(record, _STANDBY, stand_down, this.namespace)

    def remove(self, router_id: str) -> None:
        """Forget what was written. The routes go with the leak filter."""
        if record := self._routers.get(router_id):
            record.written.clear()


def _with_gateway(
    routers: _routers.Routers, this: _steps.Pass
) -> _routers.Record | None:
    """Give the router's record if Neutron has built its gateway here."""
    record = routers.get(this.router.id)
    if this.role is protocols.Role.ARRIVING or this.namespace is None:
        return None
    return record if record and not record.arriving_since else None


def _write_once(
    record: _routers.Record,
    name: str,
    write: Callable[..., None],
    *arguments: object,
) -> None:
    """Make a privileged call, unless the last of this name was the same."""
    if record.written.get(name) == arguments:
        return
    # The call is noted before it is made. If a hook clears the notes during
    # the call, the next pass then repeats it.
    record.written[name] = arguments
    try:
        write(*arguments)
    except BaseException:
        record.written.pop(name, None)
        raise


def _is_primary(record: _routers.Record, namespace: str) -> bool:
    """Say whether the router is not HA, or is primary on this host."""
    router = record.info
    state = getattr(router, "ha_state", None)
    if state != "primary" and not record.is_promoted:
        return state is None
    # Neutron misses a failover that happens while its agent is down, so the
    # namespace must also hold the gateway's address.
    with _failures.as_failure("cannot read its HA role"):
        held = router_namespace.list_addresses(namespace)
    return not set(held).isdisjoint(_router_info.gateway_addresses(router))
