"""Reasons as the server stores them, and who may ask about a connection."""

import itertools

import oslo_messaging

from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.case import SERVICES

_SPELLINGS = (CONNECTIONS, CONNECTIONS.replace("-", "_"))
_ACTIONS = {"diagnostics": "GET", "peer_config": "GET", "reset": "PUT"}
# No agent answers here, so an allowed request for one ends in 503.
_ALLOWED = {"diagnostics": 503, "peer_config": 200, "reset": 503}


class InquiryTest(case.L3TestCase):
    def setUp(self):
        super().setUp()
        self.row = self.connect(name="office")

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

    def test_access_on_both_spellings(self):
        reader = self.admin.as_project("alice", ("reader",))
        hidden = dict.fromkeys(_ACTIONS, 404)
        for body in (None, {}, {"ipsec_site_connection": {"psk": "x"}}):
            self.assert_answers(self.user, _ALLOWED, body)
        self.assert_answers(self.admin, _ALLOWED)
        self.assert_answers(self.stranger, hidden)
        self.assert_answers(
            reader, _ALLOWED | {"peer_config": 403, "reset": 403}
        )
        own_rules = (
            "get_ipsec_site_connection_diagnostics",
            "get_ipsec_site_connection_peer_config",
            "reset_ipsec_site_connection",
        )
        self.set_policy(dict.fromkeys(own_rules, "!"))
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

    def test_answer_comes_from_the_primary_of_an_ha_router(self):
        self.l3_agents.bind(self.home.router_id, *case.HOSTS)

        def answer(message):
            is_primary = message.host == "south"
            return {"asked": message.arguments} if is_primary else None

        self.broker.agent_methods = {
            "get_connection_diagnostics": answer,
            "reset_connection": answer,
        }
        path = f"{CONNECTIONS}/{self.row['id']}"
        asked = {
            "router_id": self.home.router_id,
            "connection_id": self.row["id"],
        }
        found = self.user.call("GET", f"{path}/diagnostics")["diagnostics"]
        self.assertEqual(
            ("PENDING_CREATE", asked), (found["status"], found["asked"])
        )
        self.assertEqual(
            {"reset": {"asked": asked}}, self.user.call("PUT", f"{path}/reset")
        )

    def test_missing_answer_is_explained(self):
        path = f"{CONNECTIONS}/{self.row['id']}/diagnostics"
        errors = oslo_messaging.exceptions
        for outage, why in (
            (None, "no agent runs it yet"),
            (errors.MessagingTimeout(""), "did not answer within"),
            (errors.MessageUndeliverable("", "", "", ""), "is not running"),
            (errors.MessageDeliveryFailure(), "broker does not answer"),
            (oslo_messaging.RemoteError(), "could not reach the IKE daemon"),
        ):
            self.broker.outage = outage
            with self.refused(503, "VPNAgentUnavailable", why):
                self.user.call("GET", path)
        self.l3_agents.bind(self.home.router_id)
        with self.refused(503, "VPNAgentUnavailable", "no agent hosts"):
            self.user.call("GET", path)

    def test_connection_that_cannot_run_has_no_sheet(self):
        self.tamper("ipsec_site_connections", self.row["id"], peer_id="a\nb")
        with self.refused(409, "VPNConnectionNotRunning"):
            self.user.call(
                "GET", f"{CONNECTIONS}/{self.row['id']}/peer_config"
            )

    def test_sheet_shows_the_tunnel_from_the_far_end(self):
        path = f"{CONNECTIONS}/{self.row['id']}/peer_config"
        files = self.user.call("GET", path)["peer_config"]
        self.assertIn("local_ts = 10.2.0.0/24", files["swanctl"])
        self.assertIn("remote_ts = 10.1.0.0/24", files["swanctl"])
        for name in ("text", "swanctl", "libreswan"):
            self.assertIn(self.home.service["external_v4_ip"], files[name])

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
        why = {"status_reason": code, "status_detail": "Mend it."}
        self.agents.report(
            self.row["vpnservice_id"],
            "ACTIVE",
            {self.row["id"]: status},
            ends_pending,
            **why if code else {},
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

        about = [
            payload["ipsec_site_connection"]
            for _, payload in self.notifications(
                "ipsec_site_connection.status_change"
            )
        ]
        self.assertEqual(
            [
                ("PENDING_CREATE", "PENDING_CREATE", "SUBNET_MISMATCH"),
                ("PENDING_CREATE", "DOWN", "SUBNET_MISMATCH"),
                ("DOWN", "ACTIVE", None),
            ],
            [
                (
                    each["previous_status"],
                    each["status"],
                    each["status_reason"],
                )
                for each in about
            ],
        )

    def test_router_without_an_agent_replaces_the_reason(self):
        self.report("DOWN", "SUBNET_MISMATCH")
        router_id = self.home.router_id
        self.tamper("routers", router_id, admin_state_up=False)
        self.server.run_timers()
        self.assertEqual("AGENT_DOWN", self.shown()["status_reason"])

    def test_service_without_connections_says_so(self):
        shown = self.user.show(SERVICES, self.home.subnet_service["id"])
        self.assertIn("no connections", shown["status_detail"])
