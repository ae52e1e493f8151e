"""A resync leaves out only what has not changed, whoever changes rows."""

from neutron_vpnaas.ike import _capabilities
from neutron_vpnaas.wire import _resync
from tests.api.case import CONNECTIONS
from tests.api.case import GROUPS
from tests.api.case import IKE_POLICIES
from tests.api.case import IPSEC_POLICIES


class Resync:
    def setUp(self):
        super().setUp()
        self.known = _resync.Known()
        self.capabilities = sorted(_capabilities.OF_EVERY_DAEMON)
        # An older agent's fetch makes the server forget the capabilities.
        self.addCleanup(self.agents.fetch, "north")

    def sync(self, **arguments):
        return self.agents.call(
            *("sync", "1.6"),
            host="north",
            forwarding=[self.home.router_id],
            capabilities=self.capabilities,
            resync_interval=60,
            **arguments,
        )

    def resync(self):
        """Name the routers that are sent. The outcome is a whole fetch's."""
        reply = self.sync(known=self.known.digests())
        outcomes = [dict(self.known.complete(reply)), self.sync()]
        for each in outcomes:
            each["services"] = {row["id"]: row for row in each["services"]}
        self.assertEqual(*outcomes)
        return {service["router_id"] for service in reply["services"]}

    def assert_sent_once(self):
        home = {self.home.router_id}
        self.assertEqual([home, set()], [self.resync(), self.resync()])

    def test_rows_that_are_changed_by_sql_are_noticed(self):
        ike, ipsec = (
            self.create(collection)["id"]
            for collection in (IKE_POLICIES, IPSEC_POLICIES)
        )
        group = self.group("cidr", "10.8.0.0/24", "10.9.0.0/24")
        row = self.connect(
            ikepolicy_id=ike,
            ipsecpolicy_id=ipsec,
            peer_ep_group_id=group,
            psk="\N{KEY}",
        )
        self.assert_sent_once()
        connection = "ipsec_site_connections", row["id"]
        for where, columns in (
            (connection, {"psk": "Key"}),
            (connection, {"psk": "key"}),
            (connection, {"psk": "key "}),
            (connection, {"name": "a", "description": "bc"}),
            (connection, {"name": "ab", "description": "c"}),
            (connection, {"name": "NULL"}),
            (connection, {"name": None}),
            (connection, {"status": "DOWN"}),
            (connection, {"observed_generation": 7}),
            (connection, {"admin_state_up": False}),
            (("vpnservices", row["vpnservice_id"]), {"status": "ERROR"}),
            (("ikepolicies", ike), {"pfs": "group19"}),
            (("ipsecpolicies", ipsec), {"lifetime_value": 777}),
        ):
            with self.subTest(columns):
                self.tamper(*where, **columns)
                self.assert_sent_once()
        self.sql(
            "UPDATE vpn_endpoints SET position = 5"
            f" WHERE endpoint_group_id = '{group}' AND position = 0"
        )
        self.assert_sent_once()
        self.user.update(GROUPS, group, endpoints=["10.7.0.0/24"])
        self.assert_sent_once()
        for key in ("\N{KEY}", "\N{LOCK}"):
            self.user.update(CONNECTIONS, row["id"], psk=key)
            self.tamper(*connection, generation=1)
            self.assert_sent_once()
        self.user.delete(CONNECTIONS, row["id"])
        self.resync()
        self.assertEqual([], self.known.digests())
