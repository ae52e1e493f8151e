"""The manual's OpenTofu template, from its first apply to its destruction."""

from tests.functional import selection
from tests.functional.clients import case
from tools.lab import opentofu


@selection.long("It installs Keystone and OpenTofu, and takes a minute.")
class OpenTofuTest(case.ClientTestCase):
    def test_each_edit_under_traffic(self):
        site, far = self.site, self.far
        subnet_ids = [subnet["id"] for subnet in site.subnets]
        template = case.TEMPLATES / "office.tf"
        tofu = opentofu.Workspace(self.cloud.controller, template, self.user)
        fewer = {"subnet_ids": subnet_ids[:1], "peer_cidrs": far.cidrs[:1]}
        tofu.apply(
            fewer
            | {"router_id": site.router["id"], "peer_address": far.address}
            | {"psk": case.KEY}
        )
        self.set_far_end()
        first = self.settled()
        self.assert_reaches(0, 0)
        self.assertFalse(tofu.has_drift())
        with self.losing_at_most(0):
            tofu.apply({"subnet_ids": subnet_ids, "peer_cidrs": far.cidrs})
            self.assert_reaches(1, 1)
        with self.losing_at_most(1):
            tofu.apply({"cipher": "aes-128"})
            self.set_far_end(cipher="aes128")
        self.assertEqual("128", far.ike_sas()[0]["encr-keysize"])
        with self.losing_at_most(0):
            tofu.apply(fewer)
            self.assert_stops(site.vms[0], far.hosts[1])
            self.assert_stops(far.hosts[0], site.vms[1])
        for change in ({"lifetime": 7200}, {"dpd_interval": 10}):
            with self.losing_at_most(1):
                tofu.apply(change)
        self.set_far_end(cipher="aes128", key="second")
        tofu.apply({"psk": "second"})
        self.assertEqual(first["id"], self.settled()["id"])
        self.assert_reaches(0, 0)
        self.assertFalse(tofu.has_drift())
        tofu.run("destroy", "-auto-approve")
        self.assert_nothing_is_left()
