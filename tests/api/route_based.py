"""Route-based connections, for both plugins."""

import json

from neutron_lib import context
from neutron_lib.plugins import directory

from neutron_vpnaas import wire
from neutron_vpnaas.ike import _capabilities
from tests.api import hosts
from tests.api.case import CONNECTIONS
from tests.api.case import GROUPS
from tests.api.case import IPSEC_POLICIES
from tests.api.case import KEY
from tests.api.harness import sites
from tests.api.harness.upgrade_checks import problems

SECOND_KEY = "the second tunnel's secret"
NEW_KEY = "a rotated secret"
ASNS = {"local_asn": 4200000000, "peer_asn": 64512}
_ALONE = {
    *_capabilities.OF_EVERY_DAEMON,
    "route_mode=routed",
    "route_mode=bgp",
}
ABLE = sorted({*_ALONE, "xfrm_interfaces"})
_UP = {"status": "ACTIVE", "status_reason": None, "status_detail": None}
_DOWN = {
    "status": "DOWN",
    "status_reason": "BGP_NO_ANSWER",
    "status_detail": "Silence.",
}


def tunnel(number, **changes):
    return {
        "peer_address": f"203.0.113.{number}",
        "psk": SECOND_KEY if number == 2 else KEY,
        "local_inside_address": f"169.254.{number}0.2",
        "peer_inside_address": f"169.254.{number}0.1",
    } | changes


class Routed(hosts.Hosts):
    """These methods are for a subclass of ApiTestCase."""

    capabilities = ABLE

    def setUp(self):
        super().setUp()
        self.sync("north", None, self.capabilities)

    def routed(self, path=CONNECTIONS, **changes):
        fields = self.connection_fields()
        for name in ("peer_address", "peer_id", "psk"):
            del fields[name]
        fields |= {
            "route_mode": "bgp",
            "tunnels": [tunnel(1), tunnel(2)],
            "bgp": ASNS,
        }
        body = {"ipsec_site_connection": fields | changes}
        return self.user.call("POST", path, body)["ipsec_site_connection"]

    def as_agent_reads(self, row):
        reply = self.sync("north", None, self.capabilities)
        (router,) = wire.read_desired(reply["services"]).values()
        return {each.id: each for each in router.enabled_connections}[
            row["id"]
        ]

    def release(self):
        """Have the host give the router up, so that its statuses expire."""
        released = [self.home.router_id]
        self.agents.call(
            "report", "1.3", host="north", status=[], released=released
        )

    def edit(self, row, **fields):
        return self.user.update(CONNECTIONS, row["id"], **fields)


class RouteBased(Routed):
    def keys(self, row):
        return [
            (
                each.auth.secret,
                each.auth.previous and each.auth.previous.secret,
            )
            for each in self.as_agent_reads(row).per_tunnel
        ]

    def statuses(self, row):
        tunnels = self.user.show(CONNECTIONS, row["id"])["tunnels"]
        return [{name: each[name] for name in _UP} for each in tunnels]

    def rotate(self, row, **fields):
        path = f"{CONNECTIONS}/{row['id']}/rotate_key"
        body = {"rotate_key": {"psk": NEW_KEY} | fields}
        return self.user.call("PUT", path, body)["rotate_key"]

    def test_connection_reaches_the_agent_as_the_api_shows_it(self):
        row = self.routed(
            tunnels=[tunnel(1), tunnel(2, peer_address="2001:db8:9::2")],
            bgp=ASNS | {"peer_asn": "AS64512", "bfd": "true"},
            psk=KEY,
        )
        self.assertEqual(row, self.user.show(CONNECTIONS, row["id"]))
        first = tunnel(1, peer_id="203.0.113.1", status="PENDING_CREATE")
        self.assertEqual(row["tunnels"][0], row["tunnels"][0] | first)
        self.assertEqual(
            ("203.0.113.1", "203.0.113.1", KEY),
            (row["peer_address"], row["peer_id"], row["psk"]),
        )
        usual = {"hold_time": 30, "max_prefixes": 100, "multipath": False}
        self.assertEqual(ASNS | usual | {"bfd": True}, row["bgp"])
        found = self.as_agent_reads(row)
        self.assertEqual(row["bgp"], vars(found.routing.bgp))
        self.assertEqual([(KEY, None), (SECOND_KEY, None)], self.keys(row))
        self.assertEqual(
            [4, 6], [t.local.address.version for t in found.tunnels]
        )
        self.assertEqual(
            ["169.254.20.2", "169.254.20.1"],
            list(map(str, found.routing.tunnels[1].inside)),
        )
        self.assertEqual([row], self.user.list(CONNECTIONS, route_mode="bgp"))
        (listed,) = self.user.list(CONNECTIONS, fields="tunnels")
        self.assertEqual({"tunnels": row["tunnels"]}, listed)
        self.assertIn("is route-based", problems()["VPN switch back"])

    def test_old_fields_alone_make_one_tunnel(self):
        row = self.connect(route_mode="routed")
        self.assertEqual((1, None), (len(row["tunnels"]), row["bgp"]))
        row = self.edit(row, peer_address="203.0.113.7")
        self.assertEqual("203.0.113.7", row["tunnels"][0]["peer_address"])
        self.assertIsNone(self.as_agent_reads(row).routing.tunnels[0].inside)

    def test_policy_based_connection_is_as_before(self):
        row = self.connect(tunnels=None, bgp=None)
        self.assertEqual((None, None), (row["tunnels"], row["bgp"]))
        self.assertEqual(
            1, self.edit(row, tunnels=None, bgp=None)["generation"]
        )
        for name in ("peer_address", "peer_id", "psk"):
            fields = self.connection_fields()
            del fields[name]
            with self.refused(
                400, "HTTPBadRequest", f"attribute '{name}' not"
            ):
                self.create(CONNECTIONS, **fields)
        with self.refused(400, "VPNInvalidField", "for tunnels"):
            self.edit(row, tunnels=[tunnel(1)])
        with self.refused(400, "VPNInvalidField", "policy-based"):
            self.user.call("GET", f"{CONNECTIONS}/{row['id']}/routes")

    def test_bad_settings_are_refused_by_name(self):
        def inside(side, address):
            own = tunnel(2, **{f"{side}_inside_address": address})
            return {"tunnels": [tunnel(1), own]}, f"{side}_inside_address"

        malformed = [
            *(
                ({"bgp": ASNS | {"local_asn": asn}}, "local_asn")
                for asn in (0, 23456, 65535, 2**32 - 1, "1.10", True, None)
            ),
            ({"bgp": ASNS | {"hold_time": 2}}, "hold_time"),
            ({"bgp": ASNS | {"max_prefixes": 5001}}, "max_prefixes"),
            ({"tunnels": [tunnel(n) for n in (1, 2, 3)]}, "more than 2"),
            ({"tunnels": [{"psk": KEY}]}, "lacks peer_address"),
            ({"route_mode": "ospf"}, "route_mode"),
            inside("local", "169.254.20.2/30"),
        ]
        clashing = [
            ({"bgp": {"local_asn": 1, "peer_asn": 1}}, "must differ"),
            ({"bgp": {"local_asn": 1}}, "peer_asn"),
            ({"route_mode": "routed"}, "for bgp"),
            ({"route_mode": "static"}, "for tunnels"),
            ({"psk": SECOND_KEY}, "for psk"),
            ({"peer_address": "203.0.113.2"}, "for peer_address"),
            ({"peer_address": "gw.example.org"}, "needs an IP address"),
            ({"tunnels": [tunnel(1, psk=None)]}, "lacks psk"),
            ({"tunnels": [tunnel(1, peer_address="0.0.0.0")]}, "a peer_id"),
            (
                {
                    "tunnels": [
                        tunnel(1),
                        tunnel(2, peer_address="203.0.113.1"),
                    ]
                },
                "the same peer_address",
            ),
            *(
                inside("local", address)
                for address in (None, "169.254.0.2", "10.1.1.9", "fd00:9::1")
            ),
            *(
                inside("peer", address)
                for address in (
                    *("169.254.169.254", "169.254.10.1", "169.254.10.2"),
                    *("169.254.20.2", "203.0.113.1", "127.0.0.1"),
                    self.home.service["external_v4_ip"],
                )
            ),
        ]
        for error, cases in (
            ("HTTPBadRequest", malformed),
            ("VPNInvalidField", clashing),
        ):
            for fields, naming in cases:
                with self.subTest(fields), self.refused(400, error, naming):
                    self.routed(**fields)
        self.assertNotIn(SECOND_KEY, self.log)
        shared = tunnel(2, local_inside_address="169.254.10.2")
        self.routed(tunnels=[tunnel(1), shared])

    def test_policy_stays_esp_in_tunnel_mode(self):
        self.routed()
        for name, value in (
            ("transform_protocol", "ah"),
            ("encapsulation_mode", "transport"),
        ):
            with self.refused(400, "VPNCombinationNotSupported", name):
                self.user.update(
                    IPSEC_POLICIES, self.home.ipsec["id"], **{name: value}
                )

    def test_connections_of_a_router_may_not_clash(self):
        elsewhere = self.group("cidr", "10.3.0.0/24")
        plain = self.connect(peer_ep_group_id=elsewhere)
        wide = self.group("cidr", "10.2.0.0/15")
        with self.refused(400, "VPNInvalidField", "peer_ep_group_id"):
            self.routed(peer_ep_group_id=wide)
        with self.refused(400, "VPNInvalidField", "same peer"):
            self.routed(tunnels=[tunnel(9)])
        row = self.routed()
        with self.refused(400, "VPNInvalidField", "peer_cidrs"):
            self.connect(peer_cidrs=["10.2.0.128/25"])
        with self.refused(400, "VPNInvalidField", row["id"]):
            self.user.update(GROUPS, elsewhere, endpoints=["10.2.0.0/16"])
        with self.refused(400, "VPNInvalidField", plain["id"]):
            self.edit(row, peer_ep_group_id=wide)
        with self.refused(400, "VPNInvalidField", "peer_inside_address"):
            self.routed(
                tunnels=[tunnel(3, peer_inside_address="169.254.20.1")]
            )

    def test_subnet_may_not_take_an_inside_address(self):
        self.routed(tunnels=[tunnel(1, peer_inside_address="10.66.0.9")])
        subnet = sites.add_subnet(self.user, "10.66.0.0/24")
        with self.refused(
            409, "RouterInterfaceAttachmentConflict", "10.66.0.9"
        ):
            sites.attach(
                self.user, self.home.router_id, subnet_id=subnet["id"]
            )
        sites.attach(self.user, self.spare.router_id, subnet_id=subnet["id"])

    def test_edits_keep_what_they_do_not_name(self):
        row = self.routed()
        same = self.edit(row, tunnels=row["tunnels"], bgp=row["bgp"], psk=KEY)
        self.assertEqual(row, same)
        edited = self.edit(row, bgp={"hold_time": 9})
        self.assertEqual(row["bgp"] | {"hold_time": 9}, edited["bgp"])
        self.assertEqual(2, edited["generation"])
        self.edit(row, tunnels=[tunnel(2, psk=None), tunnel(1, psk=None)])
        self.assertEqual([(SECOND_KEY, None), (KEY, None)], self.keys(row))
        self.edit(row, tunnels=[tunnel(1, psk=None)])
        self.assertEqual([(KEY, None)], self.keys(row))
        self.assertNotIn(SECOND_KEY, "".join(self.stored()))
        with self.refused(400, "VPNInvalidField", "entry 2: it lacks psk"):
            self.edit(row, tunnels=[tunnel(1), tunnel(3, psk=None)])
        with self.refused(400, "VPNInvalidField", "one or two"):
            self.edit(row, tunnels=[])
        with self.refused(400, "HTTPBadRequest", "read-only"):
            self.edit(row, route_mode="routed")

    def test_each_tunnel_has_its_own_status(self):
        row = self.routed()
        one_down = {"status_reason": "TUNNEL_DOWN", "status_detail": "One."}
        self.report("north", row, "ACTIVE", tunnels=[_UP, _DOWN], **one_down)
        self.assert_reads(row, "ACTIVE", "TUNNEL_DOWN")
        self.assertEqual([_UP, _DOWN], self.statuses(row))
        self.report("north", row, "ACTIVE", tunnels=[_DOWN, _UP], **one_down)
        self.edit(row, tunnels=[tunnel(2), tunnel(3)])
        new = _UP | {"status": "PENDING_CREATE"}
        self.assertEqual([_UP, new], self.statuses(row))
        self.report("north", row, "ACTIVE", generation=2)
        self.assertEqual([_UP, _UP], self.statuses(row))
        self.report("north", row, "ACTIVE", tunnels=[_UP, _DOWN], **one_down)
        self.release()
        reasons = [each["status_reason"] for each in self.statuses(row)]
        self.assertEqual(["AGENT_DOWN"] * 2, reasons)

    def test_each_tunnel_rotates_its_own_key(self):
        self.freeze_time()
        row = self.routed()
        with self.refused(400, "VPNInvalidField", "say 1 or 2"):
            self.rotate(row)
        reply = self.rotate(row, tunnel=2, grace_period=60)
        self.assertIsNotNone(reply["previous_key_expires_at"])
        self.rotate(row, tunnel=1)
        self.edit(row, bgp={"bfd": True})
        both = [(NEW_KEY, KEY), (NEW_KEY, SECOND_KEY)]
        self.assertEqual(both, self.keys(row))
        self.report(
            "north",
            row,
            "ACTIVE",
            generation=4,
            tunnels=[_UP, _DOWN],
            status_reason="TUNNEL_DOWN",
            status_detail="One.",
        )
        self.assertEqual([(NEW_KEY, None), both[1]], self.keys(row))
        self.advance_time(60)
        self.server.run_timers()
        self.assertNotIn(SECOND_KEY, "".join(self.stored()))

    def test_keys_of_tunnels_are_guarded_like_psk(self):
        self.set_policy({"get_ipsec_site_connection:psk": "role:admin"})
        replies = []
        for path in (CONNECTIONS, CONNECTIONS.replace("-", "_")):
            row = self.routed(path)
            own = f"{path}/{row['id']}"
            body = {"ipsec_site_connection": {"tunnels": [tunnel(2)]}}
            self.assertEqual(
                SECOND_KEY,
                self.admin.show(CONNECTIONS, row["id"])["tunnels"][1]["psk"],
            )
            # Neutron passes this filter on if filter_validation is off.
            unfiltered = directory.get_plugin(
                "VPN"
            ).get_ipsec_site_connections(
                context.get_admin_context(), {"second_psk": ["a guess"]}
            )
            self.assertEqual(1, len(unfiltered))
            replies += [
                row,
                self.user.call("GET", path),
                self.user.call("GET", f"{own}?fields=tunnels"),
                self.user.call("PUT", own, body),
            ]
            for bad in (json.dumps([tunnel(2)]), [KEY], [{"key": KEY}]):
                with self.refused(400, "HTTPBadRequest"):
                    self.user.update(path, row["id"], tunnels=bad)
            self.admin.call("DELETE", own)
        public = json.dumps([replies, self.notifications()]) + self.log
        self.assertNotIn(KEY, public)
        self.assertNotIn(SECOND_KEY, public)

    def test_host_that_cannot_run_it_is_known_beforehand(self):
        self.sync("north", None, sorted(_capabilities.OF_EVERY_DAEMON))
        with self.refused(409, "VPNFeatureNotAvailable", "route_mode=bgp"):
            self.routed()
        self.sync("north", None, sorted(_ALONE))
        with self.refused(409, "VPNFeatureNotAvailable", "only tunnel"):
            self.routed()
        row = self.routed(tunnels=[tunnel(1)])
        with self.refused(409, "VPNFeatureNotAvailable", "only tunnel"):
            self.connect(peer_cidrs=["10.3.0.0/24"])
        self.sync("north", None, ABLE)
        plain = self.connect(peer_cidrs=["10.3.0.0/24"])
        reply = self.sync("north", None, sorted(_ALONE))
        self.assertNotIn(row["id"], wire.read_statuses(reply["services"]))
        self.assertEqual([plain["id"]], list(self.agents.connections()))
        self.assertEqual("ERROR", self.status_of(CONNECTIONS, row))

    def test_routes_come_from_the_agent(self):
        row = self.routed()
        self.broker.agent_methods = {
            "get_connection_routes": lambda sent: {"learned": [sent.arguments]}
        }
        asked = {"router_id": self.home.router_id, "connection_id": row["id"]}
        for path in (CONNECTIONS, CONNECTIONS.replace("-", "_")):
            own = f"{path}/{row['id']}/routes"
            self.assertEqual(
                {"routes": {"learned": [asked]}}, self.user.call("GET", own)
            )
            self.assertEqual(404, self.stranger.request("GET", own).status)

    def test_peer_config_covers_each_tunnel(self):
        row = self.routed(bgp=ASNS | {"bfd": True})
        path = f"{CONNECTIONS}/{row['id']}/peer_config"
        files = self.user.call("GET", path)["peer_config"]
        for number, each in enumerate(self.as_agent_reads(row).per_tunnel, 1):
            device = f"vpn-{each.interface_id:08x}"
            for kind, text in (
                ("swanctl", f"if_id_in = {each.interface_id}"),
                ("swanctl", f"0.2 dev {device}"),
                ("swanctl", each.auth.secret.encode().hex()),
                ("bird", f"local 169.254.{number}0.1 as 64512;"),
                ("bird", f'interface "{device}";'),
                ("text", each.auth.secret),
            ):
                self.assertIn(text, files[kind])
