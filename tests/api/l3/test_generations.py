"""What the one change path derives: generations, key ranks and locks."""

import re

import sqlalchemy as sa

from tests.api import case
from tests.api import hosts
from tests.api.harness import sites
from tests.api.harness.sites import CONNECTIONS
from tests.api.harness.sites import SERVICES


class GenerationTest(hosts.Hosts, case.L3TestCase):
    def generations(self, connection):
        shown = self.user.show(CONNECTIONS, connection["id"])
        return shown["generation"], shown["observed_generation"]

    def test_edit_is_unapplied_until_its_host_reports_on_it(self):
        connection = self.running()
        self.assertEqual((1, 1), self.generations(connection))
        reply = self.user.update(CONNECTIONS, connection["id"], psk="another")
        self.assertEqual(
            (2, 1), (reply["generation"], reply["observed_generation"])
        )
        revision = self.sync("north")["revisions"][connection["id"]]
        self.report("north", connection, "ACTIVE", revision["generation"])
        self.assertEqual((2, 2), self.generations(connection))

    def test_report_of_a_failed_pass_applies_nothing(self):
        connection = self.running()
        self.user.update(CONNECTIONS, connection["id"], psk="another")
        self.report("north", connection, "ERROR", generation=None)
        self.assertEqual((2, 1), self.generations(connection))

    def test_only_a_change_to_what_the_agent_runs_counts(self):
        connection = self.running()
        sibling = self.running(peer_cidrs=["10.7.0.0/24"])
        self.user.update(CONNECTIONS, connection["id"], name="x", mtu=1500)
        self.assertEqual([], self.agents.messages())
        self.user.update(
            SERVICES, self.home.service["id"], admin_state_up=False
        )
        self.assertEqual(["north"], self.agents.notified(self.home.router_id))
        self.assertEqual((2, 1), self.generations(connection))
        self.assertEqual((1, 1), self.generations(sibling))

    def test_new_address_of_a_peer_name_counts(self):
        self.dns["far.example"] = ["203.0.113.1"]
        connection = self.connect(peer_address="far.example")
        self.dns["far.example"] = ["203.0.113.2"]
        self.server.run_timers()
        self.assertEqual((2, None), self.generations(connection))

    def test_peer_name_keeps_its_address_while_the_tunnel_is_up(self):
        self.dns["far.example"] = ["203.0.113.1"]
        connection = self.running(peer_address="far.example")
        self.dns["far.example"] = ["203.0.113.2"]
        for status, address in (
            ("ACTIVE", "203.0.113.1"),
            ("DOWN", "203.0.113.2"),
        ):
            self.report("north", connection, status)
            self.server.run_timers()
            (service,) = self.sync("north")["services"]
            (sent,) = service["ipsec_site_connections"]
            self.assertEqual(address, sent["peer_address"])

    def test_row_of_an_earlier_release_is_at_generation_one(self):
        connection = self.connect()
        self.tamper(
            "ipsec_site_connections", connection["id"], generation=None
        )
        self.assertEqual((1, None), self.generations(connection))
        self.user.update(CONNECTIONS, connection["id"], mtu=1400)
        self.assertEqual((2, None), self.generations(connection))

    def test_older_agent_cannot_say_what_it_has_applied(self):
        connection = self.running()
        self.agents.report(
            connection["vpnservice_id"], "DOWN", {connection["id"]: "DOWN"}
        )
        self.assertEqual((1, None), self.generations(connection))


class KeyRankTest(hosts.Hosts, case.L3TestCase):
    def test_key_that_has_been_in_use_the_longest_has_the_lowest_rank(self):
        first = self.connect()["id"]
        second = self.connect(peer_cidrs=["10.7.0.0/24"], psk="other")["id"]
        for edited, fields, winner in (
            (first, {"dpd": {"interval": 5}}, first),
            (first, {"psk": "new"}, second),
            (second, {"peer_id": "far"}, first),
            (first, {"local_id": "near"}, second),
            (second, {"admin_state_up": False}, second),
            (second, {"admin_state_up": True}, first),
        ):
            self.user.update(CONNECTIONS, edited, **fields)
            revisions = self.sync("north")["revisions"]
            ranks = {each["key_rank"]: id_ for id_, each in revisions.items()}
            self.assertEqual(
                (2, winner), (len(ranks), ranks[min(ranks)]), fields
            )


class LockOrderTest(case.L3TestCase):
    ORDER = (
        *("ikepolicies", "ipsecpolicies", "vpn_endpoint_groups", "routers"),
        *("vpn_router_locks", "vpnservices", "ipsec_site_connections"),
    )

    def locks(self, request):
        """Name the tables that a change locks before its first plain read."""
        with self.server.database.transactions() as transactions:
            request()
        (change,) = (t for t in transactions if "vpn_router_locks" in str(t))
        tables = []
        for text, _ in change:
            if not re.search("^INSERT|FOR UPDATE|SHARE MODE", text):
                break
            tables.append(re.search(r"(?:FROM|INTO) (\w+)", text)[1])
        return tuple(dict.fromkeys(tables))

    def test_connection_is_created(self):
        self.assertEqual(self.ORDER[:-1], self.locks(self.connect))

    def test_connection_is_changed_and_deleted(self):
        id_, group = self.connect()["id"], self.group("cidr", "10.8.0.0/24")
        self.assertEqual(
            self.ORDER[2:],
            self.locks(
                lambda: self.user.update(
                    CONNECTIONS, id_, peer_ep_group_id=group
                )
            ),
        )
        self.assertEqual(
            self.ORDER[3:],
            self.locks(lambda: self.user.delete(CONNECTIONS, id_)),
        )

    def test_service_is_changed(self):
        id_ = self.home.service["id"]
        self.assertEqual(
            self.ORDER[3:-1],
            self.locks(
                lambda: self.user.update(SERVICES, id_, admin_state_up=False)
            ),
        )


class GuardConnectionTest(case.L3TestCase):
    def test_guards_take_no_second_connection_from_the_pool(self):
        pool, held = self.server.database.engine.pool, [0]
        for event, step in (("checkout", 1), ("checkin", -1)):

            def count(*_, step=step):
                held.append(held[-1] + step)

            sa.event.listen(pool, event, count)
            self.addCleanup(sa.event.remove, pool, event, count)
        (subnet,) = self.spare.subnets
        sites.detach(self.user, self.spare.router_id, subnet_id=subnet["id"])
        self.user.delete("subnets", subnet["id"])
        self.user.delete("routers", self.spare.router_id)
        self.assertEqual(1, max(held))
