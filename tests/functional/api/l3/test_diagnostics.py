"""Reasons as the server stores them, and who may ask about a connection."""

import itertools

from tests.functional.api import case
from tests.functional.api.case import CONNECTIONS
from tests.functional.api.case import SERVICES
from tools.lab import waiting

_SPELLINGS = (CONNECTIONS, CONNECTIONS.replace("-", "_"))
_ACTIONS = {"diagnostics": "GET", "peer_config": "GET", "reset": "PUT"}
# No agent listens here, so an allowed request for one ends in 503.
_ALLOWED = {"diagnostics": 503, "peer_config": 200, "reset": 503}


class InquiryTest(case.L3TestCase):
    def setUp(self):
        super().setUp()
        self.row = self.connect(name="office")
        self.addCleanup(self.cloud.set_policy, {})

    def assert_answers(self, api, expected, body=None):
        for spelling, action in itertools.product(_SPELLINGS, _ACTIONS):
            method = _ACTIONS[action]
            path = f"{spelling}/{self.row['id']}/{action}"
            response = api.request(
                method, path, body if method == "PUT" else None
            )
            self.assertEqual(
                expected[action], response.status, (path, response)
            )

    def set_policy(self, rules, api, status):
        self.cloud.set_policy(rules)
        path = f"{CONNECTIONS}/{self.row['id']}/peer_config"
        waiting.wait_until(
            lambda: api.request("GET", path).status == status, "the new policy"
        )

    def test_access_on_both_spellings(self):
        reader = self.api.as_project("alice", ("reader",))
        hidden = dict.fromkeys(_ACTIONS, 404)
        for body in (None, {}, {"ipsec_site_connection": {"psk": "x"}}):
            self.assert_answers(self.user, _ALLOWED, body)
        self.assert_answers(self.admin, _ALLOWED)
        self.assert_answers(self.new_project(), hidden)
        self.assert_answers(reader, hidden)
        rules = {
            "get_ipsec_site_connection": "role:reader",
            "get_ipsec_site_connection:psk": "role:member",
        }
        self.set_policy(rules, reader, 403)
        self.assert_answers(
            reader, _ALLOWED | {"peer_config": 403, "reset": 403}
        )
        self.assert_answers(self.new_project(), hidden)
        own_rules = (
            "get_ipsec_site_connection_diagnostics",
            "get_ipsec_site_connection_peer_config",
            "reset_ipsec_site_connection",
        )
        self.set_policy(dict.fromkeys(own_rules, "!"), self.user, 403)
        self.assert_answers(self.user, dict.fromkeys(_ACTIONS, 403))

    def test_wrong_method_and_disabled_connection(self):
        self.user.update(CONNECTIONS, self.row["id"], admin_state_up=False)
        for spelling in _SPELLINGS:
            path = f"{spelling}/{self.row['id']}"
            for method, action in (
                ("GET", "reset"),
                ("DELETE", "diagnostics"),
            ):
                response = self.user.request(method, f"{path}/{action}")
                self.assertIn(response.status, (404, 405))
            with self.refused(409, "VPNConnectionNotRunning", "disabled"):
                self.user.call("PUT", f"{path}/reset")
        self.assertEqual("office", self.shown()["name"])

    def test_sheet_keeps_odd_text_on_its_line(self):
        key = ' a\n"b" }'
        self.user.update(CONNECTIONS, self.row["id"], psk=key)
        self.tamper("ipsec_site_connections", self.row["id"], peer_id='a"}#')
        path = f"{CONNECTIONS}/{self.row['id']}/peer_config"
        files = self.user.call("GET", path)["peer_config"]
        self.assertIn(r'" a\n\"b\" }" (as a JSON string)', files["text"])
        self.assertIn(f"secret = 0x{key.encode().hex()}\n", files["swanctl"])
        self.assertIn('id = "fqdn:#61227d23"\n', files["swanctl"])
        self.assertRegex(files["libreswan"], r"\A# Libreswan cannot .*\n\Z")

    def shown(self):
        return self.user.show(CONNECTIONS, self.row["id"])

    def report(self, status, code, ends_pending=True):
        entry = {"status": status, "updated_pending_status": ends_pending}
        why = {"status_reason": code, "status_detail": "Mend it."}
        listed = {self.row["id"]: entry | (why if code else {})}
        service = {"id": self.row["vpnservice_id"], "status": "ACTIVE"}
        self.agents.call(
            "update_status",
            status=[service | {"ipsec_site_connections": listed}],
        )

    def test_changes_are_stored_summed_up_and_announced_once(self):
        long_ago = "2020-01-01T00:00:00Z"
        self.assertIsNotNone(self.row["status_changed_at"])
        self.tamper(
            "ipsec_site_connections",
            self.row["id"],
            status_changed_at="2020-01-01",
        )
        self.report("DOWN", "SUBNET_MISMATCH", ends_pending=False)
        self.assertEqual(long_ago, self.shown()["status_changed_at"])
        for _ in range(2):
            self.report("DOWN", "SUBNET_MISMATCH")
        self.assertGreater(self.shown()["status_changed_at"], long_ago)
        listed = self.user.list(CONNECTIONS, status_reason="SUBNET_MISMATCH")
        self.assertEqual([self.row["id"]], [row["id"] for row in listed])
        (service,) = self.user.list(SERVICES, id=self.row["vpnservice_id"])
        self.assertEqual(
            "Connections up: 0 of 1. "
            "office is DOWN (SUBNET_MISMATCH): Mend it.",
            service["status_detail"],
        )
        self.report("ACTIVE", None)

        def announced():
            about = [
                each["payload"]["ipsec_site_connection"]
                for each in self.cloud.notifications()
                if each["event_type"] == "ipsec_site_connection.status_change"
            ]
            return [
                (
                    each["previous_status"],
                    each["status"],
                    each["status_reason"],
                )
                for each in about
                if each["id"] == self.row["id"]
            ]

        waiting.wait_until(lambda: len(announced()) >= 3, "the notifications")
        self.assertEqual(
            [
                ("PENDING_CREATE", "PENDING_CREATE", "SUBNET_MISMATCH"),
                ("PENDING_CREATE", "DOWN", "SUBNET_MISMATCH"),
                ("DOWN", "ACTIVE", None),
            ],
            announced(),
        )

    def test_router_without_an_agent_replaces_the_reason(self):
        self.report("DOWN", "SUBNET_MISMATCH")
        router_id = self.home.router_id
        self.addCleanup(self.tamper, "routers", router_id, admin_state_up=True)
        self.tamper("routers", router_id, admin_state_up=False)
        waiting.wait_until(
            lambda: self.shown()["status_reason"] == "AGENT_DOWN", "AGENT_DOWN"
        )

    def test_service_without_connections_says_so(self):
        shown = self.user.show(SERVICES, self.home.subnet_service["id"])
        self.assertIn("no connections", shown["status_detail"])
