"""Edits under traffic, from the client down, with an agent at both ends.

kernel/test_edits.py has every kind of edit, with every daemon.
"""

import contextlib

from tests.functional import selection
from tests.functional.cli import test_commands
from tests.functional.tunnels import case
from tests.functional.tunnels import test_reasons
from tools.lab import waiting

_ON = "vpn ipsec site connection"


class _Edits(test_reasons.Asking):
    def setUp(self):
        super().setUp()
        self.cli = test_commands.session(self.cloud)
        self.bystander, _ = self.join(self.a, self.c)
        self.ours, self.theirs = self.join(self.a, self.b)
        self.assert_carries_all(self.a, self.ours, self.b)
        self.assert_carries_all(self.a, self.bystander, self.c)

    @contextlib.contextmanager
    def losing_at_most(self, pings):
        source = self.a.hosts[0]
        with (
            source.pinging(self.c.hosts[0].address) as bystander,
            source.pinging(self.b.hosts[0].address) as stream,
        ):
            yield
            self.cli.run(f"{_ON} wait {self.ours} {self.theirs} --whole")
            waiting.wait_until(
                lambda: len(self.cloud.ike_sas(self.b.router_id)) == 1,
                "the old IKE SA to end",
            )
        self.assert_lossless(bystander)
        self.assertLessEqual(stream.lost, pings, stream.lost_at)
        self.assert_carries_all(self.a, self.ours, self.b)

    def edit_groups(self, verb):
        for connection, field, value in (
            (self.ours, "peer_ep_group_id", self.b.cidrs[1]),
            (self.theirs, "local_ep_group_id", self.b.site.subnets[1]["name"]),
        ):
            group = self.api.show(case.CONNECTIONS, connection)[field]
            self.cli.run(f"vpn endpoint group {verb} endpoint {group} {value}")
            yield

    def test_subnet_algorithms_and_key(self):
        a, b, both = self.a, self.b, (self.ours, self.theirs)
        with self.losing_at_most(0):
            list(self.edit_groups("add"))
            self.assert_carries(a, self.ours, a.hosts[0], b.hosts[1])
        policy = self.api.create(
            "vpn/ipsecpolicies", encryption_algorithm="aes-192", pfs="group14"
        )["id"]
        proposals = f"vpn ipsec policy proposals {policy}"
        self.cli.run(f"{proposals} --additional aes-128,sha512,group14")
        self.assertEqual(
            ["aes-192", "aes-128"],
            [each["Encryption"] for each in self.cli.json(proposals)],
        )
        with self.losing_at_most(1):
            for connection in both:
                self.cli.run(
                    f"{_ON} change policy {connection} --ipsecpolicy {policy}"
                )
                if connection == self.ours:
                    shown = self.wait_for_reason("CHANGE_PENDING", self.ours)
                    self.assertIn("no IPsec proposal", shown["status_detail"])
        with self.losing_at_most(0):
            # The SA has both subnets by now, and one end still wants both.
            for _ in self.edit_groups("remove"):
                self.assert_stops(a.hosts[0], b.hosts[1])
                self.assert_stops(b.hosts[1], a.hosts[0])
        with self.losing_at_most(1):
            rotate = f"{_ON} rotate key --grace-period 600"
            key = self.cli.json(f"{rotate} --generate {self.ours}")["psk"]
            self.wait_for_reason("CHANGE_PENDING", self.ours)
            self.cloud.controller.write("/root/key", key)
            self.cli.run(f"{rotate} --file /root/key {self.theirs}")
        for connection in both:
            shown = self.api.show(case.CONNECTIONS, connection)
            self.assertIsNone(shown["previous_key_expires_at"])
        for chassis in self.cloud.chassis:
            for secret in (key, case.KEY):
                self.assertNotIn(secret, chassis.agent.log())


@selection.ci("The openstack command is slow to start.")
class L3EditTest(_Edits, case.L3TestCase):
    pass


@selection.long("CI has OpenTofu and Heat on OVN.")
class OvnEditTest(_Edits, case.TunnelTestCase):
    pass
