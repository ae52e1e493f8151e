"""What the server makes of the agents' BFD sessions."""

from unittest import mock

import oslo_messaging

from neutron_vpnaas.server.ovn.hosts import _reach
from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.harness.ovn import agent_id

_ADDED = "vpnservice_added_to_agent"
_REMOVED = "vpnservice_removed_from_agent"


def time_out(message):
    raise oslo_messaging.MessagingTimeout("no reply")


class BfdTestCase(case.OvnTestCase):
    """The home router runs on "north", and three hosts see each other."""

    def setUp(self):
        super().setUp()
        self.configure(allow_automatic_vpnagent_failover=True)
        self.connection = self.connect(initiator="response-only")
        self.report("north", "ACTIVE")
        # This server has no mechanism driver that could bind the ports.
        self.set_vif_type("ovs")
        self.ovn.register("west")
        self.admin.update(
            "vpn/agent-registrations", agent_id("west"), enabled=False
        )
        self.ovn.set_view("north", up=["south", "west"])
        self.ovn.set_view("south", up=["north", "west"])
        self.ovn.set_view("west", up=["north", "south"])

    def set_vif_type(self, value):
        self.sql(f"UPDATE ml2_port_bindings SET vif_type = '{value}'")

    def report(self, host, status):
        connections = {self.connection["id"]: status}
        self.agents.report(
            self.home.service["id"], status, connections, host=host
        )

    def lose_north(self):
        self.ovn.set_view("south", up=["west"], down=["north"])
        self.ovn.set_view("west", up=["south"], down=["north"])

    def assert_is_on(self, host, status):
        self.assertEqual([host] * 2, self.port_hosts(self.home.router_id))
        self.assertEqual(status, self.status_of(CONNECTIONS, self.connection))

    def was_up(self, host):
        revisions = self.agents.sync(host)["revisions"]
        return revisions[self.connection["id"]]["was_up"]


class VerdictTest(BfdTestCase):
    def test_router_leaves_a_lost_host_whose_agent_still_looks_alive(self):
        self.lose_north()
        self.ovn.maintain()
        self.assert_is_on("south", "DOWN")
        self.assertIn("BFD has lost north", self.log)

    def test_bound_ports_move_in_both_databases_with_a_new_revision(self):
        name = f"vpn-gw-{self.home.router_id}"
        (before,) = self.admin.list("ports", name=name)
        self.lose_north()
        self.ovn.maintain()
        (after,) = self.admin.list("ports", name=name)
        self.assertEqual(before["binding:vif_type"], after["binding:vif_type"])
        self.assertGreater(after["revision_number"], before["revision_number"])
        row = self.ovn.nb_ovn.rows["Logical_Switch_Port"][after["id"]]
        self.assertEqual({"requested-chassis": "south"}, row.options)
        self.assertEqual(
            str(after["revision_number"]),
            row.external_ids["neutron:revision_number"],
        )

    def test_ports_whose_binding_has_failed_are_left_to_neutron(self):
        self.set_vif_type("binding_failed")
        self.lose_north()
        self.ovn.maintain()
        self.assert_is_on("south", "DOWN")
        rows = self.ovn.nb_ovn.rows["Logical_Switch_Port"].values()
        self.assertEqual([], [row.options for row in rows if row.options])

    def test_error_in_a_call_does_not_stop_the_other_checks(self):
        def fail(message):
            raise oslo_messaging.RemoteError("the agent is broken")

        self.broker.agent_methods[_ADDED] = fail
        self.ovn.set_view("south", down=["north"])
        self.ovn.set_view("west")
        self.ovn.maintain()
        self.assertIn("the agent is broken", self.log)
        self.assertIn(
            "neutron:ovn-vpn-failover", self.ovn.nb_ovn.nb_global.options
        )

    def test_ports_still_move_if_the_northbound_write_fails(self):
        self.ovn.nb_ovn.idl.connected = False
        self.lose_north()
        self.ovn.maintain()
        self.assert_is_on("south", "DOWN")
        self.assertIn("will move one by one", self.log)

    def test_new_host_learns_that_the_tunnel_was_up_until_it_reports(self):
        self.lose_north()
        self.ovn.maintain()
        self.assertTrue(self.was_up("south"))
        self.report("south", "DOWN")
        self.assertFalse(self.was_up("south"))

    def test_nothing_moves_while_one_witness_sees_the_host(self):
        self.ovn.set_view("south", up=["west"], down=["north"])
        self.ovn.maintain()
        self.assert_is_on("north", "ACTIVE")

    def test_view_that_an_older_agent_has_inherited_is_no_veto(self):
        self.ovn.register("east")
        self.ovn.set_view("east", up=["north"])
        ids = self.ovn.sb_ovn.chassis["east"].external_ids
        ids["neutron:ovn-vpnagent-bfd-sb-cfg"] = "1"
        self.admin.update(
            "vpn/agent-registrations", agent_id("east"), enabled=False
        )
        self.lose_north()
        self.ovn.maintain()
        self.assert_is_on("south", "DOWN")

    def test_single_witness_counts_only_if_a_call_fails_too(self):
        self.ovn.set_view("north", up=["south"])
        self.ovn.set_view("south", down=["north"])
        self.ovn.set_view("west")
        self.ovn.maintain()
        self.assert_is_on("north", "ACTIVE")
        self.broker.agent_methods[_ADDED] = time_out
        self.ovn.maintain()
        self.assert_is_on("south", "DOWN")

    def test_nothing_moves_while_the_control_plane_is_away(self):
        self.lose_north()
        self.broker.outage = ConnectionError()
        self.ovn.maintain()
        self.assert_is_on("north", "ACTIVE")

    def test_option_turns_the_verdict_off_for_server_and_agents(self):
        self.ovn.maintain()
        settings = self.ovn.nb_ovn.nb_global.options
        self.assertIn("neutron:ovn-vpn-failover", settings)
        self.configure(allow_automatic_vpnagent_failover=False)
        self.lose_north()
        self.ovn.maintain()
        self.assert_is_on("north", "ACTIVE")
        self.assertEqual({}, settings)

    def test_failed_failover_says_why_and_is_tried_again(self):
        self.lose_north()
        path = ("vpn/agent-registrations", agent_id("south"))
        self.admin.update(*path, enabled=False)
        self.ovn.maintain()
        self.assert_is_on("north", "DOWN")
        self.assertIn("no live agent can take it", self.log)
        self.admin.update(*path, enabled=True)
        self.ovn.maintain()
        self.assert_is_on("south", "DOWN")

    def test_lost_host_gets_no_router(self):
        self.ovn.set_view("north", up=["west"], down=["south"])
        self.ovn.set_view("west", up=["north"], down=["south"])
        self.spare_service()
        self.assertEqual(["north"] * 2, self.port_hosts(self.spare.router_id))
        path = f"agents/{agent_id('south')}/vpn-routers/{self.home.router_id}"
        with self.refused(409, "RouterSchedulingFailed", "BFD has lost"):
            self.admin.call("PUT", path)

    def test_list_shows_whose_crash_another_agent_would_report(self):
        self.ovn.register("east")
        self.assertEqual(
            {"east": False, "north": True, "south": True, "west": True},
            {
                each["host"]: each["quick_failover"]
                for each in self.admin.list("vpn/agent-registrations")
            },
        )

    def test_old_host_of_a_responder_is_warned_before_the_ports_move(self):
        self.agents.messages()
        path = f"agents/{agent_id('south')}/vpn-routers/{self.home.router_id}"
        self.admin.call("PUT", path)
        added, warning, removed = self.agents.messages()
        self.assertEqual((_ADDED, _REMOVED), (added[0], removed[0]))
        router = {"id": self.home.router_id}
        self.assertEqual({"router": router, "is_leaving": True}, warning[2])


class CutOffTest(BfdTestCase):
    def setUp(self):
        super().setUp()
        name = f"vpn-gw-{self.home.router_id}"
        (port,) = self.admin.list("ports", name=name)
        self.ovn.sb_ovn.claims[port["id"]] = "north"
        self.ovn.set_alive("north", False, controller=False)

    def assert_hosts(self, host):
        self.assertEqual([host] * 2, self.port_hosts(self.home.router_id))

    def test_router_stays_until_bfd_loses_the_host_too(self):
        self.ovn.maintain()
        self.assert_hosts("north")
        self.assertIn("BFD still sees it", self.log)
        self.lose_north()
        self.ovn.maintain()
        self.assert_hosts("south")

    def drain(self, meanwhile=lambda: None):
        def answer(message):
            if message.host == "north":
                meanwhile()
                time_out(message)

        self.broker.agent_methods[_ADDED] = answer
        path = f"agents/{agent_id('north')}/vpn-drains"
        with mock.patch.object(_reach, "_PATIENCE", 0):
            return self.admin.call("POST", path)["drain"]["failed"]

    def test_drain_leaves_it_and_says_why(self):
        self.assertIn("power it off", self.drain()[self.home.router_id])
        self.assert_hosts("north")

    def test_drain_asks_a_host_that_does_not_count_as_dead_yet(self):
        self.ovn.set_alive("north", True)
        # It has missed only one ping.
        self.ovn.sb_ovn.chassis["north"].nb_cfg -= 1
        self.assertIn("power it off", self.drain()[self.home.router_id])

    def test_drain_goes_ahead_if_bfd_loses_the_host_during_the_call(self):
        self.ovn.set_alive("north", True)
        self.ovn.sb_ovn.chassis["north"].nb_cfg -= 1
        self.assertEqual({}, self.drain(meanwhile=self.lose_north))
        self.assert_hosts("south")

    def test_drain_goes_ahead_if_only_the_agent_has_just_died(self):
        self.ovn.set_alive("north", True)
        self.assertEqual({}, self.drain())
        self.assert_hosts("south")

    def test_router_moves_if_ovn_controller_will_release_its_ports(self):
        self.ovn.set_alive("north", False)
        self.ovn.maintain()
        self.assert_hosts("south")

    def test_router_moves_if_the_host_never_had_its_ports(self):
        self.ovn.sb_ovn.claims.clear()
        self.ovn.maintain()
        self.assert_hosts("south")
