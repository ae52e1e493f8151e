"""What L3 agents fetch and report."""

from neutron_lib.exceptions import agent as agent_errors

from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.case import SERVICES


class FetchTest(case.L3TestCase):
    def test_only_the_routers_agent_gets_the_service(self):
        self.connect()
        (service,) = self.agents.fetch("north")
        self.assertEqual(
            (self.home.service["id"], "alice", "alice"),
            (service["id"], service["project_id"], service["tenant_id"]),
        )
        self.assertEqual([], self.agents.fetch("south"))

    def test_single_routers_can_be_asked_for(self):
        self.connect()

        def fetch(host, router_id):
            return self.agents.call(
                "get_vpn_services_on_routers",
                version="1.1",
                host=host,
                router_ids=[router_id],
            )

        router_id = self.home.router_id
        self.assertEqual(self.agents.fetch("north"), fetch("north", router_id))
        self.assertEqual([], fetch("north", case.UNKNOWN_ID))
        self.assertEqual([], fetch("south", router_id))

    def sync(self, host, *forwarding):
        return self.agents.call(
            "sync", version="1.2", host=host, forwarding=forwarding
        )

    def test_host_that_only_forwards_gets_the_subnets_and_no_key(self):
        connection, router_id = self.connect(), self.home.router_id
        subnets = {
            "id": connection["id"],
            "router_id": router_id,
            "admin_state_up": True,
            "local_cidrs": ["10.1.0.0/24"],
            "peer_cidrs": ["10.2.0.0/24"],
        }
        self.assertEqual(
            {"services": [], "withheld": [subnets]},
            self.sync("south", router_id),
        )
        self.assertEqual({"services": [], "withheld": []}, self.sync("south"))
        self.assertEqual(
            {"services": self.agents.fetch("north"), "withheld": []},
            self.sync("north", router_id),
        )
        self.tamper("ipsec_site_connections", connection["id"], peer_id="\a")
        self.assertEqual(
            {"services": [], "withheld": [subnets]},
            self.sync("north", router_id),
        )

    def test_disabled_or_compute_node_agent_gets_nothing(self):
        self.connect()
        for mode, count in (("dvr", 0), ("dvr_snat", 1)):
            north = self.l3_agents.register("north", mode)
            self.assertEqual(count, len(self.agents.fetch("north")))
        self.admin.update("agents", north, admin_state_up=False)
        self.assertEqual([], self.agents.fetch("north"))

    def test_every_host_of_an_ha_router_is_told_and_gets_the_service(self):
        self.l3_agents.bind(self.home.router_id, *case.HOSTS)
        connection = self.connect()
        self.assertEqual(
            [*case.HOSTS], self.agents.notified(self.home.router_id)
        )
        for host in case.HOSTS:
            self.assertIn(connection["id"], self.agents.connections(host))

    def test_vpn_without_a_working_agent_reads_down(self):
        connection = self.connect()
        north = self.l3_agents.id_of("north")
        for set_working in (
            lambda up: self.tamper("agents", north, admin_state_up=up),
            lambda up: self.l3_agents.set_alive("north", up),
            lambda up: self.tamper(
                "routers", self.home.router_id, admin_state_up=up
            ),
        ):
            self.agents.report(
                self.home.service["id"], "ACTIVE", {connection["id"]: "ACTIVE"}
            )
            for is_working, status in ((True, "ACTIVE"), (False, "DOWN")):
                set_working(is_working)
                self.server.run_timers()
                self.assertEqual(
                    status, self.status_of(CONNECTIONS, connection)
                )
                self.assertEqual(
                    status, self.status_of(SERVICES, self.home.service)
                )
            set_working(True)

    def test_silent_agent_is_not_judged_while_the_broker_is_away(self):
        connection = self.connect()
        self.l3_agents.set_alive("north", False)
        self.broker.outage = ConnectionError()
        self.server.run_timers()
        self.assertEqual(
            "PENDING_CREATE", self.status_of(CONNECTIONS, connection)
        )

    def test_ha_router_needs_only_one_live_agent(self):
        connection = self.connect()
        self.l3_agents.bind(self.home.router_id, *case.HOSTS)
        for host, status in (("north", "PENDING_CREATE"), ("south", "DOWN")):
            self.l3_agents.set_alive(host, False)
            self.server.run_timers()
            self.assertEqual(status, self.status_of(CONNECTIONS, connection))

    def test_upstreams_connections_are_lenient_until_that_is_turned_off(self):
        row_id = self.connect(local_id="a.example")["id"]
        self.tamper("ipsec_site_connections", row_id, strict=None)

        def sent():
            row = self.agents.connections("north")[row_id]
            return row["strict"], row["local_id"], row["peer_id"]

        self.assertEqual((False, "@a.example", "@203.0.113.9"), sent())
        self.configure("vpnaas", lenient_adopted_connections=False)
        self.assertEqual((True, "@a.example", "203.0.113.9"), sent())

    def test_unknown_host_is_an_error(self):
        with self.assertRaises(agent_errors.AgentNotFoundByTypeHost):
            self.agents.fetch("west")

    def test_identity_with_a_line_break_is_never_sent(self):
        connection = self.connect()
        self.agents.report(self.home.service["id"], "ACTIVE")
        self.tamper(
            "ipsec_site_connections", connection["id"], peer_id="a\nright=%any"
        )
        self.assertEqual([], self.agents.fetch("north"))
        self.assertEqual("ERROR", self.status_of(CONNECTIONS, connection))
        self.assertEqual("DOWN", self.status_of(SERVICES, self.home.service))


class StatusTest(case.L3TestCase):
    def setUp(self):
        super().setUp()
        self.connection = self.connect()
        self.service = self.home.service

    def _report(self, status, **options):
        connections = {self.connection["id"]: status, "a": status}
        self.agents.report(self.service["id"], status, connections, **options)
        return self._statuses()

    def _statuses(self):
        return (
            self.status_of(SERVICES, self.service),
            self.status_of(CONNECTIONS, self.connection),
        )

    def test_only_a_flagged_report_ends_pending(self):
        pending = ("PENDING_CREATE",) * 2
        self.assertEqual(pending, self._report("DOWN", ends_pending=False))
        self.assertEqual(("ACTIVE",) * 2, self._report("ACTIVE"))
        for status in ("DOWN", "ERROR"):
            self.assertEqual(
                (status,) * 2, self._report(status, ends_pending=False)
            )

    def test_other_values_are_ignored(self):
        self._report("ACTIVE")
        for status in ("PENDING_CREATE", "active", "x" * 99, None, ["DOWN"]):
            self.assertEqual(("ACTIVE",) * 2, self._report(status))

    def test_report_touches_only_the_listed_connections_of_its_service(self):
        sibling = self.connect(peer_address="203.0.113.1")
        stranger = self.connect(peer_cidrs=["10.4.0.0/24"])
        self.agents.report(case.UNKNOWN_ID, "DOWN", {sibling["id"]: "DOWN"})
        self.agents.report(
            self.service["id"],
            "ACTIVE",
            {self.connection["id"]: "ACTIVE", stranger["id"]: "ACTIVE"},
        )
        self.assertEqual(("ACTIVE",) * 2, self._statuses())
        for other in (sibling, stranger):
            self.assertEqual(
                "PENDING_CREATE", self.status_of(CONNECTIONS, other)
            )

    def test_edit_keeps_the_status(self):
        self._report("ACTIVE")
        self.user.update(CONNECTIONS, self.connection["id"], psk="rotated")
        self.assertEqual(("ACTIVE",) * 2, self._statuses())

    def test_service_without_connections_reads_as_new(self):
        last = self.connect(peer_address="203.0.113.1")
        self._report("ACTIVE")
        self.user.delete(CONNECTIONS, self.connection["id"])
        self.assertEqual("ACTIVE", self.status_of(SERVICES, self.service))
        self.user.delete(CONNECTIONS, last["id"])
        self.agents.report(self.service["id"], "DOWN")
        self.assertEqual(
            "PENDING_CREATE", self.status_of(SERVICES, self.service)
        )
