"""Which agents can take a router: by network, by load, and by choice."""

from tests.api import case
from tests.api.case import SERVICES
from tests.api.harness.ovn import agent_id

_REGISTRATIONS = "vpn/agent-registrations"


class EligibilityTestCase(case.OvnTestCase):
    """The less busy agent, "south", would get the spare router."""

    def move_home_to(self, host):
        path = f"agents/{agent_id(host)}/vpn-routers/{self.home.router_id}"
        self.admin.call("PUT", path)

    def drain(self, host):
        path = f"agents/{agent_id(host)}/vpn-drains"
        return self.admin.call("POST", path)["drain"]

    def assert_spare_goes_to(self, host):
        self.spare_service()
        self.assertEqual([host] * 2, self.port_hosts(self.spare.router_id))

    def assert_failover_moves_nothing(self):
        self.configure(allow_automatic_vpnagent_failover=True)
        self.ovn.set_alive("north", False)
        self.ovn.maintain()
        self.assertEqual(["north"] * 2, self.port_hosts(self.home.router_id))


class PhysicalNetworkTest(EligibilityTestCase):
    def setUp(self):
        super().setUp()
        self.sql(
            "UPDATE networksegments SET physical_network = 'public'"
            " WHERE network_id = ?",
            self.public_network["id"],
        )
        self.ovn.register("north", mappings="other:br-other, public:br-ex")
        self.ovn.register("south", mappings="public2:br-ex,other:public")

    def test_router_goes_only_to_a_chassis_that_reaches_its_network(self):
        self.assert_spare_goes_to("north")

    def test_move_drain_and_failover_keep_off_the_others(self):
        with self.refused(
            409, "RouterSchedulingFailed", "mappings lacks public"
        ):
            self.move_home_to("south")
        self.assertEqual(
            [self.home.router_id], [*self.drain("north")["failed"]]
        )
        self.assert_failover_moves_nothing()

    def test_log_tells_the_operator_why_no_agent_fits(self):
        self.ovn.set_alive("north", False)
        with self.refused(409, "RouterReschedulingFailed", "server's log"):
            self.spare_service()
        self.assertIn("south: its chassis does not reach", self.log)

    def test_port_on_a_routed_network_stays_on_its_segment(self):
        network_id = self.public_network["id"]
        (first,) = self.sql(
            "SELECT id FROM networksegments WHERE network_id = ?", network_id
        )
        self.sql(
            "UPDATE networksegments SET network_id = ?, segment_index = 1,"
            " physical_network = 'public2' WHERE network_id = ?",
            network_id,
            self.spare.subnets[0]["network_id"],
        )
        self.move_home_to("south")
        self.move_home_to("north")
        self.sql(
            "UPDATE subnets SET segment_id = ? WHERE network_id = ?",
            first["id"],
            network_id,
        )
        with self.refused(
            409, "RouterSchedulingFailed", "mappings lacks public"
        ):
            self.move_home_to("south")


class LimitTest(EligibilityTestCase):
    def setUp(self):
        super().setUp()
        self.configure("vpnaas", max_routers_per_external_network=1)

    def test_full_agent_gets_no_router_by_any_way(self):
        self.assert_spare_goes_to("south")
        with self.refused(409, "RouterSchedulingFailed", "max_routers_per"):
            self.move_home_to("south")
        router_id = self.new_site().router_id
        with self.refused(409, "RouterReschedulingFailed"):
            self.create(SERVICES, router_id=router_id)
        self.create(SERVICES, router_id=self.home.router_id)
        self.assert_failover_moves_nothing()

    def test_drain_counts_the_routers_that_it_has_planned(self):
        self.configure("vpnaas", max_routers_per_external_network=0)
        self.assert_spare_goes_to("south")
        self.move_home_to("south")
        self.configure("vpnaas", max_routers_per_external_network=1)
        result = self.drain("south")
        self.assertEqual((1, 1), (len(result["moved"]), len(result["failed"])))


class RegistrationTest(EligibilityTestCase):
    def set_enabled(self, host, enabled):
        return self.admin.update(
            _REGISTRATIONS, agent_id(host), enabled=enabled
        )

    def test_disabled_agent_gets_only_what_an_operator_sends(self):
        expected = {
            "id": agent_id("south"),
            "host": "south",
            "alive": True,
            "enabled": False,
            "routers": 0,
            "quick_failover": False,
        }
        for spelling in (False, "false"):
            self.assertEqual(expected, self.set_enabled("south", spelling))
        self.assertEqual(expected, self.admin.list(_REGISTRATIONS)[1])
        self.assert_spare_goes_to("north")
        self.assert_failover_moves_nothing()
        self.move_home_to("south")

    def test_enabled_again_it_gets_routers(self):
        self.set_enabled("south", False)
        self.set_enabled("south", True)
        self.assert_spare_goes_to("south")

    def test_mistakes_and_members_are_refused(self):
        south = agent_id("south")
        for fields in (
            {},
            {"enabled": "perhaps"},
            {"enabled": 1, "host": "x"},
        ):
            with self.refused(400, "InvalidInput"):
                self.admin.update(_REGISTRATIONS, south, **fields)
        with self.refused(404, "AgentNotFound"):
            self.admin.show(_REGISTRATIONS, case.UNKNOWN_ID)
        for request in (
            lambda: self.user.list(_REGISTRATIONS),
            lambda: self.user.update(_REGISTRATIONS, south, enabled=False),
            lambda: self.user.delete(_REGISTRATIONS, south),
        ):
            with self.refused(403, "PolicyNotAuthorized"):
                request()

    def test_only_a_stopped_agent_without_routers_is_retired(self):
        north = agent_id("north")
        with self.refused(409, "VPNAgentInUse", "Drain it"):
            self.admin.delete(_REGISTRATIONS, north)
        self.set_enabled("north", False)
        self.drain("north")
        with self.refused(409, "VPNAgentInUse", "Stop it"):
            self.admin.delete(_REGISTRATIONS, north)
        self.ovn.set_alive("north", False)
        self.admin.delete(_REGISTRATIONS, north)
        self.assertEqual({}, self.ovn.sb_ovn.chassis["north"].external_ids)
        listed = self.admin.list(_REGISTRATIONS)
        self.assertEqual(["south"], [each["host"] for each in listed])
        self.ovn.register("north")
        self.assertFalse(self.admin.show(_REGISTRATIONS, north)["enabled"])
