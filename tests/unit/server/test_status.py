import unittest

import hypothesis
from hypothesis import strategies as st

from neutron_vpnaas import model
from neutron_vpnaas.db import statuses
from neutron_vpnaas.server.status import rules
from tests.unit.agent.fakes import seeded

LEGAL = ["ACTIVE", "DOWN", "ERROR"]
STORED = st.sampled_from([*LEGAL, "PENDING_CREATE"])
JUNK = st.none() | st.integers() | st.text() | st.lists(st.integers())
FIELDS = {
    "status": STORED | JUNK,
    "updated_pending_status": st.booleans(),
    "status_reason": st.just("A_CODE") | JUNK,
    "status_detail": st.just("\n\N{KEY}" * 2000) | JUNK,
}
CONNECTIONS = st.dictionaries(
    st.sampled_from(["connection", "gone"]),
    st.fixed_dictionaries(FIELDS) | JUNK,
)
SERVICE = st.fixed_dictionaries(
    {"id": st.sampled_from(["service", "gone"]) | JUNK},
    optional=FIELDS | {"ipsec_site_connections": CONNECTIONS | JUNK},
)


def stored(service_id, connection_id, old, code=None, detail=None):
    state = statuses.State(
        connection_id, "", "", service_id, old, code, detail, None
    )
    return {service_id: statuses.Service("r", old, {connection_id: state})}


class ReportTest(unittest.TestCase):
    @seeded
    @hypothesis.given(st.lists(SERVICE | JUNK) | JUNK, STORED)
    def test_only_new_legal_values_of_known_rows_are_written(
        self, report, old
    ):
        changes = rules.after_report(
            rules.by_service(report), stored("service", "connection", old)
        )
        self.assertLessEqual(changes.services.keys(), {"service"})
        self.assertLessEqual({*changes.services.values()}, {*LEGAL} - {old})
        self.assertLessEqual(changes.connections.keys(), {"connection"})
        for change in changes.connections.values():
            self.assertIn(change.status, [*LEGAL, old])
            self.assertTrue(change.reason or change.status != old)
            if change.reason:
                self.assertRegex(change.reason.code, r"\A[A-Z_]{1,64}\Z")
                self.assertRegex(change.reason.detail, r"\A[ -~]{0,1024}\Z")

    def changes(self, old, **fields):
        report = {"s": {"status": "DOWN", "ipsec_site_connections": {}}}
        report["s"]["ipsec_site_connections"]["c"] = {
            "status": "DOWN"
        } | fields
        found = rules.after_report(report, stored("s", "c", old, "OLD", "."))
        return [(c.status, c.reason) for c in found.connections.values()]

    def test_repeat_is_not_written(self):
        same = {"status_reason": "OLD", "status_detail": "."}
        self.assertEqual([], self.changes("DOWN", **same))

    def test_agent_without_reasons_clears_the_last_one(self):
        self.assertEqual([("DOWN", None)], self.changes("DOWN"))

    def test_reason_does_not_end_the_pending_state(self):
        new = {"status_reason": "NEW", "status_detail": "."}
        self.assertEqual(
            [("PENDING_CREATE", model.Reason("NEW", "."))],
            self.changes("PENDING_CREATE", **new),
        )


class WithoutAgentTest(unittest.TestCase):
    def test_only_an_error_of_the_configuration_stays(self):
        for old, code, expected in (
            ("ACTIVE", None, ["AGENT_DOWN"]),
            ("ERROR", "DAEMON_FAILED", ["AGENT_DOWN"]),
            ("ERROR", "UNSUPPORTED_CONFIGURATION", []),
        ):
            changes = rules.without_agent(stored("s", "c", old, code))
            found = [c.reason.code for c in changes.connections.values()]
            self.assertEqual(expected, found)
