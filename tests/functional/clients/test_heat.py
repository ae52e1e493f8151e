"""The manual's Heat template, from its first stack to its deletion."""

from tests.functional import selection
from tests.functional.clients import case
from tools.lab import heat


@selection.long("It installs Heat, and CI makes these edits with OpenTofu.")
class HeatTest(case.ClientTestCase):
    def update(self, **parameters):
        self.assertIn("UPDATE_COMPLETE", self.stack.apply(parameters))

    def test_each_update_under_traffic(self):
        heat.add_to(self.cloud)
        site, far = self.site, self.far
        template = case.TEMPLATES / "office.yaml"
        self.stack = heat.Stack(self.cloud.controller, template, self.api)
        verdict = self.stack.apply(
            {"router": site.router["id"], "subnet": site.subnets[0]["id"]}
            | {"peer_address": far.address, "peer_cidrs": far.cidrs[0]}
            | {"psk": case.KEY}
        )
        # The far end could not know our address yet.
        self.assertRegex(verdict, "CREATE_FAILED.*status DOWN")
        self.set_far_end()
        first = self.settled()
        self.update()
        self.assertEqual(first["id"], self.settled()["id"])
        self.assert_reaches(0, 0)
        with self.losing_at_most(0):
            self.update(peer_cidrs=",".join(far.cidrs))
            self.assert_reaches(0, 1)
        with self.losing_at_most(0):
            self.update(mtu=1400, initiator="response-only")
        with self.losing_at_most(1):
            self.update(dpd_interval=10)
        with self.losing_at_most(1):
            self.set_far_end(cipher="aes128")
            self.update(cipher="aes-128")
        with self.losing_at_most(1):
            self.assertIn("UPDATE_FAILED", self.stack.apply({"psk": "wrong"}))
            self.set_far_end(cipher="aes128", key="second")
            self.update(psk="second", peer_cidrs=far.cidrs[0])
        self.assertEqual("second", self.settled()["psk"])
        self.assert_stops(far.hosts[1], site.vms[0])
        self.assertIn("DELETE_COMPLETE", self.stack.delete())
        self.assert_nothing_is_left()
