"""The agent against frames recorded from neutron-vpnaas 29.0.0."""

import copy
import ipaddress
import json
import pathlib
import unittest

from neutron_vpnaas import model
from neutron_vpnaas import wire
from neutron_vpnaas.agent import rpc
from neutron_vpnaas.agent.ovn import heartbeat

RECORDING = pathlib.Path(__file__).with_name("data") / "rpc-samples.json"
SAMPLES = json.loads(RECORDING.read_text())["samples"]
ROUTER = "ca4ff2e1-40e3-41dc-8060-283aeda37776"
OTHER_ROUTER = "a6bc5933-643b-4ad4-9eef-f6f56ca90830"


def arguments(method):
    return [
        sample["request"]["message"]["args"]
        for sample in SAMPLES
        if sample["method"] == method
    ]


def results(method):
    return [
        copy.deepcopy(sample["reply"]["message"]["result"])
        for sample in SAMPLES
        if sample["method"] == method
    ]


def read_with(**changes):
    """Read the first recorded service, with its connection changed."""
    services = results("get_vpn_services_on_host")[0]
    services[0]["ipsec_site_connections"][0].update(changes)
    return wire.read_desired(services)[ROUTER]


class ServicesTest(unittest.TestCase):
    def test_connection(self):
        (connection,) = read_with().enabled_connections
        proposal = model.Proposal("aes-256", "sha256", "group14")
        ends = [
            model.Endpoint(
                ipaddress.ip_address(address),
                model.Identity("address", address),
            )
            for address in ("172.24.4.114", "172.24.4.196")
        ]
        expected = model.SiteConnection(
            id="22595be2-194b-47c3-9297-1a5b3d41225f",
            enabled=True,
            auth=model.PreSharedKey("lab-key-1"),
            traffic=model.Subnets(
                (ipaddress.ip_network("10.1.0.0/24"),),
                (ipaddress.ip_network("10.2.0.0/24"),),
            ),
            tunnels=(model.Tunnel(*ends),),
            initiates=True,
            dpd=model.DeadPeerDetection("hold", 30, 120),
            ike=model.Ike(2, False, (proposal,), 3600),
            ipsec=model.Ipsec("esp", "tunnel", (proposal,), 3600),
            strict=False,
            mtu=1500,
        )
        self.assertEqual(expected, connection)
        self.assertNotIn("lab-key-1", str(connection.template_fields))

    def test_several_routers_and_both_ip_versions(self):
        _, several, dual_stack, _ = results("get_vpn_services_on_host")
        routers = wire.read_desired(several)
        self.assertEqual(
            {ROUTER: 2, OTHER_ROUTER: 1},
            {
                id: len(each.enabled_connections)
                for id, each in routers.items()
            },
        )
        connections = wire.read_desired(dual_stack)[ROUTER].enabled_connections
        self.assertEqual(
            ["172.24.4.114", "2001:db8:e::1d2"],
            [str(each.tunnel.local.address) for each in connections],
        )
        self.assertEqual(
            ["ACTIVE", "DOWN", "PENDING_CREATE"],
            list(wire.read_statuses(dual_stack).values()),
        )

    def test_name_status_order_and_host_bits_are_no_change(self):
        self.assertEqual(
            read_with(peer_cidrs=["10.2.0.0/24", "10.3.0.0/24"]),
            read_with(
                peer_cidrs=["10.3.0.7/24", "10.2.0.0/24"],
                name="other",
                status="ACTIVE",
            ),
        )

    def test_identities(self):
        for sent, kind, text in (
            ("2001:DB8::1", "address", "2001:db8::1"),
            ("@192.0.2.1", "name", "192.0.2.1"),
            ("@a.test", "name", "a.test"),
            ("%any", "name", "%any"),
            ("me@a.test", "email", "me@a.test"),
            ("@@a.test", "email", "a.test"),
            (None, "address", "172.24.4.196"),
        ):
            (connection,) = read_with(peer_id=sent).enabled_connections
            self.assertEqual(
                model.Identity(kind, text), connection.tunnel.peer.identity
            )

    def test_broken_row_is_unreadable_and_keeps_its_key_secret(self):
        for changes in (
            {"peer_address": "vpn.example.test"},
            {"external_ip": None},
            {"peer_cidrs": []},
            {"peer_cidrs": ["fd00::/64"]},
            {"local_cidrs": [None]},
            {"ikepolicy": None},
            {"psk": ""},
            {"auth_mode": "cert"},
            {"route_mode": "dynamic"},
        ):
            (service,) = read_with(**changes).services
            self.assertEqual((), service.connections)
            (unreadable,) = service.unreadable
            self.assertNotIn("lab-key-1", unreadable.reason)

    def test_unreadable_row_keeps_the_subnets_that_can_be_read(self):
        cidrs = ["10.2.0.0/24", "fd00::/64", "fd00::%zone/64", "junk", None]
        (withheld,) = read_with(psk="", peer_cidrs=cidrs).withheld
        pair = tuple(map(ipaddress.ip_network, ("10.1.0.0/24", "10.2.0.0/24")))
        self.assertEqual((True, [pair]), (withheld.enabled, withheld.pairs))


class TransitTest(unittest.TestCase):
    def test_dual_stack_gateway(self):
        subnets = {each["id"]: each for each in results("get_subnet_info")}
        (details,) = results("get_vpn_transit_network_details")
        transit = wire.read_transit(details, subnets.__getitem__)
        self.assertEqual(
            [
                "172.24.4.114/24",
                "2001:db8:e::1d2/64",
                "172.24.4.1",
                "2001:db8:e::1",
                "fa:16:3e:c4:d9:5f",
                "1500",
                "169.254.0.2/28",
                "169.254.0.1",
            ],
            [
                str(value)
                for value in (
                    *transit.gateway_port.addresses,
                    *transit.default_gateways,
                    transit.gateway_port.mac,
                    transit.mtu,
                    *transit.transit_port.addresses,
                    *transit.router_addresses,
                )
            ],
        )


class StatusTest(unittest.TestCase):
    def test_report_equals_the_recorded_one(self):
        report = model.ServiceReport(
            "5804a9ab-6a39-4351-8649-cf90f1f2e9f0",
            "ACTIVE",
            ends_pending=False,
            connections=(("22595be2-194b-47c3-9297-1a5b3d41225f", "DOWN"),),
        )
        self.assertEqual(
            arguments("update_status")[0],
            {"status": wire.write_reports([report])},
        )


class DesiredState:
    def __init__(self):
        self.refreshed, self.dropped = set(), set()
        self.refresh, self.drop = self.refreshed.add, self.dropped.add
        self.fetcher = self

    def prepare(self, router_ids, timeout):
        self.refreshed.update(router_ids)


class EndpointTest(unittest.TestCase):
    def call(self, method, *calls):
        desired = DesiredState()
        for keywords in calls or arguments(method):
            getattr(rpc.Endpoint(desired), method)(None, **keywords)
        return desired.refreshed, desired.dropped

    def test_recorded_messages(self):
        self.assertEqual(({ROUTER}, set()), self.call("vpnservice_updated"))
        self.assertEqual(
            ({ROUTER, OTHER_ROUTER}, set()),
            self.call("vpnservice_added_to_agent"),
        )
        self.assertEqual(
            (set(), {OTHER_ROUTER}), self.call("vpnservice_removed_from_agent")
        )

    def test_only_a_router_id_can_be_removed(self):
        with self.assertLogs(level="WARNING"):
            _, dropped = self.call(
                "vpnservice_removed_from_agent", {"router_id": ".."}
            )
        self.assertEqual(set(), dropped)

    def test_nothing_else_is_public(self):
        self.assertEqual(
            {
                "agent_updated",
                "target",
                "vpnservice_added_to_agent",
                "vpnservice_removed_from_agent",
                "vpnservice_updated",
            },
            {
                name
                for name in dir(rpc.Endpoint(DesiredState()))
                if name[0] != "_"
            },
        )


class IdentityTest(unittest.TestCase):
    def test_agent_id_is_upstreams(self):
        self.assertEqual(
            "ffa70bcf-b618-506b-97b0-a528dc85e995", heartbeat.agent_id("gw1")
        )
