"""The privileged entry points for namespaces, on a fake kernel."""

import unittest

from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import leak_filter
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import router
from neutron_vpnaas.privileged import transit
from tests.unit.paths import kernel
from tests.unit.paths import netlink
from tests.unit.paths.packets import Packet

LOCAL, OTHER, PEER = "10.1.0.0/24", "10.1.1.0/24", "10.2.0.0/24"
FLOW, FLOW_6 = (LOCAL, PEER, 1300), ("fd00:1::/64", "fd00:2::/64", 1280)
HOPS = {LOCAL: ("10.1.0.9", "qr-1"), OTHER: ("10.1.1.9", "qr-2")}
CLEAR = Packet("10.1.0.5", "10.2.0.5")


class GatewayTest(unittest.TestCase):
    def setUp(self):
        self.kernel = kernel.Kernel(self)
        self.here = self.kernel.add_namespace("qrouter-r", "qg-1", "qr-1")

    def protect(self, *flows, userspace_esp=False, nested=()):
        router.protect(
            *("qrouter-r", flows, [LOCAL, OTHER], "qg-1", userspace_esp),
            *(nested, ["192.0.2.1"]),
        )

    def test_only_encrypted_packets_of_a_flow_pass_in_each_ip_version(self):
        self.protect(FLOW, FLOW_6)
        for near, far in (
            ("10.1.0.5", "10.2.0.5"),
            ("fd00:1::5", "fd00:2::5"),
        ):
            inbound = (far, near, None, "qg-1", "qr-1")
            for packet, is_dropped in (
                (Packet(near, far), True),
                (Packet(near, far, "192.0.2.2"), False),
                (Packet(*inbound), True),
                (Packet(*inbound, was_decrypted=True), False),
            ):
                self.assertEqual(is_dropped, self.here.drops(packet), packet)
        self.assertFalse(self.here.drops(Packet("10.1.1.5", "10.2.0.5")))

    def test_smallest_tcp_segment_of_a_pair_is_used_both_ways(self):
        self.protect(FLOW, (LOCAL, PEER, 1200), (LOCAL, PEER, 0))
        rules = [r for each in self.here.mangle[4].values() for r in each]
        sizes = [rule.split()[-1] for rule in rules if "--set-mss" in rule]
        self.assertEqual(["1200", "1200"], sizes)

    def test_repeated_call_only_reads(self):
        nested = [(LOCAL, PEER, 24, [])]
        for userspace_esp in (False, True):
            self.protect(FLOW, userspace_esp=userspace_esp, nested=nested)
            self.kernel.log.clear()
            self.protect(FLOW, userspace_esp=userspace_esp, nested=nested)
            reads = (" -S", " list")
            writes = [x for x in self.kernel.log if not x.endswith(reads)]
            self.assertEqual([], writes)

    def test_lost_jump_to_our_chains_is_put_back(self):
        self.protect(FLOW)
        self.here.mangle[4]["FORWARD"].clear()
        self.protect(FLOW)
        self.assertTrue(self.here.drops(CLEAR))

    def test_flows_that_began_under_snat_are_forgotten(self):
        other = ("10.1.0.5", "10.3.0.5")
        self.here.translated = {("10.1.0.5", "10.2.0.5"), other}
        self.protect(FLOW)
        self.assertEqual({other}, self.here.translated)

    def test_failure_of_conntrack_is_only_a_warning(self):
        self.here.translated = {("10.1.0.5", "10.2.0.5")}
        self.kernel.failures["conntrack --delete"] = "no permission"
        with self.assertLogs(level="WARNING") as logs:
            self.protect(FLOW)
        self.assertIn("conntrack: no permission", logs.output[0])
        self.assertTrue(self.here.drops(CLEAR))

    def test_own_subnets_bypass_a_tunnel_to_everywhere(self):
        self.protect((LOCAL, "0.0.0.0/0", 0))
        self.assertIn(f"src 0.0.0.0/0 dst {OTHER} dir out", self.here.policies)
        self.assertFalse(self.here.drops(Packet("10.1.0.5", "10.1.1.5")))
        self.protect(FLOW)
        self.assertEqual({}, self.here.policies)

    def test_change_of_the_kind_of_esp_leaves_no_rule_of_the_other(self):
        def priorities():
            return {rule["priority"] for rule in self.here.rules}

        self.protect(FLOW)
        self.protect(FLOW, userspace_esp=True)
        self.assertLessEqual({210, 1999, 32000}, priorities())
        self.assertNotIn(32800, priorities())
        self.protect(FLOW)
        self.assertEqual({32800}, priorities())

    def test_fallback_routes_follow_the_peer_cidrs(self):
        for cidrs in (["0.0.0.0/0", "::/0", PEER], [PEER], []):
            router.route_peers("qrouter-r", cidrs, "qg-1")
            found = self.here.table(leak_filter.FALLBACK_TABLE)
            self.assertCountEqual(cidrs, found)

    def test_standby_loses_the_daemons_state_and_keeps_ours(self):
        self.protect((LOCAL, "0.0.0.0/0", 0))
        ours = dict(self.here.policies)
        self.here.policies[f"src {LOCAL} dst {PEER} dir out"] = 375423
        self.here.has_sas = True
        router.stand_down("qrouter-r")
        self.assertEqual(
            (ours, False), (self.here.policies, self.here.has_sas)
        )
        self.assertTrue(self.here.drops(CLEAR))

    def test_clear_removes_all_of_ours_and_nothing_else(self):
        neutrons = {"FORWARD": ["-j l3-FORWARD"], "l3-FORWARD": []}
        self.here.mangle[4] = {k: list(v) for k, v in neutrons.items()}
        untouched = kernel.Namespace(self.here.links)
        untouched.mangle[4] = neutrons
        for userspace_esp in (False, True):
            wide = (LOCAL, "0.0.0.0/0", 0)
            self.protect(wide, FLOW_6, userspace_esp=userspace_esp)
            router.route_peers("qrouter-r", [PEER], "qg-1")
            router.clear("qrouter-r")
            self.assertEqual(untouched, self.here)

    def test_missing_table_is_an_error_only_if_rules_are_wanted(self):
        self.kernel.failures["ip6tables"] = "Table does not exist"
        self.protect(FLOW)
        self.assertRaises(privileged.Error, self.protect, FLOW_6)
        self.kernel.failures["ip6tables"] = "Out of memory"
        self.assertRaises(privileged.Error, router.clear, "qrouter-r")

    def test_missing_namespace_is_named(self):
        with self.assertRaisesRegex(privileged.Error, "in snat-r: "):
            router.list_addresses("snat-r")


class DistributedRouterTest(unittest.TestCase):
    def setUp(self):
        self.kernel = kernel.Kernel(self)
        self.here = self.kernel.add_namespace("qrouter-r", "qr-1")

    def send(self, *pairs):
        """Give the routes that each local subnet then has."""
        flows = [(*pair, 0) for pair in pairs]
        router.send_to_gateway("qrouter-r", flows, [LOCAL, OTHER], HOPS)
        return {r["src"]: self.here.table(r["table"]) for r in self.here.rules}

    def test_flow_goes_to_the_snat_namespace_and_never_to_a_floating_ip(self):
        self.assertEqual({LOCAL: {PEER: "10.1.0.9"}}, self.send((LOCAL, PEER)))
        for device, is_dropped in (("qr-1", False), ("rfp-1", True)):
            packet = Packet("10.1.0.5", "10.2.0.5", leaves_on=device)
            self.assertEqual(is_dropped, self.here.drops(packet))

    def test_subnet_whose_device_is_missing_has_its_packets_dropped(self):
        self.assertEqual(
            {OTHER: {PEER: "blackhole"}}, self.send((OTHER, PEER))
        )

    def test_own_subnets_are_spared_and_old_routes_are_removed(self):
        routes = self.send((LOCAL, "0.0.0.0/0"), (OTHER, PEER))[LOCAL]
        self.assertEqual("throw", routes[OTHER])
        self.assertEqual({LOCAL: {PEER: "10.1.0.9"}}, self.send((LOCAL, PEER)))
        self.assertEqual(1, len(self.here.routes))
        router.clear("qrouter-r")
        self.assertEqual(([], {}), (self.here.rules, self.here.routes))

    def test_all_tables_take_one_listing_and_one_batch_before_the_rules(self):
        self.send(*((f"10.1.{n}.0/24", PEER) for n in range(8)))
        _, batch = self.kernel.logged("ip ")
        self.assertEqual([batch, *["rule add 213"] * 8], self.kernel.log[-9:])


def layout(outer="vg1", **changes):
    return {
        "outer": {"name": outer, "mac": "0:1", "addresses": ["192.0.2.1/24"]},
        "inner": {
            "name": "vr2",
            "mac": "0:2",
            "addresses": ["169.254.0.2/28"],
        },
        "mtu": 1400,
        "default_gateways": ["192.0.2.254"],
        "local_routes": {LOCAL: "169.254.0.1"},
        "flows": [FLOW],
        "userspace_esp": False,
        **changes,
    }


class TransitTest(unittest.TestCase):
    def setUp(self):
        self.kernel = kernel.Kernel(self)
        for device in ("vg1", "vr2"):
            self.kernel.add_link(self.kernel.host, device)

    def configure(self, **changes):
        transit.configure("qvpn-r", layout(**changes))
        return self.kernel.namespaces["qvpn-r"]

    def test_nothing_crosses_the_outer_device_in_clear(self):
        for userspace_esp in (False, True):
            here = self.configure(userspace_esp=userspace_esp)
            for ends in (("10.7.0.1", "10.8.0.1"), ("fd00:7::1", "fd00:8::1")):
                for way in (("vr2", "vg1"), ("vg1", "vr2")):
                    self.assertTrue(here.drops(Packet(*ends, None, *way)))

    def test_encrypted_packets_pass(self):
        packet = Packet("10.1.0.5", "10.2.0.5", "192.0.2.2", "vr2", "vg1")
        self.assertFalse(self.configure().drops(packet))

    def test_filter_is_written_before_anything_can_be_forwarded(self):
        self.configure()
        log = self.kernel.log
        written = log.index("ip6tables-restore --wait --noflush")
        self.assertLess(written, log.index("link set vr2 mtu state"))
        self.assertLess(written, log.index("sysctl ipv4/ip_forward=1"))

    def test_addresses_and_routes_follow_the_layout(self):
        self.configure(userspace_esp=True)
        outer = {"name": "vg1", "mac": "0:1", "addresses": ["192.0.2.7/24"]}
        routes = {OTHER: "169.254.0.1", "fd00:1::/64": "fd00::1"}
        transit.configure(
            "qvpn-r", {**layout(local_routes=routes), "outer": outer}
        )
        here = self.kernel.namespaces["qvpn-r"]
        link = here.links["vg1"]
        self.assertEqual(
            ({"192.0.2.7/24"}, "0:1", 1400, "up"),
            (link.addresses, link.address, link.mtu, link.state),
        )
        self.assertEqual(set(), here.links["lo"].addresses)
        table = here.table(netlink.MAIN_TABLE)
        self.assertEqual(
            {**routes, "0.0.0.0/0": "192.0.2.254", "::/0": None},
            {cidr: route.get("gateway") for cidr, route in table.items()},
        )
        self.assertEqual(1, here.sysctls["ipv6/conf/all/forwarding"])
        self.assertEqual(1, len(self.kernel.logged("link set vg1 address")))

    def test_device_that_was_made_again_replaces_the_old_one(self):
        here = self.configure()
        self.kernel.add_link(self.kernel.host, "vg1")
        new = self.kernel.host.links["vg1"].index
        self.configure()
        self.assertEqual(new, here.links["vg1"].index)

    def test_sas_are_flushed_only_when_no_tunnel_is_left(self):
        self.configure().has_sas = True
        self.assertTrue(self.configure().has_sas)
        self.assertFalse(self.configure(local_routes={}, flows=[]).has_sas)

    def test_missing_device_is_named(self):
        with self.assertRaisesRegex(privileged.Error, "no device vg9"):
            self.configure(outer="vg9")


class RefusalTest(unittest.TestCase):
    def test_links_and_namespaces_of_others_are_not_touched(self):
        fake = kernel.Kernel(self)
        for name in ("qrouter-r", "qvpn-r", "qdhcp-n"):
            fake.add_namespace(name, "qg-1", "ha-1")
        for device in ("eth0", "tap1", "vg1", "vr2"):
            fake.add_link(fake.host, device)
        for call, *arguments in (
            (transit.delete_veths, ["tap1", "eth0"]),
            (transit.create_veth, "eth0", "vg1", 1500, True),
            (transit.create_veth, "tap1", "eth1", 1500, True),
            (transit.create_veth, "tap1/../all", "vg1", 1500, True),
            (transit.configure, "qvpn-r", layout("eth0")),
            (transit.configure, "qrouter-r", layout()),
            (transit.protect, "qvpn-r", layout("vg1 -j ACCEPT")),
            (transit.protect, "qrouter-r", layout()),
            (transit.list_links, "qrouter-r"),
            (transit.remove, "qrouter-r"),
            (router.protect, "qvpn-r", [FLOW], [], "qg-1", False),
            (router.protect, "qrouter-r", [FLOW], [], "ha-1", False),
            (router.send_to_gateway, "qvpn-r", [FLOW], [], {}),
            (router.send_to_gateway, "qrouter-r", [], [], {LOCAL: ("", "lo")}),
            (router.route_peers, "qrouter-r", [PEER], "ha-1"),
            (router.route_peers, "qvpn-r", [PEER], "qg-1"),
            (router.list_addresses, "qdhcp-n"),
            (router.stand_down, "qvpn-r"),
            (router.clear, "qvpn-r"),
        ):
            with self.subTest(arguments=arguments):
                with self.assertRaisesRegex(privileged.Error, "refusing"):
                    call(*arguments)
                self.assertEqual([], fake.log)

    def test_path_is_only_given_for_a_vpn_or_router_namespace(self):
        for name in ("qdhcp-n", "qvpn-r/../other"):
            self.assertRaises(privileged.Error, namespaces.path, name)
