"""Passes over an L3 router, whose namespace is a fake."""

import pathlib
import tempfile
import types
import unittest
from unittest import mock

from neutron_vpnaas import privileged
from neutron_vpnaas.agent.l3 import _routers
from neutron_vpnaas.agent.l3 import namespace
from neutron_vpnaas.agent.l3 import nat_exemptions
from neutron_vpnaas.agent.loop import reconciler
from neutron_vpnaas.agent.status import tracker
from neutron_vpnaas.privileged import namespaces
from tests.unit.agent import fakes

ROUTER = "0b0b0b0b-0000-4000-8000-000000000002"
ADDRESS = "192.0.2.1"
GATEWAY = {"id": "gw", "mtu": 1500, "fixed_ips": [{"ip_address": ADDRESS}]}


class Namespace:
    """It stands in for the module privileged.router."""

    def __init__(self):
        self.addresses, self.flows, self.has_sas = [ADDRESS], [], True
        self.reads_until_failure = None

    def list_addresses(self, namespace):
        if self.reads_until_failure is not None:
            self.reads_until_failure -= 1
            if self.reads_until_failure < 0:
                raise privileged.Error("no answer")
        return self.addresses

    def protect(self, namespace, flows, *others):
        self.flows = [flow[1] for flow in flows]

    def route_peers(self, namespace, cidrs, device):
        pass

    def stand_down(self, namespace):
        self.has_sas = False


class Exemptions:
    def __init__(self, is_wanted, userspace_esp):
        pass

    def prepare(self, router):
        pass

    def apply(self, router):
        pass


class RouterNamespaceTest(unittest.TestCase):
    def setUp(self):
        folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / f"qrouter-{ROUTER}").touch()
        self.namespace, self.daemon = Namespace(), fakes.Daemon()
        self.clock, self.base = fakes.Clock(), folder / "ipsec"
        for owner, name, fake in (
            (namespaces, "FOLDER", folder),
            (namespace, "router_namespace", self.namespace),
            (nat_exemptions, "Exemptions", Exemptions),
        ):
            self.enterContext(mock.patch.object(owner, name, fake))
        self.records = _routers.Routers(self.base, False, clock=self.clock)
        info = types.SimpleNamespace(
            router_id=ROUTER,
            router={},
            ns_name=f"qrouter-{ROUTER}",
            ha_state="primary",
            get_ex_gw_port=lambda: GATEWAY,
            get_external_device_name=lambda id_: "qg-1",
        )
        self.records.before_processing(info)
        self.records.after_processing(info)
        self.routers = {}
        self.want("10.2.0.0/24")
        self.reconciler = reconciler.Reconciler(
            self.routers.get,
            namespace.RouterNamespace(self.records),
            self.daemon,
            tracker.StatusTracker(30),
            60,
            self.clock,
        )

    def want(self, cidr):
        connection = fakes.connection(peer=fakes.end("192.0.2.2", cidr))
        self.routers[ROUTER] = fakes.router(ROUTER, connection)

    def test_failed_read_of_the_role_leaves_the_tunnels_alone(self):
        self.reconciler.reconcile(ROUTER)
        self.namespace.reads_until_failure = 0
        self.want("10.3.0.0/24")
        with self.assertLogs(level="ERROR") as logs:
            self.assertEqual(0.5, self.reconciler.reconcile(ROUTER))
        self.assertIn("cannot read its HA role: no answer", logs.output[0])
        self.assertIn(ROUTER, self.daemon.running)
        self.assertTrue(self.namespace.has_sas)
        self.assertIn("10.3.0.0/24", self.namespace.flows)

    def test_role_is_read_once_in_a_pass(self):
        self.namespace.reads_until_failure = 1
        self.reconciler.reconcile(ROUTER)
        self.assertFalse(self.reconciler.has_failed(ROUTER))
        self.assertTrue(self.namespace.has_sas)

    def test_primary_without_the_address_is_a_standby_with_a_filter(self):
        self.namespace.addresses = []
        self.reconciler.reconcile(ROUTER)
        self.assertEqual({}, self.daemon.running)
        self.assertFalse(self.namespace.has_sas)
        self.assertEqual(["10.2.0.0/24"], self.namespace.flows)

    def test_filter_is_written_although_the_state_folder_is_not(self):
        self.base.touch()
        with self.assertLogs(level="ERROR"):
            self.reconciler.reconcile(ROUTER)
        self.assertEqual(["10.2.0.0/24"], self.namespace.flows)
        self.assertEqual({ROUTER}, self.records.existing())

    def test_flushed_filter_is_written_again_on_the_timer(self):
        self.daemon.answering_peers = {"c1"}
        self.reconciler.reconcile(ROUTER)
        self.namespace.flows = []
        self.reconciler.reconcile(ROUTER)
        self.assertEqual([], self.namespace.flows)
        self.clock.now += 300
        self.reconciler.reconcile(ROUTER)
        self.assertEqual(["10.2.0.0/24"], self.namespace.flows)
