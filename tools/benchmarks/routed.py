"""A connection with two tunnels and BGP, on a network node with kernel ESP.

An outage is the longest gap between two replies.
"""

from collections.abc import Callable
from collections.abc import Iterator
import contextlib
import time

from tools.benchmarks import rig
from tools.benchmarks import usage
from tools.benchmarks.fleet import Figures
from tools.lab import farend
from tools.lab import hosts
from tools.lab import network_node
from tools.lab import routed
from tools.lab import sites

_PEER_CIDR = "10.8.0.0/13"
_MANY = [f"10.{12 + n // 256}.{n % 256}.0/24" for n in range(1000)]
_INTERVAL = 0.02
_CALLS = "benchmark-calls"
_COUNT_ROUTES = "ip -4 route show table all root 10.12.0.0/14 | wc -l"


class Site:
    """A router with a VM, and a far end that prefers its first tunnel."""

    def __init__(self, on: network_node.Cloud) -> None:
        self.cloud, create = on, on.api.create
        site = sites.build(on, "bench", ["10.64.0.0/24"], on.chassis[0])
        self.router_id, self._vm = site.router["id"], site.vms[0]
        service = create(rig.SERVICES, router_id=self.router_id)
        far = farend.RoutedFarEnd(
            on, ["10.8.0.0/24"], service["external_v4_ip"], tunnels=2
        )
        self.far, self._target = far.gateway.load(), far.hosts[0].address
        subnets = [site.subnets[0]["id"]]
        rows = {
            "vpnservice_id": service,
            "ikepolicy_id": create(
                "vpn/ikepolicies", ike_version="v2", **rig.PROPOSAL
            ),
            "ipsecpolicy_id": create("vpn/ipsecpolicies", **rig.PROPOSAL),
            "local_ep_group_id": create(
                rig.GROUPS, type="subnet", endpoints=subnets
            ),
            "peer_ep_group_id": create(
                rig.GROUPS, type="cidr", endpoints=[_PEER_CIDR]
            ),
        }
        self._links = {name: row["id"] for name, row in rows.items()}
        on.broker.copy_calls("ipsec_driver", _CALLS)

    def connect(self) -> None:
        fields = self.far.plan.cloud_fields()
        fields["bgp"]["max_prefixes"] = 2 * len(_MANY)
        row = self.cloud.api.create(rig.CONNECTIONS, **self._links, **fields)
        self.path = f"{rig.CONNECTIONS}/{row['id']}"

    def disconnect(self) -> None:
        """Wait for the daemons to go too, so that the next have to start."""
        self.cloud.api.call("DELETE", self.path)
        pids = self.cloud.machine.pids
        rig.seconds_until(
            lambda: not pids("charon") + pids("bird"), "the daemons to go", 1
        )

    def switch_to(self, plan: routed.Plan) -> None:
        """Start afresh, with these settings at both ends."""
        self.disconnect()
        self.far.load(plan)
        self.connect()

    def wait_for_traffic(self) -> None:
        rig.seconds_until(lambda: self._vm.ping(self._target, 0.05), "traffic")

    def settle(self) -> None:
        """Wait until both tunnels have routes, and the first is in use."""

        def is_whole() -> bool:
            row = self.cloud.api.call("GET", self.path)
            tunnels = row["ipsec_site_connection"]["tunnels"]
            return all(each["status"] == "ACTIVE" for each in tunnels)

        def uses_first() -> bool:
            reply = self.cloud.api.request("GET", f"{self.path}/routes")
            learned = reply.status == 200 and reply.body["routes"]["learned"]
            return {r["tunnel"] for r in learned or () if r["in_use"]} == {1}

        self.far.wait_for_routes()
        rig.seconds_until(lambda: is_whole() and uses_first(), "both", 0.5)
        self.wait_for_traffic()
        # BFD sends only one packet a second until its session is up.
        time.sleep(3)

    @contextlib.contextmanager
    def pinging(self) -> Iterator[hosts.PingStream]:
        with self._vm.pinging(self._target, _INTERVAL) as stream:
            time.sleep(5 * _INTERVAL)
            yield stream
            self.wait_for_traffic()
            time.sleep(5 * _INTERVAL)

    def calls(self) -> int:
        """Count the agents' calls to the server since the last count."""
        return len(self.cloud.broker.drain(_CALLS))


def measure(on: network_node.Cloud, runs: int) -> Figures:
    site = Site(on)
    site.connect()
    for case in (create, many_routes, close, restart, silence):
        yield from _runs(site, case, runs)
    site.switch_to(site.far.plan.but_bgp(bfd=True))
    yield from _runs(site, silence, runs)


def _runs(site: Site, case: Callable[[Site], Figures], runs: int) -> Figures:
    for _ in range(runs):
        site.settle()
        yield from case(site)


def create(site: Site) -> Figures:
    site.disconnect()
    site.calls()
    started = time.monotonic()
    site.connect()
    site.wait_for_traffic()
    seconds = time.monotonic() - started
    yield "Create, to a learned route and traffic, s", seconds
    site.settle()
    yield "Create, calls to the server", site.calls()
    yield "BIRD with one route, MiB", _bird_memory(site)


def many_routes(site: Site) -> Figures:
    """The far end announces them in both tunnels."""
    node, plan = site.cloud.network_node, site.far.plan
    namespace = node.namespace(site.router_id)

    def announce(prefixes: list[str]) -> float:
        started = time.monotonic()
        site.far.plan = plan.but(prefixes=[*plan.prefixes, *prefixes])
        site.far.load_bird(site.far.bird_conf())
        rig.seconds_until(
            lambda: (
                int(node.node.shell(_COUNT_ROUTES, netns=namespace))
                == len(prefixes)
            ),
            f"{len(prefixes)} routes",
            interval=0.1,
        )
        return time.monotonic() - started

    site.calls()
    yield "1,000 routes, into the kernel, s", announce(_MANY)
    time.sleep(2)
    yield "1,000 routes, calls to the server", site.calls()
    yield "BIRD with 1,000 routes, MiB", _bird_memory(site)
    announce([])


def close(site: Site) -> Figures:
    with site.pinging() as stream:
        site.far.close(1)
    yield "The far end closes the tunnel in use, outage, s", stream.longest_gap
    site.far.reopen(1)


def restart(site: Site) -> Figures:
    with site.pinging() as stream:
        site.cloud.machine.run("systemctl", "restart", site.cloud.unit)
        site.settle()
    yield "A restart of the agent, packets lost", stream.lost


def silence(site: Site) -> Figures:
    with contextlib.ExitStack() as fault, site.pinging() as stream:
        fault.enter_context(site.far.silent(1))
    bgp = site.far.plan.bgp
    assert bgp
    timer = "BFD" if bgp.bfd else f"hold time {bgp.hold_time} s"
    yield f"A silent tunnel, {timer}, outage, s", stream.longest_gap


def _bird_memory(site: Site) -> float:
    return usage.of_program(site.cloud.machine, "bird").mib
