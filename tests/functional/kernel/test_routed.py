"""Route-based connections on XFRM interfaces, with and without BGP."""

import pwd
import signal

from neutron_vpnaas import wire
from neutron_vpnaas.server.diagnostics import peer_config
from tests.functional import selection
from tests.functional.kernel import bed
from tests.functional.kernel import farends
from tests.functional.kernel import guest
from tests.functional.kernel import network
from tests.functional.kernel import routed_bed
from tests.functional.kernel import transit_bed
from tests.functional.kernel import tunnels

ANNOUNCED = routed_bed.ANNOUNCED
VMS = (bed.VM[4], "10.1.1.5")


def uid(process):
    return int((process / "status").read_text().split("Uid:")[1].split()[0])


@selection.ci("It boots user-mode Linux.")
@guest.in_guest
class BgpTest(routed_bed.RoutedTestCase):
    def test_traffic_fails_over_and_the_reason_names_the_tunnel(self):
        self.start(edit=lambda plan: plan.but_bgp(bfd=True))
        self.want(self.row())
        self.assert_becomes(["ACTIVE"])
        self.assert_becomes([1], self.carriers)
        self.assertEqual(
            [(ANNOUNCED[4], 1, True), (ANNOUNCED[4], 2, False)], self.learned()
        )
        self.assertEqual(
            {1: {"10.1.0.0/24"}, 2: {"10.1.0.0/24"}}, self.far.learned()
        )
        listing = self.ask("get_connection_routes")
        self.assertEqual(
            ([64512], 200, "169.254.20.1"),
            tuple(
                map(listing["learned"][1].get, ("as_path", "med", "next_hop"))
            ),
        )
        self.assertEqual(
            [{"cidr": "10.1.0.0/24", "tunnel": n} for n in (1, 2)],
            listing["announced"],
        )
        found = self.ask("get_connection_diagnostics")["tunnels"]
        self.assertEqual(
            ["172.24.4.100", "172.24.4.101"],
            [t["peer_address"] for t in found],
        )

        with self.far.silent(1):
            # Only BFD can be this quick, as the hold time is 30 s.
            self.assert_becomes([2], self.carriers, timeout=15)
            self.assert_becomes(
                ["ACTIVE TUNNEL_DOWN", "DOWN BGP_NO_ANSWER", "ACTIVE"]
            )
        self.assert_becomes(["ACTIVE"])

        self.far.close(1)
        self.far.close(2)
        self.assert_becomes("DOWN", lambda: self.seen()[0].split()[0])
        self.assertEqual([], self.carriers())
        self.assertEqual([], self.learned())
        self.far.reopen(2)
        self.ask("reset_connection")
        self.assert_becomes([2], self.carriers)

        self.want()
        self.assert_becomes([], self.our_birds)
        self.assert_becomes([], lambda: [*self.base.glob("**/routed/*/")])

    def test_no_edit_and_no_restart_loses_a_packet(self):
        self.start(edit=lambda plan: plan.but_bgp(graceful_restart=True))
        self.want(self.row())
        self.assert_becomes(["ACTIVE"])
        self.assert_becomes([1], self.carriers)
        [bird] = self.our_birds()
        self.assertEqual(pwd.getpwnam("bird").pw_uid, uid(bird))
        both, wider = tunnels.LOCAL_CIDRS[4], ["10.8.0.0/15"]
        with self.no_gap(self.streamed()):
            self.start_agent()
            self.want(self.row(local_cidrs=both, peer_cidrs=wider, mtu=1300))
            self.assert_becomes({1: {*both}, 2: {*both}}, self.far.learned)
            self.assertEqual([bird], self.our_birds())

            spis = self.spis()
            self.want(self.row(ipsec={"lifetime_value": 1800}))
            self.assert_becomes(set(), lambda: spis & self.spis())

            self.signal_bird()
            self.assert_becomes(
                True, lambda: self.our_birds() not in ([], [bird])
            )
            self.assert_becomes(2, lambda: len(self.learned()))

            self.far.load(self.far.plan.but_bgp(bfd=True))
            row = self.row(ipsec={"lifetime_value": 1800})
            self.want(row | {"tunnels": row["tunnels"][1:]})
            self.assert_becomes([(ANNOUNCED[4], 1, True)], self.learned)
        self.assertEqual([2], self.carriers())
        self.assert_becomes(["ACTIVE"])

    @selection.long("It waits for BIRD's timeouts.")
    def test_hung_bird_is_replaced_and_no_packet_is_lost(self):
        self.start(edit=lambda plan: plan.but_bgp(graceful_restart=True))
        self.want(self.row())
        self.assert_becomes(["ACTIVE"])
        self.assert_becomes([1], self.carriers)
        with self.no_gap(self.streamed()):
            hung = self.signal_bird(signal.SIGSTOP)
            self.want(self.row({"max_prefixes": 50}))
            self.assert_becomes(2, lambda: self.log().count("started BIRD"))
            self.assert_becomes(2, lambda: len(self.learned()))
            self.assert_becomes(["ACTIVE"])
        self.assertIn("BIRD does not answer", self.log())
        self.assertNotIn(hung, self.our_birds())

    @selection.long("CI runs these files with two inside addresses of ours.")
    def test_peer_config_fails_over_with_one_inside_address_of_ours(self):
        self.check_files_for_one_inside_address(4, bfd=True)

    @selection.long("It repeats a test of IPv4.")
    def test_peer_config_does_so_with_ipv6_and_multipath(self):
        self.check_files_for_one_inside_address(6, bfd=True, multipath=True)

    def check_files_for_one_inside_address(self, ip_version, **bgp):
        def shared(plan):
            ours = plan.tunnels[0].cloud_inside
            return plan.but_tunnel(2, cloud_inside=ours).but_bgp(**bgp)

        self.start(ip_version, shared, load=False)
        self.want(self.row(peer_cidrs=[ANNOUNCED[ip_version]]))
        [router] = wire.read_desired(self.server.services).values()
        files = peer_config.render(*router.enabled_connections)
        self.far.load_files(files["swanctl"], files["bird"])
        self.assert_becomes(["ACTIVE"], timeout=45)
        self.assert_becomes(1, lambda: len(self.carriers()))
        with self.far.silent(1):
            self.assert_becomes([2], self.carriers, timeout=15)

    def test_each_fault_of_bgp_has_its_reason(self):
        self.start()
        for wrong, words in (
            ({"peer_asn": 64999}, "The peer is not AS 64999."),
            ({"local_asn": 4200000000}, "The peer refuses AS 4200000000."),
        ):
            self.want(self.row(wrong))
            self.assert_becomes(True, lambda w=words: w in self.detail())
            self.assertRegex(self.seen()[0], " BGP_ASN_MISMATCH$")

        self.want(self.row(peer_cidrs=["10.9.0.0/16"]))
        self.assert_becomes(
            "BGP_NO_ROUTES", lambda: self.seen()[0].split()[-1]
        )
        # BIRD does this by itself if it cannot bind to an inside address.
        control = next(self.base.glob("ipsec/routed/*/var/run/control"))
        network.shell(
            f"cd {control}; birdc -s bird.ctl 'disable \"tunnel*\"'",
            self.namespace,
        )

        many = [f"10.8.{number}.0/24" for number in range(5)]
        self.far.load(self.far.plan.but(prefixes=many))
        self.want(self.row({"max_prefixes": 3}))
        self.assert_becomes(["ACTIVE BGP_PREFIX_LIMIT"])
        self.assertEqual(2 * 3, len(self.learned()))
        self.want(self.row({"max_prefixes": 6}))
        self.assert_becomes(["ACTIVE"])
        self.assert_becomes(2 * 5, lambda: len(self.learned()))

    def test_a_far_end_gets_no_more_than_the_two_groups_allow(self):
        harmful = ["0.0.0.0/0", "10.0.0.0/8", "10.1.0.0/25", "10.9.0.0/24"]
        harmful += ["172.24.4.100/32"]
        self.start(edit=lambda p: p.but(prefixes=[ANNOUNCED[4], *harmful]))
        heard = {each: network.echo("vm", each) for each in VMS}
        self.want(self.row())
        self.assert_becomes(["ACTIVE"])
        self.assertEqual({ANNOUNCED[4]}, {row[0] for row in self.learned()})

        network.ip(
            "address add 10.9.0.5 dev lo\nroute add 10.1.1.0/24 dev tunnel1",
            farends.NAMESPACE,
        )
        heard["router"] = network.echo(self.namespace, "169.254.10.2")
        for source in (self.target, "10.9.0.5", "169.254.10.1"):
            for target in (*VMS, "169.254.10.2"):
                self.open_flow(farends.NAMESPACE, source, target).answered(0.1)
        self.assertEqual(
            {VMS[0]: [self.target], VMS[1]: [], "router": []}, heard
        )
        network.shell("ping -c1 -W3 169.254.10.2", farends.NAMESPACE)

        # Now the peer group holds our own subnet and the tunnels' own ends.
        self.want(self.row(peer_cidrs=["0.0.0.0/0"]))
        self.assert_becomes(
            {ANNOUNCED[4], *harmful} - {"10.1.0.0/25"},
            lambda: {row[0] for row in self.learned()},
        )
        self.assertEqual([1], self.carriers())
        self.assertEqual(["ACTIVE"], self.seen())

    def test_ipv6_subnets_spread_their_flows_over_both_tunnels(self):
        self.start(
            6, lambda p: p.but_tunnel(2, med=100).but_bgp(multipath=True)
        )
        self.want(self.row())
        self.assert_becomes(["ACTIVE"])
        self.assertEqual(
            [(ANNOUNCED[6], number, True) for number in (1, 2)], self.learned()
        )
        self.far.wait_for_routes()
        before = [self.far.packets_in(number) for number in (1, 2)]
        for _ in range(60):
            flow = self.open_flow("vm", bed.VM[6], self.target)
            self.assertEqual(bed.VM[6], flow.answered(timeout=3))
        for number, earlier in enumerate(before, 1):
            self.assertGreater(self.far.packets_in(number) - earlier, 10)
        self.far.close(1)
        self.assert_becomes([2], self.carriers, timeout=15)

    def detail(self):
        reason = self.server.reasons.get("slot-0")
        return reason.detail if reason else ""

    def spis(self):
        return {state.spi for state in network.states(self.namespace)}


@selection.ci("It boots user-mode Linux.")
@guest.in_guest
class WithoutBgpTest(routed_bed.RoutedTestCase):
    def test_the_first_tunnel_that_is_up_takes_the_traffic(self):
        self.start(edit=lambda p: p.but(bgp=None, cloud_cidrs=["10.1.0.0/24"]))
        row = self.row()
        for tunnel in row["tunnels"]:
            del tunnel["local_inside_address"], tunnel["peer_inside_address"]
        self.want(row)
        self.assert_becomes(["ACTIVE"])
        self.assertEqual(([1], []), (self.carriers(), self.our_birds()))
        # The routes follow the SAs even while the router's passes fail.
        self.bridges.is_broken, self.bridges.plugged = True, set()
        self.far.close(1)
        self.assert_becomes([2], self.carriers)
        self.assert_becomes("ACTIVE TUNNEL_DOWN", lambda: self.seen()[0])
        self.bridges.is_broken = False
        self.bridges.plugged = {"vg1", "vr2"}
        self.far.close(2)
        self.assert_becomes([], self.carriers)

        self.want(row | {"admin_state_up": False})
        self.assert_becomes(["DOWN ADMIN_DOWN"])
        left = network.shell(
            "ip link; ip rule; iptables -t mangle -S", self.namespace
        )
        self.assertNotRegex(left, "vpn-|vpn(tunnel|input|output)|321..:")


@selection.ci("It boots user-mode Linux.")
@guest.in_guest
class KernelWithoutInterfacesTest(transit_bed.TransitTestCase):
    release, daemon = 13, "vici"

    def test_the_connection_is_refused_with_the_reason(self):
        self.start_agent()
        row = tunnels.connection(route_mode="routed")
        names = ("peer_address", "peer_id", "psk")
        self.want(row | {"tunnels": [{name: row[name] for name in names}]})
        self.wait_for("ERROR", row)
        self.assertIn(
            "cannot run route_mode=routed",
            self.server.reasons[row["id"]].detail,
        )
