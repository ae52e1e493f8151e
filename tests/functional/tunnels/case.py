"""What the tests with packets share: three sites, and ways to join them."""

import dataclasses
import functools
import itertools

from tests.functional import cloud
from tests.functional.tunnels import swanctl_conf
from tools.lab import farend
from tools.lab import sites
from tools.lab import spec
from tools.lab import waiting

CONNECTIONS = "vpn/ipsec-site-connections"
SERVICES = "vpn/vpnservices"
GROUPS = "vpn/endpoint-groups"

GRACE_PERIOD = 6
KEY = swanctl_conf.KEY
PROPOSAL = {
    "auth_algorithm": "sha256",
    "encryption_algorithm": "aes-256",
    "pfs": "group14",
}
# The timers are out of reach, so a test passes only if events drive it.
AGENT_OPTIONS = {
    "ipsec": {
        "first_status_grace_period": GRACE_PERIOD,
        "ipsec_status_check_interval": 3600,
        "resync_interval": 3600,
        "enable_detailed_logging": True,
    }
}
_TRACES = """
ls -d "$1"* || true
for pid in $(pgrep --exact charon); do
    grep --quiet "$1" "/proc/$pid/environ" && echo "charon $pid"
done
for namespace in "qrouter-$2" "snat-$2"; do
    ip netns exec "$namespace" sh -c \\
        'iptables-save; ip6tables-save; ip -4 rule; ip -6 rule; ip link' |
        grep -E 'ipsec|500,4500|vpnaas|vpn-|^21[0-3]:|goto|blackhole' || true
done
"""


@dataclasses.dataclass
class End:
    """A site and one of its VPN services."""

    site: sites.Site
    service: dict

    @property
    def router_id(self):
        return self.site.router["id"]

    @property
    def address(self):
        return self.service["external_v4_ip"]

    @property
    def cidrs(self):
        return self.site.cidrs

    @property
    def hosts(self):
        return self.site.vms


def add_service(api, site):
    return End(site, api.create(SERVICES, router_id=site.router["id"]))


@functools.cache
def _shared_ends(on):
    def build(number, subnets):
        cidrs = [f"10.{number}.{index}.0/24" for index in range(subnets)]
        chassis = on.chassis[number % len(on.chassis)]
        return sites.build(on, f"site{number}", cidrs, chassis)

    # The services come one by one, so that they are spread over the agents.
    built = waiting.together(
        lambda: build(1, subnets=2),
        lambda: build(2, subnets=2),
        lambda: build(3, subnets=1),
    )
    return [add_service(on.api, site) for site in built]


@functools.cache
def _policy(on, collection, **fields):
    return on.api.create(f"vpn/{collection}", **PROPOSAL | fields)["id"]


class TunnelTestCase(cloud.CloudTestCase):
    """Sites a, b and c are shared. Each test starts with no connection."""

    spec = spec.Spec("ovn", agent_options=AGENT_OPTIONS)

    def setUp(self):
        super().setUp()
        self.addOnException(self._keep_daemon_logs)

    def _keep_daemon_logs(self, exc_info):
        for chassis in self.cloud.chassis:
            logs = f"{chassis.router_folder('*')}/{{log,var/run}}/*.log"
            chassis.node.shell(f"tail -n 200 {logs} > /lab/charon.log || true")

    @property
    def a(self):
        return _shared_ends(self.cloud)[0]

    @property
    def b(self):
        return _shared_ends(self.cloud)[1]

    @property
    def c(self):
        return _shared_ends(self.cloud)[2]

    def new_end(self, *cidrs, **router):
        site = sites.build(
            self.cloud, "passing", cidrs, self.cloud.chassis[0], **router
        )
        return add_service(self.api, site)

    def delete_end(self, end, connection):
        """Delete the VPN and, without a pause, its router."""
        stored = self.api.show(CONNECTIONS, connection)
        self.api.delete(CONNECTIONS, connection)
        self.api.delete(GROUPS, stored["local_ep_group_id"])
        self.api.delete(SERVICES, end.service["id"])
        end.site.delete()

    def other_than(self, chassis):
        (other,) = (each for each in self.cloud.chassis if each != chassis)
        return other

    def far_end(self, *cidrs):
        end = farend.FarEnd(self.cloud, cidrs)
        self.addCleanup(end.delete)
        return end

    def group(self, type, endpoints):
        return self.api.create(GROUPS, type=type, endpoints=endpoints)["id"]

    def local_group(self, end, subnets):
        ids = [subnet["id"] for subnet in end.site.subnets[:subnets]]
        return self.group("subnet", ids)

    def connect(self, end, peer, subnets=1, ike=None, ipsec=None, **fields):
        """Create one side's connection, over its first subnets."""
        ike = {"ike_version": "v2", **(ike or {})}
        connection = self.api.create(
            CONNECTIONS,
            **{
                "vpnservice_id": end.service["id"],
                "ikepolicy_id": _policy(self.cloud, "ikepolicies", **ike),
                "ipsecpolicy_id": _policy(
                    self.cloud, "ipsecpolicies", **(ipsec or {})
                ),
                "local_ep_group_id": self.local_group(end, subnets),
                "peer_ep_group_id": self.group("cidr", peer.cidrs[:subnets]),
                "peer_address": peer.address,
                "peer_id": peer.address,
                **({} if "peer_ca_id" in fields else {"psk": KEY}),
                **fields,
            },
        )
        path = f"{CONNECTIONS}/{connection['id']}"
        self.addCleanup(self.api.request, "DELETE", path)
        return connection["id"]

    def join(self, one, other, **settings):
        """Connect both sides, and wait until both are ACTIVE."""
        both = [
            self.connect(one, other, **settings),
            self.connect(other, one, **settings),
        ]
        self.wait_for("ACTIVE", *both)

        def ike_sas(end, peer):
            return [
                (sa["initiator-spi"], bool(sa["child-sas"]))
                for sa in self.cloud.ike_sas(end.router_id)
                if sa["remote-host"] == peer.address
                # A call that its initiator has given up stays for 30 s.
                and (sa["state"] != "CONNECTING" or "initiator" in sa)
            ]

        def agree_on_one():
            ours = ike_sas(one, other)
            return (
                len(ours) == 1 and ours[0][1] and ours == ike_sas(other, one)
            )

        # Both ends dial, and it takes them a second to drop the spare SA.
        waiting.wait_until(agree_on_one, "both ends to agree on one IKE SA")
        return both

    def update(self, connection, **fields):
        self.api.update(CONNECTIONS, connection, **fields)

    def disable_service(self, end):
        self.addCleanup(self.enable_service, end)
        self.api.update(SERVICES, end.service["id"], admin_state_up=False)

    def enable_service(self, end):
        self.api.update(SERVICES, end.service["id"], admin_state_up=True)

    def status(self, id, collection=CONNECTIONS):
        return self.api.show(collection, id)["status"]

    def wait_for(self, status, *ids, collection=CONNECTIONS):
        """Return every status that was seen on the way."""
        seen = set()

        def arrived():
            now = {self.status(id, collection) for id in ids}
            seen.update(now)
            return now == {status}

        waiting.wait_until(arrived, f"{ids} to be {status}", timeout=45)
        return seen

    def chassis(self, end):
        return waiting.wait_until(
            lambda: self.cloud.chassis_of(end.router_id), "a VPN namespace"
        )

    def move(self, end, chassis):
        """Give its router to another VPN agent. Only OVN has those."""
        routers = f"agents/{self.cloud.agent_id(chassis)}/vpn-routers"
        self.api.call("PUT", f"{routers}/{end.router_id}")

    def reconfigure_agent(self, chassis, options):
        """Restart the agent with these options, for this test only."""
        self.addCleanup(self.restart_agent, chassis, {})
        self.restart_agent(chassis, options)

    def restart_agent(self, chassis, options):
        chassis.agent.configure(options)
        chassis.agent.restart()

    def daemon_pid(self, end):
        chassis = self.chassis(end)
        folder = chassis.router_folder(end.router_id)
        return int(chassis.node.read(f"{folder}/var/run/charon.pid"))

    def spis(self, end, connection=""):
        sas = self.cloud.child_sas(end.router_id, connection)
        return {sa.spi_in for sa in sas}

    def assert_carries(self, end, connection, source, target):
        """A ping is answered, and this connection's SAs counted it."""

        def counters():
            # An SA that has been rekeyed may still be the one that receives.
            children = [
                child
                for sa in self.cloud.ike_sas(end.router_id)
                for child in sa["child-sas"].values()
                if child["name"].startswith(connection)
            ]
            return [
                sum(int(child.get(counter, 0)) for child in children)
                for counter in ("packets-out", "packets-in")
            ]

        def counted():
            out, back = counters()
            answered = source.ping(target.address, timeout=0.5)
            new_out, new_back = counters()
            return answered and new_out > out and new_back > back

        waiting.wait_until(
            counted,
            f"{source.address} to reach {target.address} by {connection}",
        )

    def assert_far_end_counts(self, end, far, timeout=30):
        """A ping is answered, and the far end's SAs counted it."""

        def received():
            return sum(sa.packets_in for sa in far.child_sas())

        def carried():
            before = received()
            answered = end.hosts[0].ping(far.hosts[0].address, 0.5)
            return answered and received() > before

        waiting.wait_until(carried, "traffic in the tunnel", timeout)

    def connect_far_end(self, end, cidr="10.9.0.0/24"):
        """Give a new far end and the connection to it, once that is up."""
        far = self.far_end(cidr)
        far.load(swanctl_conf.render(far, end))
        ours = self.connect(end, far)
        self.wait_for("ACTIVE", ours)
        self.assert_far_end_counts(end, far)
        return far, ours

    def assert_carries_all(self, end, connection, peer, subnets=1):
        for source, target in itertools.product(
            end.hosts[:subnets], peer.hosts[:subnets]
        ):
            self.assert_carries(end, connection, source, target)

    def assert_stops(self, source, target):
        waiting.wait_until(
            lambda: not source.ping(target.address, timeout=0.3),
            f"the traffic to {target.address} to stop",
        )
        self.assertFalse(source.ping(target.address, timeout=0.5))

    def assert_cut(self, source, target):
        """Traffic stops, and none of it shows outside in clear.

        First wait for a status: an L3 agent that has not yet heard of a new
        connection routes its traffic like any other.
        """
        with self.cloud.capture(f"host {target.address}") as outside:
            self.assert_stops(source, target)
        self.assertEqual([], outside.packets())

    def assert_switched_off(self, source, target):
        """What becomes of the traffic of a disabled connection."""
        self.assert_cut(source, target)

    def assert_lossless(self, stream):
        self.assertGreater(stream.sent, 5)
        self.assertEqual([], stream.lost_at)


class L3TestCase(TunnelTestCase):
    spec = spec.Spec("l3", agent_options=AGENT_OPTIONS)

    def restart_agent(self, chassis, options):
        chassis.agent.configure(options)
        # Neutron's L3 agent takes up to half a minute to obey SIGTERM.
        chassis.agent.kill()
        chassis.agent.start()

    def assert_switched_off(self, source, target):
        """The router treats it like any other, and no one answers."""
        self.assert_stops(source, target)

    def traces(self, chassis, router_id):
        """Whatever the router's VPN has on this chassis."""
        folder = chassis.router_folder(router_id)
        return chassis.node.shell(_TRACES, folder, router_id).splitlines()

    def wait_until_clean(self, chassis, router_id):
        waiting.wait_until(
            lambda: not self.traces(chassis, router_id),
            f"the VPN to leave {chassis.name}",
        )
