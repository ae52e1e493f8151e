"""No connection reads ACTIVE unless a live host stands behind it."""

from tests.api import case
from tests.api import hosts
from tests.api.harness.sites import CONNECTIONS
from tests.api.harness.sites import SERVICES


class HaTestCase(hosts.Hosts, case.L3TestCase):
    """The home router is on both hosts, and "north" is its primary."""

    def setUp(self):
        super().setUp()
        self.router_id = self.home.router_id
        self.l3_agents.bind(self.router_id, "north", "south")
        self.sync("south")

    def pass_time(self, seconds, *fetching):
        self.wait(seconds)
        for host in fetching:
            self.sync(host)
        self.server.run_timers()


class ExpiryTest(HaTestCase):
    def test_status_lasts_while_its_host_keeps_fetching(self):
        connection = self.running()
        for _ in range(5):
            self.pass_time(170, "south")
            self.sync("north")
        self.assert_reads(connection, "ACTIVE")

    def test_status_expires_when_its_host_misses_three_resyncs(self):
        connection = self.running()
        self.pass_time(190, "south")
        self.assert_expired(connection)
        self.assertEqual("DOWN", self.status_of(SERVICES, self.home.service))
        self.assertEqual(
            ["north", "south"], self.agents.notified(self.router_id)
        )

    def test_nothing_expires_while_the_broker_is_away(self):
        connection = self.running()
        self.broker.outage = OSError("no broker")
        self.pass_time(1000)
        self.broker.outage = None
        self.assert_reads(connection, "ACTIVE")

    def test_primarys_agent_is_dead_and_a_backups_lives(self):
        connection = self.running()
        self.l3_agents.set_alive("north", False)
        self.pass_time(1, "south")
        self.assert_expired(connection)

    def test_death_of_a_backups_agent_changes_nothing(self):
        connection = self.running()
        self.l3_agents.set_alive("south", False)
        self.pass_time(1)
        self.assert_reads(connection, "ACTIVE")

    def test_agent_that_only_misses_heartbeats_is_marked_once(self):
        self.l3_agents.bind(self.router_id, "north")
        connection = self.running()
        self.l3_agents.set_alive("north", False)
        self.pass_time(1)
        self.assert_expired(connection)
        self.sync("north", [self.router_id])
        self.report("north", connection, "ACTIVE")
        self.forget_messages()
        for _ in range(3):
            self.pass_time(55)
            self.sync("north")
        self.assertEqual(
            [], self.notifications("ipsec_site_connection.status")
        )
        self.pass_time(190)
        self.assert_expired(connection)

    def test_primary_that_becomes_a_backup_releases_the_router(self):
        connection = self.running()
        for host, status in (("south", "ACTIVE"), ("north", "DOWN")):
            self.agents.call(
                "report",
                "1.3",
                host=host,
                status=[],
                released=[self.router_id],
            )
            self.assertEqual(status, self.status_of(CONNECTIONS, connection))

    def test_status_expires_when_the_router_leaves_its_host(self):
        for router_ids in (None, [self.router_id]):
            with self.subTest(router_ids=router_ids):
                self.l3_agents.bind(self.router_id, "north")
                connection = self.running()
                self.l3_agents.bind(self.router_id, "south")
                self.sync("north", router_ids)
                self.assert_expired(connection)
                self.user.delete(CONNECTIONS, connection["id"])

    def test_new_connection_that_no_host_reports_on(self):
        connection = self.connect()
        self.pass_time(100, "north", "south")
        self.assert_reads(connection, "PENDING_CREATE")
        self.pass_time(30, "north", "south")
        self.assert_expired(connection)

    def test_connection_of_an_older_server_gets_the_same_time(self):
        connection = self.connect()
        table = "ipsec_site_connections"
        self.tamper(table, connection["id"], status_changed_at=None)
        for seconds in (1, 100):
            self.pass_time(seconds, "north", "south")
            self.assert_reads(connection, "PENDING_CREATE")
        self.pass_time(30, "north", "south")
        self.assert_expired(connection)

    def test_service_stays_active_while_another_connection_is(self):
        self.running()
        late = self.connect(
            peer_address="203.0.113.1",
            peer_ep_group_id=self.group("cidr", "10.3.0.0/24"),
        )
        self.pass_time(130, "north", "south")
        self.assert_expired(late)
        self.assertEqual("ACTIVE", self.status_of(SERVICES, self.home.service))

    def test_older_agents_status_lasts_until_all_hosts_could_report(self):
        connection = self.connect()
        self.agents.fetch("north")
        self.agents.report(
            connection["vpnservice_id"], "ACTIVE", {connection["id"]: "ACTIVE"}
        )
        self.pass_time(4000, "south")
        self.pass_time(1, "north", "south")
        self.pass_time(1700, "north", "south")
        self.assert_reads(connection, "ACTIVE")
        self.pass_time(130, "north", "south")
        self.assert_expired(connection)

    def test_downgraded_agent_follows_the_rules_of_older_agents(self):
        connection = self.running()
        self.agents.fetch("north")
        self.pass_time(1000, "south")
        self.assert_reads(connection, "ACTIVE")
        self.report("south", connection, "DOWN")
        self.assert_reads(connection, "DOWN")


class TwoHostsTest(HaTestCase):
    def test_step_down_is_passed_on_to_the_other_host(self):
        self.agents.messages()
        ages, router_id = {"connection": 20.0}, self.router_id
        self.agents.call(
            "stepped_down",
            "1.4",
            host="south",
            router_id=router_id,
            sa_ages=ages,
        )
        arguments = {"router": {"id": router_id}, "rival_sa_ages": ages}
        self.assertEqual(
            [("vpnservice_updated", "north", arguments)],
            self.agents.messages(),
        )

    def test_host_without_the_router_is_ignored(self):
        connection = self.connect()
        self.l3_agents.bind(self.router_id, "north")
        self.report("south", connection, "ACTIVE")
        self.assert_reads(connection, "PENDING_CREATE")

    def test_other_hosts_down_is_ignored_while_the_first_answers(self):
        connection = self.running()
        self.report("south", connection, "DOWN")
        self.assertEqual(["north"], self.agents.notified(self.router_id))
        self.sync("north", [self.router_id])
        self.pass_time(30)
        self.assert_reads(connection, "ACTIVE")
        self.assertEqual("ACTIVE", self.status_of(SERVICES, self.home.service))

    def test_contradicted_host_that_stays_silent_expires_soon(self):
        connection = self.running()
        self.report("south", connection, "DOWN")
        self.pass_time(10)
        self.assert_reads(connection, "ACTIVE")
        self.pass_time(10)
        self.assert_expired(connection)

    def test_contradicted_host_keeps_its_other_routers(self):
        other = self.running(
            vpnservice_id=self.spare_service()["id"], peer_cidrs="10.3.0.0/24"
        )
        connection = self.running()
        self.report("south", connection, "DOWN")
        self.pass_time(20)
        self.assert_expired(connection)
        self.assert_reads(other, "ACTIVE")

    def test_down_is_taken_once_the_first_host_has_lost_the_router(self):
        connection = self.running()
        self.l3_agents.bind(self.router_id, "south")
        self.report("south", connection, "DOWN")
        self.assert_reads(connection, "DOWN")

    def test_other_hosts_active_takes_over_without_a_notification(self):
        connection = self.running()
        self.report("south", connection, "ACTIVE")
        self.report("north", connection, "DOWN")
        self.pass_time(1000, "south")
        self.assert_reads(connection, "ACTIVE")
        self.assertEqual(
            [], self.notifications("ipsec_site_connection.status")
        )

    def test_old_sa_of_a_failed_first_pass_is_of_no_generation(self):
        connection = self.connect()
        self.report("north", connection, "ACTIVE", generation=None)
        shown = self.user.show(CONNECTIONS, connection["id"])
        self.assertEqual(0, shown["observed_generation"])

    def test_notification_names_no_host(self):
        self.report("north", self.running(), "DOWN")
        ((_, payload),) = self.notifications("ipsec_site_connection.status")
        self.assertNotIn("north", str(payload))


class CapabilityTest(HaTestCase):
    def setUp(self):
        super().setUp()
        self.connection = self.connect()
        table = "ipsec_site_connections"
        self.tamper(table, self.connection["id"], route_mode="bgp")

    def test_connection_is_withheld_from_a_host_that_cannot_run_it(self):
        self.assertEqual([], self.agents.fetch("north"))
        reply = self.agents.call(
            "sync", "1.2", host="north", forwarding=[self.router_id]
        )
        self.assertEqual(
            [self.connection["id"]], [row["id"] for row in reply["withheld"]]
        )
        self.assert_reads(
            self.connection, "ERROR", "UNSUPPORTED_CONFIGURATION"
        )

    def test_capable_host_runs_it_whatever_a_backup_can_do(self):
        reply = self.sync("north", capabilities=["route_mode=bgp"])
        self.assertEqual(1, len(reply["services"]))
        self.report("north", self.connection, "ACTIVE")
        self.assertEqual([], self.sync("south")["services"])
        self.assert_reads(self.connection, "ACTIVE")
