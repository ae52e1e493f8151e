"""A gateway's lease belongs to the request that took it last."""

from unittest import mock

from neutron_lib import context
from neutron_lib.exceptions import vpn as errors

from neutron_vpnaas import exceptions
from neutron_vpnaas.server.ovn.gateway import lease
from neutron_vpnaas.server.ovn.gateway import transit
from tests.api import case
from tests.api import hosts


class LeaseTest(hosts.Hosts, case.OvnTestCase):
    def setUp(self):
        super().setUp()
        self.first, self.second = (context.get_admin_context() for _ in "12")

    def gateways(self):
        rows = self.sql("SELECT router_id, status FROM vpn_ext_gws")
        return {row["router_id"]: row["status"] for row in rows}

    def test_stalled_request_removes_nothing_under_the_next(self):
        router_id = self.spare.router_id
        self.spare_service()
        self.sql("DELETE FROM vpnservices WHERE router_id = ?", router_id)
        with transit.claimed(self.first, router_id):
            self.wait(301)
            lease.acquire(self.second, router_id, None)
            before = self.stored()
        self.assertEqual(before, self.stored())
        with self.assertRaises(exceptions.VPNGatewayNotReady):
            lease.forget(self.first, router_id)

    def test_sweep_passes_over_a_gateway_that_was_just_taken(self):
        busy, left = self.home.router_id, self.spare.router_id
        lease.acquire(self.first, left, None)
        self.wait(301)
        lease.acquire(self.second, busy, None)
        listed = ["a router that is gone", busy, left]
        with mock.patch.object(lease, "abandoned", lambda _: listed):
            transit.sweep()
        self.assertEqual({busy: "PENDING_CREATE"}, self.gateways())

    def test_router_keeps_its_gateway_for_a_service_under_way(self):
        router_id = self.new_site().router_id
        lease.acquire(self.first, router_id, "alice")
        with self.refused(409, "RouterInUse"):
            self.user.delete("routers", router_id)
        with self.refused(409, "RouterInUse"):
            self.user.update("routers", router_id, external_gateway_info={})

    def test_service_leaves_alone_a_router_that_has_lost_its_gateway(self):
        router_id = self.new_site().router_id
        self.user.update("routers", router_id, external_gateway_info={})
        with self.assertRaises(errors.RouterIsNotExternal):
            lease.acquire(self.first, router_id, "alice")
        self.assertNotIn(router_id, self.gateways())
