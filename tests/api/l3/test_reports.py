"""Statuses that a host reports under its own name, and their expiry."""

from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.case import SERVICES


class ReportTest(case.L3TestCase):
    """The router is on both hosts, as an HA router is."""

    def setUp(self):
        super().setUp()
        self.freeze_time()
        self.router_id = self.home.router_id
        self.l3_agents.bind(self.router_id, *case.HOSTS)
        self.row_id = self.connect()["id"]
        for host in case.HOSTS:
            self.agents.sync(host)

    def _report(self, host, status, **fields):
        listed = {self.row_id: status}
        service_id = self.home.service["id"]
        self.agents.report(service_id, status, listed, host=host, **fields)

    def _shown(self, *fields):
        shown = self.user.show(CONNECTIONS, self.row_id)
        return tuple(shown[field] for field in fields)

    def _assert_status(self, status, reason=None):
        shown = self._shown("status", "status_reason")
        self.assertEqual((status, reason), shown)

    def _wait(self, seconds):
        self.advance_time(seconds)
        self.server.run_timers()

    def test_generation_rises_with_each_edit_that_an_agent_must_apply(self):
        generations = ("generation", "observed_generation")
        self._report("north", "ACTIVE", generation=1)
        self.user.update(CONNECTIONS, self.row_id, name="n", psk=case.KEY)
        self.assertEqual((1, 1), self._shown(*generations))
        self.user.update(CONNECTIONS, self.row_id, psk="rotated")
        self.assertEqual((2, 1), self._shown(*generations))
        revision = self.agents.sync("north")["revisions"][self.row_id]
        self._report("north", "ACTIVE", generation=revision["generation"])
        self.assertEqual((2, 2), self._shown(*generations))

    def test_host_without_the_router_is_not_heard(self):
        self.l3_agents.bind(self.router_id, "north")
        self._report("south", "ACTIVE")
        self._assert_status("PENDING_CREATE")

    def test_active_stands_against_another_host_while_its_own_answers(self):
        self._report("north", "ACTIVE")
        self.agents.messages()
        self._report("south", "DOWN")
        self.assertEqual(["north"], self.agents.notified(self.router_id))
        self.agents.sync("north")
        self._wait(20)
        self._assert_status("ACTIVE")
        self.assertEqual("ACTIVE", self.status_of(SERVICES, self.home.service))
        self._report("south", "DOWN")
        self._wait(20)
        self._assert_status("DOWN", "AGENT_DOWN")

    def test_status_expires_when_its_host_stops_fetching(self):
        self._report("north", "ACTIVE")
        self._wait(3 * self.agents.RESYNC_INTERVAL)
        self._assert_status("ACTIVE")
        self._wait(1)
        self._assert_status("DOWN", "AGENT_DOWN")

    def test_host_releases_only_its_own_status(self):
        self._report("north", "ACTIVE")
        for host, *expected in (
            ("south", "ACTIVE"),
            ("north", "DOWN", "AGENT_DOWN"),
        ):
            self.agents.call(
                "report",
                "1.3",
                host=host,
                status=[],
                released=[self.router_id],
            )
            self._assert_status(*expected)

    def test_status_expires_when_the_router_leaves_its_host(self):
        self._report("north", "ACTIVE")
        self.l3_agents.bind(self.router_id, "south")
        self.agents.sync("north")
        self._assert_status("DOWN", "AGENT_DOWN")

    def test_status_of_a_downgraded_agent_does_not_expire(self):
        self._report("north", "ACTIVE")
        self.agents.fetch("north")
        self._wait(3600)
        self._assert_status("ACTIVE")

    def test_connection_that_nobody_reports_on_stops_being_pending(self):
        self._wait(120)
        self._assert_status("PENDING_CREATE")
        self._wait(1)
        self._assert_status("DOWN", "AGENT_DOWN")

    def test_only_a_capable_agent_gets_a_connection_that_needs_more(self):
        self.tamper("ipsec_site_connections", self.row_id, route_mode="bgp")
        capable = self.agents.sync("north", capabilities=["route_mode=bgp"])
        self.assertEqual(1, len(capable["services"]))
        self.assertEqual([], self.agents.sync("south")["services"])
        self._assert_status("ERROR", "UNSUPPORTED_CONFIGURATION")
