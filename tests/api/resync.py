"""What a resync must notice besides the rows of a connection."""

from unittest import mock

from cryptography import fernet

from neutron_vpnaas import _source
from neutron_vpnaas.agent import rpc
from tests.api.both_databases import resync
from tests.api.case import CONNECTIONS


class Resync(resync.Resync):
    def _connect_spare(self):
        row = self.connect(
            vpnservice_id=self.spare_service()["id"],
            peer_cidrs=["10.9.0.0/24"],
        )
        self.assertIn(self.spare.router_id, self.resync())
        return row

    def test_agent_reads_the_same_from_a_short_reply(self):
        def client():
            return rpc.ServerClient("north", False, set, self.capabilities)

        row, agent = self.connect(), client()
        self._connect_spare()
        agent.fetch(None)
        self.user.update(CONNECTIONS, row["id"], mtu=1400)
        dispatch, replies = self.broker.send, []

        def send(*arguments, **options):
            replies.append(dispatch(*arguments, **options))
            return replies[-1]

        with mock.patch.object(self.broker, "send", send):
            for _ in range(2):
                self.assertEqual(client().fetch(None), agent.fetch(None))
        sent = [len(each["services"]) for each in replies if each]
        self.assertEqual([2, 1, 2, 0], sent)

    def test_only_the_router_whose_subnets_change_is_sent(self):
        self.connect()
        row, spare = self._connect_spare(), {self.spare.router_id}
        self.tamper("subnets", self.spare.subnets[0]["id"], cidr="10.6.0.0/24")
        self.assertEqual(spare, self.resync())
        self.sql(
            "UPDATE ipsecpeercidrs SET cidr = '10.8.0.0/24'"
            " WHERE ipsec_site_connection_id = ?",
            row["id"],
        )
        self.assertEqual(spare, self.resync())
        self.tamper("routers", self.home.router_id, admin_state_up=False)
        self.assertEqual(set(), self.resync())
        self.assertEqual(1, len(self.known.digests()))

    def test_router_with_a_connection_that_cannot_run_is_always_sent(self):
        self.connect()
        group = self.group("cidr", "10.9.0.0/24")
        row = self.connect(peer_ep_group_id=group, peer_address="203.0.113.8")
        self.assert_sent_once()
        self.tamper("ipsec_site_connections", row["id"], peer_address="x")
        for _ in range(2):
            self.tamper("ipsec_site_connections", row["id"], status="DOWN")
            self.assertEqual({self.home.router_id}, self.resync())
            self.assertEqual("ERROR", self.status_of(CONNECTIONS, row))
        for _ in range(2):
            self.assertEqual({self.home.router_id}, self.resync())

    def test_time_settings_capabilities_and_code_are_noticed(self):
        self.freeze_time()
        keys = [fernet.Fernet.generate_key().decode() for _ in range(2)]
        self.configure(
            "vpnaas", secret_keys=keys[:1], encrypt_pre_shared_keys=True
        )
        row = self.connect()
        self.tamper("ipsec_site_connections", row["id"], strict=None)
        self.sync()
        path = f"{CONNECTIONS}/{row['id']}/rotate_key"
        body = {"rotate_key": {"psk": "new", "grace_period": 60}}
        self.user.call("PUT", path, body)
        self.assert_sent_once()
        self.advance_time(60)
        self.assert_sent_once()
        self.configure("vpnaas", lenient_adopted_connections=False)
        self.assert_sent_once()
        self.configure("vpnaas", secret_keys=keys[1:])
        self.assert_sent_once()
        self.capabilities.append("of-a-later-release")
        self.assert_sent_once()
        with mock.patch.object(_source, "digest", lambda: "later"):
            self.assert_sent_once()
