"""A cloud with Keystone, a member's site, and an office to connect it to."""

import contextlib
import dataclasses
import itertools
import types

from tests.functional.tunnels import case
from tests.functional.tunnels import swanctl_conf
from tools.lab import cloud
from tools.lab import keystone
from tools.lab import sites
from tools.lab import spec
from tools.lab import venvs
from tools.lab import waiting

TEMPLATES = venvs.CHECKOUT / "docs/templates"
KEY = case.KEY
_serials = itertools.count()


@dataclasses.dataclass(frozen=True)
class _Spec(spec.Spec):
    pass


class _Cloud(cloud.Cloud):
    def boot(self):
        waiting.together(keystone.VENV.install, super().boot)
        keystone.add_to(self)
        return self


class ClientTestCase(case.TunnelTestCase):
    spec = _Spec("ovn", chassis=1, agent_options=case.AGENT_OPTIONS)
    kind = _Cloud

    def setUp(self):
        super().setUp()
        self.user = f"member{next(_serials)}"
        self.api = keystone.add_member(self.cloud, self.user)
        cidrs = ["10.1.0.0/24", "10.1.1.0/24"]
        self.site = sites.build(
            self.cloud, "home", cidrs, self.cloud.chassis[0], self.api
        )
        self.far = self.far_end("10.9.0.0/24", "10.9.1.0/24")

    def set_far_end(self, **settings):
        """It takes any of the subnets in one SA, and keeps its live SAs."""
        (service,) = self.api.list(case.SERVICES)
        end = types.SimpleNamespace(address=service["external_v4_ip"])
        pairs = [(",".join(self.far.cidrs), ",".join(self.site.cidrs))]
        self.far.load(swanctl_conf.render(self.far, end, pairs, **settings))

    def settled(self):
        """Give the one connection, once its last edit has fully arrived."""

        def done():
            rows = self.api.list(case.CONNECTIONS)
            states = [
                (
                    row["status"],
                    row["status_reason"],
                    row["observed_generation"],
                )
                for row in rows
            ]
            is_done = states == [("ACTIVE", None, rows[0]["generation"])]
            return rows[0] if is_done else None

        return waiting.wait_until(done, "the edit to be applied", timeout=60)

    def assert_reaches(self, vm, host):
        def received():
            return sum(sa.packets_in for sa in self.far.child_sas())

        def carried():
            before = received()
            answered = self.site.vms[vm].ping(self.far.hosts[host].address)
            return answered and received() > before

        waiting.wait_until(carried, "traffic in the tunnel")

    @contextlib.contextmanager
    def losing_at_most(self, pings):
        with self.site.vms[0].pinging(self.far.hosts[0].address) as stream:
            yield
            self.settled()
            waiting.wait_until(
                lambda: len(self.far.ike_sas()) == 1, "the old IKE SA to end"
            )
        self.assertLessEqual(stream.lost, pings, stream.lost_at)
        self.assert_reaches(0, 0)

    def assert_nothing_is_left(self):
        for kind in ("vpnservices", "ikepolicies", "ipsecpolicies"):
            self.assertEqual([], self.api.list(f"vpn/{kind}"))
        self.assertEqual([], self.api.list(case.GROUPS))
        waiting.wait_until(lambda: not self.far.ike_sas(), "the tunnel to end")
