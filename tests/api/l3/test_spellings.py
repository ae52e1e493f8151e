"""The ways in which people and clients ordinarily write a value."""

from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.case import IKE_POLICIES
from tests.api.case import IPSEC_POLICIES


class SpellingTest(case.L3TestCase):
    def _sent(self, connection):
        return self.agents.connections("north")[connection["id"]]

    def test_numbers_as_strings(self):
        connection = self.connect(
            mtu="1400", dpd={"interval": "30", "timeout": "120"}
        )
        self.assertEqual(1400, connection["mtu"])
        self.assertEqual(
            {"action": "hold", "interval": 30, "timeout": 120},
            connection["dpd"],
        )
        policy = self.create(IKE_POLICIES, lifetime={"value": "7200"})
        self.assertEqual(7200, policy["lifetime"]["value"])
        path = (IKE_POLICIES, policy["id"])
        echo = self.user.update(*path, lifetime={"value": "2000"})
        self.assertEqual("2000", echo["lifetime"]["value"])
        self.assertEqual(2000, self.user.show(*path)["lifetime"]["value"])

    def test_what_heat_sends(self):
        policy = self.create(IPSEC_POLICIES, auth_algorithm="sha1")
        connection = self.connect(
            ipsecpolicy_id=policy["id"],
            peer_cidrs=["10.2.0.0/24"],
            dpd={"actions": "restart", "interval": 30, "timeout": 120},
            description="Two\nlines\n",
        )
        self.assertEqual("Two\nlines\n", connection["description"])
        sent = self._sent(connection)
        self.assertEqual("restart", sent["dpd_action"])
        self.assertEqual("sha1", sent["ipsecpolicy"]["auth_algorithm"])

    def test_what_the_cli_and_terraform_send(self):
        connection = self.connect(
            peer_cidrs="10.2.0.0/24", dpd={}, local_id=None
        )
        self.assertEqual(["10.2.0.0/24"], connection["peer_cidrs"])
        policy = self.user.update(
            IKE_POLICIES,
            self.create(IKE_POLICIES)["id"],
            phase_1_negotiation_mode="aggressive",
        )
        self.assertEqual("aggressive", policy["phase1_negotiation_mode"])

    def test_upper_case(self):
        policy = self.create(IKE_POLICIES, encryption_algorithm="AES-256")
        self.assertEqual("aes-256", policy["encryption_algorithm"])
        subnet_id = self.home.subnets[2]["id"]
        connection = self.connect(
            ikepolicy_id=policy["id"].upper(),
            local_ep_group_id=self.group("subnet", subnet_id.upper()),
            peer_ep_group_id=self.group("cidr", "FD00:2::1/64"),
        )
        self.assertEqual(policy["id"], connection["ikepolicy_id"])
        self.assertEqual(["fd00:2::/64"], self._sent(connection)["peer_cidrs"])

    def test_long_ipv6_cidr_is_echoed_as_typed(self):
        cidr = "FD00:1111:2222:3333:4444:5555:6666:0000/112"
        service = self.create(
            case.SERVICES,
            router_id=self.home.router_id,
            subnet_id=self.home.subnets[2]["id"],
        )
        connection = self.connect(vpnservice_id=service["id"], peer_cidrs=cidr)
        shown = self.user.show(CONNECTIONS, connection["id"])
        self.assertEqual([cidr], shown["peer_cidrs"])
        self.assertEqual(
            ["fd00:1111:2222:3333:4444:5555:6666:0/112"],
            self._sent(connection)["peer_cidrs"],
        )
        lower = [cidr.lower()]
        self.user.update(CONNECTIONS, connection["id"], peer_cidrs=lower)
        shown = self.user.show(CONNECTIONS, connection["id"])
        self.assertEqual(lower, shown["peer_cidrs"])

    def test_identity_is_echoed_as_typed_and_sent_with_its_type(self):
        connection = self.connect()
        for typed, sent in (
            ("gw.example", "@gw.example"),
            ("@gw.example", "@gw.example"),
            ("vpn@gw.example", "vpn@gw.example"),
            ("C=CH, O=Acme Ltd, CN=gw", "C=CH, O=Acme Ltd, CN=gw"),
        ):
            reply = self.user.update(
                CONNECTIONS, connection["id"], local_id=typed
            )
            self.assertEqual(typed, reply["local_id"])
            on_wire = self._sent(connection)
            self.assertEqual(
                (sent, "203.0.113.9", True),
                (on_wire["local_id"], on_wire["peer_id"], on_wire["strict"]),
            )

    def test_connection_of_an_earlier_release_keeps_its_identity_types(self):
        connection = self.connect(local_id="gw.example")
        self.tamper("ipsec_site_connections", connection["id"], strict=None)
        self.user.update(CONNECTIONS, connection["id"], psk="rotated")
        sent = self._sent(connection)
        self.assertEqual(
            ("@gw.example", "@203.0.113.9", False),
            (sent["local_id"], sent["peer_id"], sent["strict"]),
        )

    def test_any_key_arrives_byte_for_byte(self):
        connection = self.connect()
        for key in (
            " lead and trail ",
            " lead and trail",
            " Lead and trail",
            "\"quotes' \\ $(x) {{ y }} %s #\r\n\t\0",
            "0sAAAA",
            "\N{KEY}" * 255,
        ):
            self.user.update(CONNECTIONS, connection["id"], psk=key)
            self.assertEqual(key, self._sent(connection)["psk"])
            (listed,) = self.user.list(CONNECTIONS, limit=5)
            self.assertEqual(key, listed["psk"])
