"""`vpn connect` and `vpn disconnect`."""

import itertools
import logging

from keystoneauth1 import exceptions
import requests

from tests.api.case import CONNECTIONS
from tests.api.case import GROUPS
from tests.api.case import IKE_POLICIES
from tests.api.case import SERVICES
from tests.api.client import case

PEER = "--peer 203.0.113.9 --peer-cidr 10.2.0.0/24"


class ConnectTest(case.CommandTestCase):
    def setUp(self):
        super().setUp()
        self.at_home = f"connect office --router {self.home.router_id} {PEER}"
        self.at_spare = (
            f"connect office --router {self.spare.router_id} {PEER}"
        )

    def test_it_makes_everything_once_and_removes_it(self):
        group = self.user.create("security-groups", name="web")
        command = f"{self.at_spare} --security-group web"
        before = self.stored()
        with self.assertLogs("keystoneauth", logging.DEBUG) as logs:
            shown = self.json(command)
        row = self.row("office")
        service = self.user.show(SERVICES, row["vpnservice_id"])
        self.assertEqual(
            {
                "id": row["id"],
                "name": "office",
                "route_mode": "static",
                "local_address": service["external_v4_ip"],
                "local_id": service["external_v4_ip"],
                "local_cidrs": "10.5.0.0/24",
                "peer_cidrs": "10.2.0.0/24",
                "ike_version": "v2",
                "ike_algorithms": "aes-256, sha384, group15",
                "ike_lifetime": 28800,
                "ipsec_algorithms": "aes-256, sha384, group15",
                "ipsec_lifetime": 3600,
                "peer_address": "203.0.113.9",
                "peer_id": "203.0.113.9",
                "psk": row["psk"],
            },
            shown,
        )
        self.assertRegex(row["psk"], r"^[0-9a-f]{48}$")
        self.assertIn("vpn/ikepolicies", "".join(logs.output))
        self.assertNotIn(row["psk"], "".join(logs.output))
        self.assertEqual(["10.2.0.0/24"], self.let_in(group))

        made = self.stored()
        self.assertEqual(shown, self.json(command.replace(".0/24", ".7/24")))
        self.assertEqual((made, row), (self.stored(), self.row("office")))

        results = [each["Result"] for each in self.json("disconnect office")]
        self.assertEqual(["Removed"] * 7, results)
        self.assertEqual((before, []), (self.stored(), self.let_in(group)))
        self.assert_fails("disconnect office", "There is no connection")

    def let_in(self, group):
        rules = self.user.list(
            "security-group-rules",
            security_group_id=group["id"],
            direction="ingress",
        )
        return [rule["remote_ip_prefix"] for rule in rules]

    def test_what_it_did_not_make_or_another_uses_is_kept(self):
        group = self.user.create("security-groups")
        self.user.create(
            "security-group-rules",
            security_group_id=group["id"],
            direction="ingress",
            remote_ip_prefix="10.2.0.0/24",
        )
        self.create(IKE_POLICIES, name="office")
        before = self.stored()
        self.log_in(self.admin)
        shown = self.json(
            f"{self.at_home} --ipsecpolicy {self.home.ipsec['id']} "
            f"--security-group {group['id']}"
        )
        self.assertEqual("10.1.0.0/24, 10.1.1.0/24", shown["local_cidrs"])
        row = self.row("office")
        self.assertEqual(
            ("alice", self.home.service["id"]),
            (row["project_id"], row["vpnservice_id"]),
        )
        other = self.connect(name="mine", ikepolicy_id=row["ikepolicy_id"])
        for command in (
            f"disconnect {other['id']}",
            self.at_home.replace("office", "mine"),
        ):
            self.assert_fails(command, "was not made by a connect command")
        self.user.update(CONNECTIONS, row["id"], name="renamed")
        self.assert_fails("disconnect renamed", "no connection 'renamed' in")
        removed = self.json("disconnect renamed --project alice")
        kept = [each["ID"] for each in removed if "Kept" in each["Result"]]
        self.assertEqual([row["ikepolicy_id"]], kept)
        self.user.delete(CONNECTIONS, other["id"])
        self.assert_fails("disconnect office", "no connection 'office' in")
        self.json("disconnect office --project alice")
        self.assertEqual(before, self.stored())
        self.assertEqual(["10.2.0.0/24"], self.let_in(group))

    def test_shared_rule_stays_until_the_last_connection_goes(self):
        group = self.user.create("security-groups")
        first = f"{self.at_home} --security-group {group['id']}"
        self.json(f"{first} --peer-cidr 10.3.0.0/24")
        self.json(f"{first.replace('office', 'spare')} --peer 203.0.113.8")
        self.json("disconnect office")
        self.assertEqual(["10.2.0.0/24"], self.let_in(group))
        self.json("disconnect spare")
        self.assertEqual([], self.let_in(group))

    def test_other_settings_under_the_same_name_are_refused(self):
        self.json(self.at_home)
        key = self.save("key", "another key\r\n")
        for more, words in (
            ("--peer 203.0.113.8", "peer_address is 203.0.113.9"),
            ("--peer-cidr 10.3.0.0/24", "peer CIDRs is ['10.2.0.0/24']"),
            (
                "--ike aes-128,sha384,group15",
                "encryption_algorithm is aes-256",
            ),
            (f"--subnet {self.home.subnets[0]['id']}", "subnets is"),
            (f"--key-file {key}", "psk is another"),
        ):
            said = self.assert_fails(f"{self.at_home} {more}", words)
            self.assertNotIn(self.row("office")["psk"], said)

    def test_refusal_leaves_nothing(self):
        self.assert_fails(f"{self.at_spare} --peer 203.0.113", "peer_address")
        for more, words in (
            ("--peer-cidr 10.0.0/8", "is not a CIDR"),
            ("--peer-cidr 0.0.0.0/0 --security-group x", "the internet in"),
            ("--peer %any", "needs --peer-id"),
            ("--hold-time 9", "--hold-time is for BGP"),
            ("--key-file /nowhere", "No such file"),
            ("--security-group none", "no security group 'none'"),
        ):
            self.assert_fails(f"{self.at_home} {more}", words)

    def break_after(self, posts, error, for_good=False):
        """Lose the reply to that POST, and perhaps to all later requests."""
        counter = itertools.count(1)

        def fail(*args, **kwargs):
            raise error

        def lose(request):
            if request.method == "POST" and next(counter) == posts:
                if for_good:
                    self.transport.send = fail
                raise error

        self.transport.after = lose

    def test_lost_reply_or_interrupt_at_any_step_leaves_nothing(self):
        before = self.stored()
        group = self.user.create("security-groups")
        for posts in range(1, 7):
            error = KeyboardInterrupt if posts % 2 else requests.ReadTimeout
            self.break_after(posts, error())
            with self.assertRaises((error, exceptions.ConnectionError)):
                self.execute(f"{self.at_home} --security-group {group['id']}")
            self.assertEqual((before, []), (self.stored(), self.let_in(group)))

    def test_next_run_clears_what_could_not_be_undone(self):
        groups = len(self.user.list(GROUPS))
        for command, left in (("disconnect office", 0), (self.at_home, 2)):
            self.break_after(4, requests.ConnectionError(), for_good=True)
            said = self.execute(self.at_home).stderr
            self.assertIn("Try: openstack vpn disconnect office", said)
            self.assertEqual(groups + 2, len(self.user.list(GROUPS)))
            self.log_in(self.user)
            self.json(command)
            self.assertEqual(groups + left, len(self.user.list(GROUPS)))

    def test_settings_come_before_the_wait_and_outlast_it(self):
        self.set_policy({"get_ipsec_site_connection:psk": "role:admin"})
        result = self.execute(f"{self.at_home} --wait --timeout 0")
        self.assertEqual(1, result.status)
        self.assertIn("office is PENDING_CREATE", result.stderr)
        self.assertIn(self.row("office")["psk"], result.stdout)
        self.assertNotIn("psk", self.json(self.at_home))
