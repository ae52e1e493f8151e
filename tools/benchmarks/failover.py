"""Crashes and partitions under traffic. An outage is a gap between replies.

On OVN, the first chassis has the VM, so it is never the one that fails.
"""

from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import time

from tools.benchmarks import rig
from tools.benchmarks import usage
from tools.benchmarks.cases import Figures
from tools.lab import cloud
from tools.lab import fabric
from tools.lab import hosts
from tools.lab import vrrp
from tools.lab import waiting

_INTERVAL = 0.05
_MANAGEMENT_CUT = 100
# After a fault, the old host gets this long to disturb the new one.
_AFTERMATH = 8
_SET_LINKS = """
for link in $(ls /sys/class/net | grep -E "^(ha|qr)-"); do
    ip link set "$link" "$1"
done
"""


def crash(on: rig.Rig) -> Figures:
    return {"A node with one router crashes": _crash(on)}


def crash_responder(on: rig.Rig) -> Figures:
    with _response_only(on):
        return {"A node crashes under a response-only tunnel": _crash(on)}


def drain_responder(on: rig.Rig) -> Figures:
    path = f"agents/{on.cloud.agent_id(on.host())}/vpn-drains"
    with _response_only(on), _pinging(on) as stream:
        on.cloud.api.call("POST", path)
        on.settle()
    return {"A drain of a response-only tunnel": stream.longest_gap}


def cut_off(on: rig.Rig) -> Figures:
    node = _gather([on]).node
    with contextlib.ExitStack() as fault:
        with _pinging(on) as stream:
            fault.enter_context(
                on.cloud.fabric.cut(node, fabric.MANAGEMENT, fabric.TUNNELS)
            )
            on.seconds_until_traffic()
        with _pinging(on) as afterwards:
            time.sleep(_AFTERMATH)
            fault.close()
            on.settle()
    return {
        "Management and tunnels are cut": stream.longest_gap,
        "The same: packets lost afterwards, count": afterwards.lost,
    }


def management_cut(on: rig.Rig) -> Figures:
    node = _gather([on]).node
    with _pinging(on) as stream:
        with on.cloud.fabric.cut(node, fabric.MANAGEMENT):
            time.sleep(_MANAGEMENT_CUT)
        on.settle()
    lost = 100 * stream.lost / stream.sent
    return {f"Management is cut for {_MANAGEMENT_CUT} s: lost, %": lost}


def crash_many(rigs: Sequence[rig.Rig]) -> Figures:
    """The far end pings each router's own address, through its tunnel."""
    on, far = rigs[0].cloud, rigs[0].far.hosts[0]
    targets = [each.site.subnets[0]["gateway_ip"] for each in rigs]
    doomed = _gather(rigs)
    for target in targets:
        far.wait_for_reply(target)
    # The API's workers still have an event to handle for each moved port.
    usage.until_quiet(on.servers["api"], window=3)
    streams = [far.pinging(target, 0.25).start() for target in targets]
    with _crashed(on, doomed):
        rig.seconds_until(lambda: not _routers_of(on, doomed), "the moves", 1)
        for target in targets:
            far.wait_for_reply(target)
        time.sleep(1)
        for stream in streams:
            stream.stop()
    worst = max(stream.longest_gap for stream in streams)
    return {f"A node with {len(rigs)} routers crashes": worst}


def vrrp_split(on: rig.Rig) -> Figures:
    def spis() -> set[str]:
        return {sa.spi_in for sa in on.far.child_sas()}

    before = spis()
    with vrrp.split(on.cloud, on.router_id):
        waiting.wait_until(lambda: spis() - before, "the second primary's SA")
        time.sleep(_AFTERMATH / 2)
        stream = _stream(on).start()
    time.sleep(_AFTERMATH / 2)
    on.settle()
    stream.stop()
    last_loss = max(stream.lost_at, default=0)
    return {"A VRRP split heals, to the last lost packet": last_loss}


def primary_dies(on: rig.Rig) -> Figures:
    node, vm = on.host().node, on.site.vms[0]
    namespace = f"qrouter-{on.router_id}"
    plain = vm.pinging(fabric.GATEWAY_V4, _INTERVAL)
    with plain, _pinging(on) as stream:
        node.shell(_SET_LINKS, "down", netns=namespace)
        on.seconds_until_traffic()
        vm.wait_for_reply(fabric.GATEWAY_V4)
    node.shell(_SET_LINKS, "up", netns=namespace)
    # Until then, the old primary may still hold an election.
    time.sleep(_AFTERMATH / 2)
    beyond = stream.longest_gap - plain.longest_gap
    return {"The primary dies: outage beyond the router's own": beyond}


def _crash(on: rig.Rig) -> float:
    doomed = _gather([on])
    with contextlib.ExitStack() as fault, _pinging(on) as stream:
        fault.enter_context(_crashed(on.cloud, doomed))
        on.seconds_until_traffic()
    return stream.longest_gap


@contextlib.contextmanager
def _crashed(on: cloud.Cloud, doomed: cloud.Chassis) -> Iterator[None]:
    """Crash the chassis, and replace it with a new one at the end."""
    agent_id = on.agent_id(doomed)
    doomed.node.crash()
    yield
    on.api.delete("agents", agent_id)
    on.add_chassis()


def _routers_of(on: cloud.Cloud, chassis: cloud.Chassis) -> int:
    listed = on.api.list("vpn/agent-registrations")
    return sum(a["routers"] for a in listed if a["host"] == chassis.name)


def _gather(rigs: Sequence[rig.Rig]) -> cloud.Chassis:
    """Bring all routers to the newest chassis, and give that."""
    on = rigs[0].cloud
    *others, doomed = on.live_chassis()
    on.wait_for_quick_failover()
    agent_ids = [on.agent_id(each) for each in others]
    for id_ in agent_ids:
        path = f"vpn/agent-registrations/{id_}"
        on.api.call("PUT", path, {"agent_registration": {"enabled": False}})
    for id_ in agent_ids:
        on.api.call("POST", f"agents/{id_}/vpn-drains")
    for id_ in agent_ids:
        path = f"vpn/agent-registrations/{id_}"
        on.api.call("PUT", path, {"agent_registration": {"enabled": True}})
    waiting.wait_until(
        lambda: _routers_of(on, doomed) == len(rigs), "all routers to move"
    )
    rigs[0].settle()
    return doomed


@contextlib.contextmanager
def _response_only(on: rig.Rig) -> Iterator[None]:
    on.api.update(rig.CONNECTIONS, on.connection_id, initiator="response-only")
    yield
    on.api.update(
        rig.CONNECTIONS, on.connection_id, initiator="bi-directional"
    )


def _stream(on: rig.Rig) -> hosts.PingStream:
    return on.site.vms[0].pinging(on.target, _INTERVAL)


@contextlib.contextmanager
def _pinging(on: rig.Rig) -> Iterator[hosts.PingStream]:
    """Make sure that the stream has replies on both sides of any gap."""
    with _stream(on) as stream:
        time.sleep(5 * _INTERVAL)
        yield stream
        time.sleep(5 * _INTERVAL)
