"""Passes over an L3 router, with the privileged code on a fake kernel."""

import pathlib
import tempfile
import unittest
from unittest import mock

from neutron_vpnaas import model
from neutron_vpnaas import privileged
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.l3 import _router_info
from neutron_vpnaas.agent.l3 import _routers
from neutron_vpnaas.agent.l3 import namespace
from neutron_vpnaas.agent.loop import reconciler
from neutron_vpnaas.agent.status import tracker
from neutron_vpnaas.privileged import leak_filter
from neutron_vpnaas.privileged import router as privileged_router
from tests.unit.agent import fakes
from tests.unit.agent import l3_router
from tests.unit.agent.l3_router import ID
from tests.unit.paths import kernel
from tests.unit.paths.packets import Packet

CLEAR = Packet("10.1.0.5", "10.2.0.5")


class L3TestCase(unittest.TestCase):
    def setUp(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.base = pathlib.Path(folder, "ipsec")
        self.kernel, self.clock = kernel.Kernel(self), fakes.Clock()
        self.daemon, self.desired = fakes.Daemon(), {}
        self.daemon.answering_peers = {"c1"}
        self.start_agent()
        self.want("10.2.0.0/24")

    def start_agent(self):
        self.routers = _routers.Routers(self.base, False, clock=self.clock)
        self.namespace = namespace.RouterNamespace(self.routers)
        statuses = tracker.StatusTracker(30)
        self.reconciler = reconciler.Reconciler(
            *(self.desired.get, self.namespace, self.daemon, statuses, 60),
            self.clock,
        )

    def want(self, cidr, **changes):
        peer = fakes.end("192.0.2.2", cidr)
        self.desired[ID] = fakes.router(
            ID, fakes.connection(peer=peer, **changes)
        )

    def process(self, info):
        """Do what the L3 agent does for a new or an updated router."""
        self.info = info
        self.routers.before_processing(info)
        info.process()
        self.routers.after_processing(info)
        self.here = self.kernel.namespaces[l3_router.QROUTER]

    def reconcile(self):
        with self.assertNoLogs(level="ERROR"):
            return self.reconciler.reconcile(ID)

    def fail_a_pass(self, message):
        with self.assertLogs(level="ERROR") as logs:
            self.reconciler.reconcile(ID)
        self.assertIn(message, logs.output[0])


class LegacyRouterTest(L3TestCase):
    def setUp(self):
        super().setUp()
        self.process(l3_router.RouterInfo(self.kernel))

    def test_filter_exemptions_and_routes_come_in_this_order(self):
        self.kernel.log.clear()
        self.reconcile()
        order = ("iptables-restore", "Neutron's iptables", "route replace")
        found = [w for x in self.kernel.log for w in order if x.startswith(w)]
        self.assertEqual(list(order), found)
        self.assertTrue(self.here.drops(CLEAR))
        accept = "-m policy --dir out --pol ipsec -j ACCEPT"
        self.assertIn(accept, self.info.exemptions)
        self.assertEqual({ID: {"c1"}}, self.daemon.running)

    def test_daemon_is_told_the_namespace_and_may_initiate(self):
        placements = []
        self.daemon.apply = lambda id_, placement, connections: (
            placements.append((placement.namespace, placement.reachable))
            or protocols.Outcome()
        )
        self.reconcile()
        self.assertEqual([(l3_router.QROUTER, True)], placements)

    def test_no_daemon_starts_without_its_filter(self):
        self.kernel.failures["iptables-restore"] = "out of memory"
        self.fail_a_pass("cannot write its leak filter: iptables-restore: out")
        self.assertEqual(({}, []), (self.daemon.running, self.info.exemptions))
        self.kernel.failures.clear()
        self.reconcile()
        self.assertTrue(self.here.drops(CLEAR))

    def test_filter_is_written_although_the_state_folder_is_not(self):
        self.base.touch()
        self.fail_a_pass("File exists")
        self.assertTrue(self.here.drops(CLEAR))
        self.assertEqual({ID}, self.namespace.existing())

    def test_quiet_pass_starts_no_process_until_five_minutes_are_over(self):
        self.reconcile()
        # The first reading back comes early, at a random time.
        self.clock.now += 300
        self.reconcile()
        self.here.flush_mangle()
        self.here.routes.clear()
        self.info.exemptions.clear()
        self.kernel.log.clear()
        self.clock.now += 299
        self.reconcile()
        self.assertEqual([], self.kernel.log)
        self.clock.now += 1
        self.reconcile()
        self.assertTrue(self.here.drops(CLEAR))
        self.assertTrue(self.here.routes and self.info.exemptions)

    def test_filter_is_read_back_when_a_tunnel_goes_down(self):
        self.reconcile()
        self.here.flush_mangle()
        self.clock.now += 5
        self.daemon.answering_peers = set()
        self.reconcile()
        self.assertTrue(self.here.drops(CLEAR))

    def test_filter_is_read_back_when_neutron_has_updated_the_router(self):
        self.reconcile()
        self.here.flush_mangle()
        self.process(self.info)
        self.reconcile()
        self.assertTrue(self.here.drops(CLEAR))

    def test_policies_that_a_new_daemon_flushes_are_back_at_once(self):
        def start(router_id, placement, connections):
            before, self.here.policies = self.here.policies, {}
            placement.mend()
            self.assertTrue(before)
            self.assertEqual(before, self.here.policies)
            return protocols.Outcome()

        self.want("0.0.0.0/0")
        self.daemon.apply = start
        self.reconcile()

    def test_old_peer_cidr_is_filtered_until_its_sas_have_ended(self):
        self.reconcile()
        self.want("10.3.0.0/24")
        closing = protocols.Outcome(may_have_old_sas=True)
        with mock.patch.object(self.daemon, "apply", lambda *_: closing):
            self.reconcile()
        self.assertTrue(self.here.drops(CLEAR))
        self.reconcile()
        self.assertFalse(self.here.drops(CLEAR))

    def test_disabled_connection_leaves_no_sa_route_or_filter(self):
        self.reconcile()
        self.here.has_sas = True
        self.want("10.2.0.0/24", enabled=False)
        self.reconcile()
        self.assertEqual((False, {}), (self.here.has_sas, self.here.routes))
        self.assertFalse(self.here.drops(CLEAR))

    def assert_nothing_is_left(self):
        self.assertEqual(kernel.Namespace(self.here.links), self.here)
        self.assertEqual(([], {}), (self.info.exemptions, self.daemon.running))
        self.assertEqual(set(), self.namespace.existing())

    def test_removed_vpn_leaves_nothing_and_can_come_back(self):
        self.reconcile()
        exemptions = self.info.exemptions
        self.desired.clear()
        self.reconcile()
        self.assert_nothing_is_left()
        self.want("10.2.0.0/24")
        self.reconcile()
        self.assertTrue(self.here.drops(CLEAR))
        self.assertEqual(exemptions, self.info.exemptions)

    def test_router_without_a_gateway_keeps_nothing(self):
        self.reconcile()
        self.info.gateway_port = None
        self.process(self.info)
        self.reconcile()
        self.assert_nothing_is_left()

    def test_failed_removal_keeps_the_filter_and_is_tried_again(self):
        self.reconcile()
        self.desired.clear()
        self.info.iptables_manager.error = OSError("no lock")
        self.fail_a_pass("no lock")
        self.info.iptables_manager.error = None
        self.kernel.failures["iptables-restore"] = "out of memory"
        self.fail_a_pass("cannot remove its leak filter")
        self.assertTrue(self.here.drops(CLEAR))
        self.assertEqual({ID}, self.namespace.existing())
        self.kernel.failures.clear()
        self.reconcile()
        self.assert_nothing_is_left()

    def test_router_that_leaves_keeps_its_filter_to_the_end(self):
        self.reconcile()
        self.routers.forget(ID)
        self.assertEqual(set(), self.routers.forwarding())
        self.desired.clear()
        self.reconcile()
        self.assertTrue(self.here.drops(CLEAR))
        self.assertEqual(set(), self.namespace.existing())

    def test_new_agent_changes_nothing_until_neutron_has_the_router(self):
        self.reconcile()
        self.start_agent()
        self.kernel.log.clear()
        self.reconcile()
        self.assertEqual([], self.kernel.log)
        self.assertEqual({ID}, self.routers.forwarding())
        self.assertIn(ID, self.daemon.running)

    def test_new_agent_has_the_exemptions_in_neutrons_first_write(self):
        self.reconcile()
        exemptions = self.info.exemptions
        self.start_agent()
        self.process(l3_router.RouterInfo(self.kernel))
        self.assertEqual(exemptions, self.info.exemptions)

    def test_vpn_that_is_removed_during_an_arrival_leaves_nothing(self):
        self.reconcile()
        self.start_agent()
        self.desired.clear()
        info = l3_router.RouterInfo(self.kernel)
        info.on_connected = self.reconcile
        self.process(info)
        self.assert_nothing_is_left()

    def test_arriving_router_gets_only_its_filter_and_not_for_ever(self):
        info = l3_router.RouterInfo(self.kernel)
        self.assertTrue(self.routers.before_processing(info))
        self.kernel.log.clear()
        self.assertEqual(reconciler.ARRIVAL_POLL, self.reconcile())
        self.assertTrue(self.here.drops(CLEAR))
        self.assertEqual([], self.kernel.logged("Neutron"))
        self.assertEqual(({}, {}), (self.here.routes, self.daemon.running))
        self.clock.now += 121
        self.assertEqual(60, self.reconcile())


class InnerAddressesTest(L3TestCase):
    def test_vms_reach_a_distributed_gateway_through_its_snat_ports(self):
        for host, expected in (
            (None, ("qr-1", "10.1.0.1")),
            ("here", ("sg-12345678-90", "10.1.0.9")),
        ):
            info = l3_router.RouterInfo(self.kernel, host)
            self.assertEqual([expected], _router_info.inner_addresses(info))


class HaRouterTest(L3TestCase):
    def setUp(self):
        super().setUp()
        self.process(l3_router.RouterInfo(self.kernel))
        self.info.ha_state = "primary"
        self.reconcile()
        self.here.has_sas = True

    def assert_is_standby(self):
        self.reconcile()
        self.assertEqual(({}, False), (self.daemon.running, self.here.has_sas))
        self.assertEqual({}, self.here.table(leak_filter.FALLBACK_TABLE))
        self.assertTrue(self.here.drops(CLEAR))

    def test_backup_is_a_standby_with_a_filter_until_it_takes_over(self):
        for state in ("backup", "unknown", "fault"):
            self.info.ha_state = state
            self.assert_is_standby()
            self.info.ha_state = "primary"
            self.reconcile()
            self.assertTrue(self.daemon.running and self.here.routes)
            self.here.has_sas = True

    def test_daemon_starts_on_keepaliveds_word_before_neutrons(self):
        self.info.ha_state = "backup"
        self.assert_is_standby()
        self.routers.get(ID).is_promoted = True
        self.reconcile()
        self.assertEqual({ID: {"c1"}}, self.daemon.running)

    def test_primary_without_the_gateways_address_is_a_standby(self):
        self.here.links["qg-1"].addresses = {"192.0.2.99/24"}
        self.assert_is_standby()

    def test_standby_drops_an_old_peer_cidr_from_its_filter_at_once(self):
        self.info.ha_state = "backup"
        self.want("10.3.0.0/24")
        self.reconcile()
        self.assertFalse(self.here.drops(CLEAR))

    def answer_role_reads(self, *answers):
        self.enterContext(
            mock.patch.object(
                privileged_router, "list_addresses", side_effect=answers
            )
        )

    def test_failed_read_of_the_role_leaves_the_tunnels_alone(self):
        self.answer_role_reads(privileged.Error("no answer"))
        self.want("10.3.0.0/24")
        self.fail_a_pass("cannot read its HA role: no answer")
        self.assertTrue(self.daemon.running and self.here.has_sas)
        self.assertTrue(self.here.drops(Packet("10.1.0.5", "10.3.0.5")))

    def test_role_is_read_once_in_a_pass(self):
        self.answer_role_reads([l3_router.ADDRESS], [])
        self.reconcile()
        self.assertTrue(self.daemon.running and self.here.has_sas)


class DistributedRouterTest(L3TestCase):
    to_floating_ip = Packet("10.1.0.5", "10.2.0.5", leaves_on="rfp-1")

    def test_compute_node_filters_withheld_connections(self):
        traffic = fakes.connection().traffic
        withheld = model.Withheld("c1", True, traffic.local, traffic.peer)
        self.desired[ID] = model.Router(ID, (), withheld=(withheld,))
        self.process(l3_router.RouterInfo(self.kernel, "elsewhere"))
        self.reconcile()
        self.assertTrue(self.here.drops(self.to_floating_ip))
        self.assertEqual({"10.2.0.0/24": "10.1.0.9"}, self.here.table(2000))
        self.assertEqual(([], {}), (self.info.exemptions, self.daemon.running))

    def test_gateway_that_moves_here_is_exempt_from_neutrons_first_write(self):
        self.process(l3_router.RouterInfo(self.kernel, "elsewhere"))
        self.reconcile()
        self.info.router["gw_port_host"] = "here"
        self.process(self.info)
        self.assertTrue(self.info.exemptions)
        self.reconcile()
        self.assertTrue(self.kernel.namespaces[l3_router.SNAT].drops(CLEAR))
        self.assertIn(ID, self.daemon.running)

    def test_failure_at_the_gateway_does_not_leave_qrouter_open(self):
        self.process(l3_router.RouterInfo(self.kernel, "here"))
        self.info.get_external_device_name = lambda port_id: "eth0"
        self.fail_a_pass("refusing to touch 'eth0'")
        self.assertTrue(self.here.drops(self.to_floating_ip))

    def test_removal_clears_both_namespaces(self):
        self.process(l3_router.RouterInfo(self.kernel, "here"))
        self.reconcile()
        self.desired.clear()
        self.reconcile()
        for each in self.kernel.namespaces.values():
            self.assertEqual(kernel.Namespace(each.links), each)
