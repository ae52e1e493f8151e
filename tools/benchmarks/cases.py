"""Each case starts with a working tunnel, leaves one, and gives seconds."""

from collections.abc import Callable
import time

from tools.benchmarks import rig
from tools.lab import cloud
from tools.lab import waiting

Figures = dict[str, float]
Case = Callable[[rig.Rig], Figures]

_PING_INTERVAL = 0.02
_SET_HA_LINK = 'ip link set "$(ls /sys/class/net | grep ^ha-)" "$1"'


def create(on: rig.Rig) -> Figures:
    on.disconnect()
    # The daemon's start is part of it.
    folder = on.cloud.chassis[0].router_folder(on.router_id)
    rig.seconds_until(
        lambda: (
            not any(c.node.exists(folder) for c in on.cloud.live_chassis())
        ),
        "the daemon to go",
    )
    on.connect()
    return {"Create to ACTIVE": on.seconds_until_status("ACTIVE")}


def change(on: rig.Rig) -> Figures:
    on.api.update(rig.CONNECTIONS, on.connection_id, admin_state_up=False)
    on.seconds_until_status("DOWN")
    on.api.update(rig.CONNECTIONS, on.connection_id, admin_state_up=True)
    return {"A change to its effect on traffic": on.seconds_until_traffic()}


def close(on: rig.Rig) -> Figures:
    on.far.load("")
    on.far.control("--terminate", "--ike", "cloud")
    seconds = on.seconds_until_status("DOWN")
    on.open_far_end()
    return {"The far end closes, to DOWN": seconds}


def move(on: rig.Rig) -> Figures:
    path = f"{_routers_of(on, on.other_host())}/{on.router_id}"
    return {"Move, outage": _outage(on, lambda: on.api.call("PUT", path))}


def drain(on: rig.Rig) -> Figures:
    path = f"agents/{on.cloud.agent_id(on.host())}/vpn-drains"
    return {"Drain, outage": _outage(on, lambda: on.api.call("POST", path))}


def rebind(on: rig.Rig) -> Figures:
    old, new = _routers_of(on, on.host()), _routers_of(on, on.other_host())

    def unbind_and_bind() -> None:
        on.api.delete(old, on.router_id)
        on.api.call("POST", new, {"router_id": on.router_id})

    return {"Unbind, then bind, outage": _outage(on, unbind_and_bind)}


def crash(on: rig.Rig) -> Figures:
    doomed = on.cloud.add_chassis()
    agent_id = on.cloud.agent_id(doomed)
    on.api.call("PUT", f"{_routers_of(on, doomed)}/{on.router_id}")
    on.settle()
    started = time.monotonic()
    doomed.node.crash()
    rig.seconds_until(
        lambda: not on.api.show("agents", agent_id)["alive"], "the verdict"
    )
    figures = {"Node crash, from the verdict": on.seconds_until_traffic()}
    figures["Node crash, in all"] = time.monotonic() - started
    on.api.delete("agents", agent_id)
    return figures


def vrrp(on: rig.Rig) -> Figures:
    old, new = on.host(), on.other_host()
    namespace, words = f"qrouter-{on.router_id}", "transitioned to primary"
    promotions = new.agent.log().count(words)
    old.node.shell(_SET_HA_LINK, "down", netns=namespace)
    rig.seconds_until(
        lambda: new.agent.log().count(words) > promotions, "the promotion"
    )
    seconds = on.seconds_until_traffic()
    old.node.shell(_SET_HA_LINK, "up", netns=namespace)
    return {"VRRP failover, from Neutron's hook": seconds}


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
    argv = ("neutron-vpn-netns-wrapper", "--mount_paths=/:/", "--cmd=true")
    node.run(*argv, netns=namespace, check=False)
    return {"Start of the netns wrapper": time.monotonic() - started}


def _routers_of(on: rig.Rig, chassis: cloud.Chassis) -> str:
    return f"agents/{on.cloud.agent_id(chassis)}/vpn-routers"


def _outage(on: rig.Rig, action: Callable[[], object]) -> float:
    old = on.host()
    with on.vm.pinging(on.target, _PING_INTERVAL) as stream:
        action()
        waiting.wait_until(lambda: not old.hosts(on.router_id), "the move")
        on.settle()
        # So that the stream has a reply after the gap.
        time.sleep(5 * _PING_INTERVAL)
    return stream.longest_gap


BY_PROFILE: dict[str, list[Case]] = {
    "ovn": [create, change, close, kill, wrapper, move, drain, rebind, crash],
    "l3": [create, change, close, kill, vrrp],
}
