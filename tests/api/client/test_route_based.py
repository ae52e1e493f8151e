"""The commands that make and edit route-based connections."""

from neutron_vpnaas import wire
from neutron_vpnaas.ike import keys
from tests.api import route_based
from tests.api.case import CONNECTIONS
from tests.api.case import IKE_POLICIES
from tests.api.case import IPSEC_POLICIES
from tests.api.client import case
from tests.api.client.case import ON
from tests.unit.client import aws_samples


def tunnel(number, ours=None, theirs=None):
    return (
        f" --tunnel peer=203.0.113.{number}"
        f",local-inside-address={ours or f'169.254.{number}0.2/30'}"
        f",peer-inside-address={theirs or f'169.254.{number}0.1'}"
    )


class _Case(case.CommandTestCase):
    def setUp(self):
        super().setUp()
        self.agents.sync("north", capabilities=route_based.ABLE)
        self.where = (
            f"x --router {self.home.router_id} --peer-cidr 10.9.0.0/16"
        )

    def tunnels(self, *names):
        rows = self.row("x")["tunnels"]
        return [tuple(each[name] for name in names) for each in rows]


class CloudsTest(_Case):
    def assert_has(self, ike_lifetime, ipsec_lifetime, **bgp):
        row = self.row("x")
        lifetimes = [
            self.user.show(path, row[field])["lifetime"]["value"]
            for path, field in (
                (IKE_POLICIES, "ikepolicy_id"),
                (IPSEC_POLICIES, "ipsecpolicy_id"),
            )
        ]
        self.assertEqual([ike_lifetime, ipsec_lifetime], lifetimes)
        self.assertEqual(bgp, {name: row["bgp"][name] for name in bgp})

    def test_aws(self):
        sample = aws_samples.Sample(self.home.service["external_v4_ip"])
        command = f"aws connect {self.where} --file"
        shown = self.json(f"{command} {self.save('a', sample.text())}")
        self.assertNotIn("made_up", str(shown))
        self.assertEqual(
            [tuple(each.values()) for each in sample.tunnels],
            self.tunnels(*sample.tunnels[0]),
        )
        self.assert_has(28800, 3600, **sample.bgp, max_prefixes=1000)
        again = self.json(f"{command} {self.save('b', sample.json())}")
        self.assertEqual(shown, again)
        changed = self.save("c", sample.xml().replace("Key2", "Key3"))
        self.assert_fails(f"{command} {changed}", "tunnel 2 psk is another")

    def test_aws_file_for_another_address(self):
        file = self.save("a", aws_samples.Sample(bgp={}).xml())
        command = f"aws connect {self.where} --file {file}"
        self.assert_fails(
            command.replace(self.home.router_id, self.spare.router_id),
            "expects the address 198.51.100.7",
        )
        self.agents.sync("north", capabilities=["route_mode=routed"])
        command += " --local-id 198.51.100.7"
        self.assert_fails(command, "HTTP 409")
        shown = self.json(f"{command} --only-tunnel 2")
        self.assertEqual(
            ["routed", "198.51.100.7", "203.0.113.12"],
            [shown[n] for n in ("route_mode", "local_id", "peer_address")],
        )

    def test_azure(self):
        command = f"azure connect {self.where} --local-asn AS65010"
        for more, words in (
            (f"--local-asn 65518 {tunnel(1)}", "keeps the ASN 65518"),
            (tunnel(1), "169.254.21.0 to 169.254.22.255"),
            (tunnel(1, "nonsense"), "'nonsense' is not an IP address"),
        ):
            self.assert_fails(f"{command} {more}", words)
        for number in (4, 5):
            command += tunnel(number, "192.168.255.1", f"10.9.255.{number}")
        shown = self.json(command)
        self.assertEqual([(shown["tunnel1_psk"],)] * 2, self.tunnels("psk"))
        self.assert_has(
            28800, 27000, local_asn=65010, peer_asn=65515, hold_time=180
        )

    def test_google(self):
        command = f"google connect {self.where} {tunnel(1)} --local-asn 65020"
        self.assert_fails(command, "only with BGP")
        self.assert_fails(f"{command} --peer-asn 65020", "peer_asn")
        command += " --peer-asn 64086.59905"
        for ours, theirs in (("169.254.20.5", None), ("10.0.0.2", "10.0.0.1")):
            self.assert_fails(
                command + tunnel(2, ours, theirs), "tunnel 2 must be the two"
            )
        shown = self.json(command + tunnel(2))
        made = [(shown[f"tunnel{number}_psk"],) for number in (1, 2)]
        self.assertEqual(made, self.tunnels("psk"))
        self.assertNotEqual(*made)
        self.assert_has(36000, 10800, peer_asn=4200000001, hold_time=60)


class EditsTest(_Case):
    def assert_agent_can_run_both_tunnels(self):
        reply = self.agents.sync("north", capabilities=route_based.ABLE)
        [router] = wire.read_desired(reply["services"]).values()
        self.assertEqual(2, len(router.per_tunnel))
        self.assertEqual({}, keys.clashes(router.per_tunnel, keys.by_peer))

    def test_tunnels_to_one_identity_get_one_key(self):
        both = tunnel(1) + tunnel(2)
        self.json(f"connect {self.where} --peer-id gw.test {both}")
        self.assert_agent_can_run_both_tunnels()

        self.json(f"{ON} tunnel remove x 2")
        add = f"{ON} tunnel add x --peer-address 203.0.113.2 --peer-id GW.test"
        self.set_policy({"get_ipsec_site_connection:psk": "!"})
        self.assert_fails(add, "Give that key with --key-file")
        self.set_policy({})
        self.json(add)
        self.assert_agent_can_run_both_tunnels()

    def test_tunnels_keep_their_keys_through_edits(self):
        self.set_policy({"get_ipsec_site_connection:psk": "role:admin"})
        one, two = self.save("1", "one\n"), self.save("2", "two\n")
        self.json(
            f"connect {self.where} --tunnel peer=203.0.113.1 --key-file {one}"
        )
        self.assert_fails(f"{ON} bgp set x --bfd", "route_mode is routed")
        self.assert_fails(f"{ON} tunnel remove x 2", "only one tunnel")
        self.json(
            f"{ON} tunnel add x --peer-address 203.0.113.2 --peer-id gw.test "
            f"--key-file {two}"
        )
        self.json(f"{ON} tunnel set x 1 --peer-address 203.0.113.3")
        listed = self.json(f"{ON} tunnel set x 2 --peer-address 203.0.113.4")
        self.assertEqual(listed, self.json(f"{ON} tunnel list x"))
        self.assertEqual(
            [
                (1, "203.0.113.3", "PENDING_CREATE"),
                (2, "gw.test", "PENDING_CREATE"),
            ],
            [(row["Tunnel"], row["Peer ID"], row["Status"]) for row in listed],
        )
        self.assertEqual([("one",), ("two",)], self.tunnels("psk"))

        rotate = f"{ON} rotate key x --generate"
        self.assert_fails(rotate, "Give --tunnel 1 or 2")
        first = self.json(f"{rotate} --tunnel 1")["psk"]
        second = self.json(f"{rotate} --tunnel 2 --grace-period 60")
        expiry = "previous_key_expires_at"
        self.assertIsNotNone(second[expiry])
        kept = [(first, None), (second["psk"], second[expiry])]
        self.assertEqual(kept, self.tunnels("psk", expiry))
        self.json(f"{ON} tunnel remove x 1")
        self.assertEqual(kept[1:], self.tunnels("psk", expiry))

    def test_bgp(self):
        asns = "--local-asn 65000 --peer-asn 64512"
        self.json(f"connect {self.where} {tunnel(1)} {asns} --bfd")
        shown = self.json(f"{ON} bgp set x --hold-time 9 --no-bfd")
        self.assertEqual(shown, self.row("x")["bgp"])
        self.assertEqual(shown, self.json(f"{ON} bgp show x"))
        self.assertEqual((9, False), (shown["hold_time"], shown["bfd"]))
        bird = self.json(f"{ON} peer config x")["bird"]
        self.assertIn("hold time 9", bird)

    def test_policy_based_connection_has_no_tunnels(self):
        id_ = self.connect()["id"]
        self.assert_fails(f"{ON} tunnel list {id_}", "is policy-based")
        self.assert_fails(f"{ON} route list {id_}", "HTTP 400")
        key = self.json(f"{ON} rotate key {id_} --generate")["psk"]
        self.assertEqual(key, self.user.show(CONNECTIONS, id_)["psk"])
