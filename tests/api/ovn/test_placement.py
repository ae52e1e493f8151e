"""VPN agents in the Southbound database, and which one gets a router."""

import json
from unittest import mock

from neutron_lib.exceptions import agent as agent_errors

from neutron_vpnaas.server.ovn.hosts import liveness
from neutron_vpnaas.server.ovn.hosts import placement
from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.case import SERVICES
from tests.api.harness.ovn import agent_id

_SCHEDULERS = "neutron_vpnaas.scheduler.vpn_agent_scheduler"


class AgentTest(case.OvnTestCase):
    def _alive(self):
        listed = self.admin.list("agents", agent_type="VPN Agent")
        return {agent["host"] for agent in listed if agent["alive"]}

    def test_agent_is_listed(self):
        agent = self.admin.show("agents", agent_id("north"))
        expected = {
            "agent_type": "VPN Agent",
            "binary": "neutron-ovn-vpn-agent",
            "host": "north",
            "availability_zone": "north",
            "alive": True,
        }
        self.assertEqual(agent | expected, agent)

    def test_agent_is_dead_while_it_or_its_ovn_controller_is_silent(self):
        self.ovn.set_alive("north", True, controller=False)
        self.assertEqual({"south"}, self._alive())
        self.ovn.set_alive("north", True)
        self.ovn.set_alive("south", False)
        self.assertEqual({"north"}, self._alive())

    def test_agent_whose_chassis_is_away_is_not_told_to_stop(self):
        connection, router_id = self.connect(), self.home.router_id
        self.agents.messages()
        del self.ovn.sb_ovn.chassis["north"]
        with self.assertRaises(agent_errors.AgentNotFoundByTypeHost):
            self.agents.fetch("north")
        self.assertEqual([], self.agents.fetch("west"))
        self.user.update(CONNECTIONS, connection["id"], psk="rotated")
        self.assertEqual(["north"], self.agents.notified(router_id))
        self.create(SERVICES, router_id=router_id)
        self.assertEqual(["north"] * 2, self.port_hosts(router_id))

    def test_known_agent_is_found_without_listing_every_chassis(self):
        connection = self.connect()
        self.agents.messages()
        before = self.ovn.sb_ovn.listings
        self.user.update(CONNECTIONS, connection["id"], psk="rotated")
        self.assertEqual(["north"], self.agents.notified(self.home.router_id))
        self.assertTrue(self.agents.sync("north")["services"])
        self.assertEqual(before, self.ovn.sb_ovn.listings)

    def test_dead_agent_is_still_told_of_changes(self):
        self.ovn.set_alive("north", False)
        self.connect()
        self.assertEqual(["north"], self.agents.notified(self.home.router_id))


class PlacementTest(case.OvnTestCase):
    def _assert_spare_goes_to(self, host):
        self.spare_service()
        self.assertEqual([host] * 2, self.port_hosts(self.spare.router_id))

    def test_router_goes_to_the_least_busy_agent(self):
        self._assert_spare_goes_to("south")

    def test_dead_agent_gets_no_router(self):
        self.ovn.set_alive("south", False)
        self._assert_spare_goes_to("north")

    def test_router_stays_within_its_zones(self):
        self.addCleanup(self.restart, self.settings)
        driver = f"{_SCHEDULERS}.AZLeastRoutersScheduler"
        self.configure(vpn_scheduler_driver=driver)
        self.restart(self.settings)
        self.sql(
            "UPDATE router_extra_attributes SET availability_zone_hints = ?",
            json.dumps(["elsewhere", "north"]),
        )
        self.ovn.set_alive("north", False)
        with self.refused(409, "RouterReschedulingFailed", "No live VPN"):
            self.spare_service()
        self.ovn.set_alive("north", True)
        self._assert_spare_goes_to("north")


class UnplacedRouterTest(case.OvnTestCase):
    def setUp(self):
        super().setUp()
        self.connection = self.connect()
        self.sql("DELETE FROM routervpnagentbindings")

    def test_agent_that_fetches_all_its_work_takes_it_with_its_ports(self):
        router_id = self.home.router_id
        self.assertEqual(
            [],
            self.agents.call(
                "get_vpn_services_on_routers",
                version="1.1",
                host="south",
                router_ids=[router_id],
            ),
        )
        self.assertIn(self.connection["id"], self.agents.connections("south"))
        self.assertEqual(["south"] * 2, self.port_hosts(router_id))
        self.assertEqual([], self.agents.fetch("north"))

    def test_many_agents_share_the_search_and_one_still_takes_it(self):
        self.assertEqual(2, self.searches_in_six_resyncs(lifetime=3600))

    def test_old_search_is_not_shared(self):
        self.assertEqual(6, self.searches_in_six_resyncs(lifetime=0))

    def searches_in_six_resyncs(self, lifetime):
        self.enterContext(
            mock.patch.object(placement, "_SEARCH_LIFETIME", lifetime)
        )
        with mock.patch.dict(liveness._seen, clear=True):
            for number in range(30):
                self.ovn.register(f"host{number}")
            with self.server.database.transactions() as recorded:
                sent = [len(self.agents.fetch("south")) for _ in range(6)]
        searches = [
            values
            for statements in recorded
            for text, values in statements
            if "unbound_at IS NULL" in text
            and self.home.router_id not in values
        ]
        self.assertEqual([1] * 4, sent[2:])
        return len(searches)

    def test_it_stays_unplaced_without_auto_scheduling(self):
        self.configure(vpn_auto_schedule=False)
        self.assertEqual([], self.agents.fetch("south"))

    def test_failure_to_place_does_not_fail_the_fetch(self):
        with self.failing("INSERT ON routervpnagentbindings"):
            self.assertEqual([], self.agents.fetch("south"))
        self.assertIn("Could not move", self.log)
