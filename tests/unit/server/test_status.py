import unittest

import hypothesis
from hypothesis import strategies as st

from neutron_vpnaas.db import hosting
from neutron_vpnaas.server import status
from tests.unit.agent.fakes import seeded

LEGAL = ["ACTIVE", "DOWN", "ERROR"]
STORED = st.sampled_from([*LEGAL, "PENDING_CREATE"])
JUNK = st.none() | st.integers() | st.text() | st.lists(st.integers())
FIELDS = {"status": STORED | JUNK, "updated_pending_status": st.booleans()}
CONNECTIONS = st.dictionaries(
    st.sampled_from(["connection", "gone"]),
    st.fixed_dictionaries(FIELDS) | JUNK,
)
SERVICE = st.fixed_dictionaries(
    {"id": st.sampled_from(["service", "gone"]) | JUNK},
    optional=FIELDS | {"ipsec_site_connections": CONNECTIONS | JUNK},
)


class ReportTest(unittest.TestCase):
    @seeded
    @hypothesis.given(st.lists(SERVICE | JUNK) | JUNK, STORED)
    def test_only_new_legal_values_of_known_rows_are_written(
        self, report, old
    ):
        stored = {"service": hosting.Statuses(old, {"connection": old})}
        changes = status.after_report(status.by_service(report), stored)
        self.assertLessEqual(changes.services.keys(), {"service"})
        self.assertLessEqual(changes.connections.keys(), {"connection"})
        written = {*changes.services.values(), *changes.connections.values()}
        self.assertLessEqual(written, set(LEGAL) - {old})
