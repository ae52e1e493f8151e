"""Each case starts with a working tunnel, leaves one, and gives seconds."""

from collections.abc import Callable
import signal
import time

from tools.benchmarks import rig
from tools.benchmarks import usage
from tools.lab import cloud
from tools.lab import waiting

Figures = dict[str, float]
Case = Callable[[rig.Rig], Figures]

WRAPPER = "neutron-vpn-netns-wrapper"
_PING_INTERVAL = 0.02
_AFTERMATH = 1.5


def create(on: rig.Rig) -> Figures:
    _start_afresh(on)
    started = time.monotonic()
    on.connect()
    rest = on.seconds_until_status("ACTIVE")
    return {
        "Create to ACTIVE": time.monotonic() - started,
        "A create's answer, to ACTIVE": rest,
    }


def _start_afresh(on: rig.Rig) -> None:
    """Delete the connection, and let Neutron finish with what follows."""
    on.disconnect()
    time.sleep(_AFTERMATH)


def gap(on: rig.Rig) -> Figures:
    """The figure is below zero if the API answered after that packet."""
    on.disconnect()
    with (
        on.cloud.capture(f"icmp and dst host {on.target}") as outside,
        on.site.vms[0].pinging(on.target, interval=0.01),
    ):
        waiting.wait_until(outside.count, "a packet in clear")
        on.connect()
        answered = time.time()
        on.seconds_until_traffic()
    seconds = outside.times()[-1] - answered
    return {"A create's answer, to the last packet in clear": seconds}


def change(on: rig.Rig) -> Figures:
    seconds = _toggle(on, rig.SERVICES, on.service_id)
    return {"A change to its effect on traffic": seconds}


def toggle_connection(on: rig.Rig) -> float:
    return _toggle(on, rig.CONNECTIONS, on.connection_id)


def _toggle(on: rig.Rig, collection: str, row_id: str) -> float:
    """Disable it, then time the way from enabling it to the first reply."""
    on.api.update(collection, row_id, admin_state_up=False)
    rig.seconds_until(
        lambda: not on.site.vms[0].ping(on.target, timeout=0.3), "silence"
    )
    usage.until_quiet(on.host().agent, window=1 if on.is_ours else 4)
    started = time.monotonic()
    on.api.update(collection, row_id, admin_state_up=True)
    on.seconds_until_traffic()
    return time.monotonic() - started


def close(on: rig.Rig) -> Figures:
    on.far.load("")
    on.far.control("--terminate", "--ike", "cloud")
    seconds = on.seconds_until_status("DOWN")
    rig.open_far_end(on.far)
    if not on.is_ours:
        # Without kernel ESP, upstream never calls again.
        on.disconnect()
        on.connect()
    return {"The far end closes, to DOWN": seconds}


def reason(on: rig.Rig) -> Figures:
    def is_explained() -> bool:
        shown = on.api.show(rig.CONNECTIONS, on.connection_id)
        return bool(shown["status_reason"] == "AUTHENTICATION_FAILED")

    on.api.update(rig.CONNECTIONS, on.connection_id, psk="another")
    seconds = rig.seconds_until(is_explained, "the reason")
    on.api.update(rig.CONNECTIONS, on.connection_id, psk=rig.KEY)
    return {"A wrong key, to its reason": seconds}


def floor(on: rig.Rig) -> Figures:
    """What no agent can save: the request, and IKE between plain daemons."""

    def timed(action: Callable[[], object]) -> float:
        started = time.monotonic()
        action()
        return time.monotonic() - started

    _start_afresh(on)
    # The agent's work begins before the answer, and would slow the call down.
    agent = on.cloud.chassis[0].agent
    agent.signal(signal.SIGSTOP, group=True)
    request = timed(on.connect)
    agent.signal(signal.SIGCONT, group=True)
    on.settle()
    near = rig.caller(on.cloud, on.far)
    # So that no packet of the exchange waits for ARP.
    near.node.run("ping", "-c1", on.far.address)
    overhead = timed(lambda: near.control("--version", "--daemon"))
    exchange = timed(lambda: near.control("--initiate", "--child", "net0"))
    near.control("--terminate", "--ike", "cloud")
    near.delete()
    return {"Floor: the API call plus IKE": request + exchange - overhead}


def move(on: rig.Rig) -> Figures:
    path = f"{_routers_of(on, on.other_host())}/{on.router_id}"
    return {
        "Move, outage": _outage(on, lambda: on.cloud.api.call("PUT", path))
    }


def drain(on: rig.Rig) -> Figures:
    path = f"agents/{on.cloud.agent_id(on.host())}/vpn-drains"
    return {
        "Drain, outage": _outage(on, lambda: on.cloud.api.call("POST", path))
    }


def rebind(on: rig.Rig) -> Figures:
    old, new = _routers_of(on, on.host()), _routers_of(on, on.other_host())

    def unbind_and_bind() -> None:
        on.cloud.api.delete(old, on.router_id)
        on.cloud.api.call("POST", new, {"router_id": on.router_id})

    return {"Unbind, then bind, outage": _outage(on, unbind_and_bind)}


def kill(on: rig.Rig) -> Figures:
    host = on.host()
    pid = host.node.read(
        f"{host.router_folder(on.router_id)}/var/run/charon.pid"
    )
    host.node.run("kill", "-KILL", pid.strip())
    return {"Daemon killed, to traffic": on.seconds_until_traffic()}


def wrapper(on: rig.Rig) -> Figures:
    node, namespace = on.host().node, on.host().namespace(on.router_id)
    started = time.monotonic()
    # It refuses this command, once it has started and read the filters.
    argv = (WRAPPER, "--mount_paths=/:/", "--cmd=true")
    node.run(*argv, netns=namespace, check=False)
    return {"Start of the netns wrapper": time.monotonic() - started}


def _routers_of(on: rig.Rig, chassis: cloud.Chassis) -> str:
    return f"agents/{on.cloud.agent_id(chassis)}/vpn-routers"


def _outage(on: rig.Rig, action: Callable[[], object]) -> float:
    old = on.host()
    with on.site.vms[0].pinging(on.target, _PING_INTERVAL) as stream:
        action()
        waiting.wait_until(lambda: not old.hosts(on.router_id), "the move")
        on.settle()
        # So that the stream has a reply after the gap.
        time.sleep(5 * _PING_INTERVAL)
    return stream.longest_gap
