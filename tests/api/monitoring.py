"""Statistics, history, timestamps and the roles that read them."""

import json
from unittest import mock

from oslo_utils import timeutils

from neutron_vpnaas.db import _history
from tests.api import route_based
from tests.api.case import COLLECTIONS
from tests.api.case import CONNECTIONS
from tests.api.case import GROUPS
from tests.api.case import IKE_POLICIES
from tests.api.case import KEY
from tests.api.case import UNKNOWN_ID
from tests.api.credentials import OLD
from tests.api.credentials import PPK

_ALL = "vpn/connection-statistics"
_DAY = 86400


class _Monitoring(route_based.Routed):
    capabilities = (*route_based.ABLE, "ppk")

    def setUp(self):
        super().setUp()
        self.freeze_time()
        self.row = self.connect(peer_cidrs=["10.9.0.0/24"])

    def several(self, count):
        return [
            self.connect(peer_cidrs=[f"10.8.{n}.0/24"]) for n in range(count)
        ]

    def get(self, name, api=None):
        path = f"{CONNECTIONS}/{self.row['id']}/{name}"
        return (api or self.user).call("GET", path)[name]

    def down(self, reason):
        fields = {"status_reason": reason, "status_detail": "Because."}
        self.report("north", self.row, "DOWN", **fields)

    def use(self, epoch, total, rows=(), host="north"):
        totals = {"bytes_in": total, "bytes_out": 2 * total}
        totals |= {"packets_in": 1, "packets_out": 0, "epoch": epoch}
        usage = {each["id"]: totals for each in (self.row, *rows)}
        self.agents.call("report_usage", "1.5", host=host, usage=usage)

    def statements(self, action):
        with self.server.database.transactions() as recorded:
            action()
        return sum(map(len, recorded))


class Statistics(_Monitoring):
    def test_traffic_only_grows_and_is_counted_once(self):
        self.assertEqual(0, self.get("statistics")["bytes_in"])
        for host, epoch, total, expected in (
            ("north", "a", 100, 100),
            ("north", "a", 100, 100),
            ("north", "a", 40, 100),
            ("south", "b", 2**40, 2**40 + 100),
            ("north", "a", 150, 2**40 + 150),
            ("north", "a", -1, 2**40 + 150),
        ):
            self.use(epoch, total, [{"id": UNKNOWN_ID}], host)
            found = self.get("statistics")
            self.assertEqual(
                (expected, 2 * expected),
                (found["bytes_in"], found["bytes_out"]),
            )
        self.assertEqual(2, found["packets_in"])
        self.assertIn("Ignoring the usage", self.log)
        self.assertEqual(
            1, len(self.sql("SELECT * FROM vpn_connection_traffic"))
        )

    def test_seconds_up_count_while_it_is_active(self):
        for status, total in (
            ("ACTIVE", 10),
            ("ACTIVE", 20),
            ("DOWN", 20),
            ("ACTIVE", 30),
        ):
            self.report("north", self.row, status)
            self.advance_time(10)
            self.assertEqual(total, self.get("statistics")["seconds_up"])
        self.assertEqual(3, self.get("statistics")["status_changes"])

    def test_connection_that_was_up_before_the_upgrade_counts_too(self):
        self.tamper("ipsec_site_connections", self.row["id"], status="ACTIVE")
        self.server.run_timers()
        self.advance_time(10)
        self.assertEqual(10, self.get("statistics")["seconds_up"])
        self.tamper(
            "ipsec_site_connections",
            self.row["id"],
            status="DOWN",
            status_changed_at=f"{timeutils.utcnow()}",
        )
        for _ in range(2):
            self.advance_time(10)
            self.assertEqual(10, self.get("statistics")["seconds_up"])
            self.server.run_timers()

    def test_pages_and_reports_take_a_fixed_number_of_statements(self):
        def costs(rows):
            self.use("a", 1, rows)
            return [
                self.statements(action)
                for action in (
                    lambda: self.use("a", 2, rows),
                    lambda: self.user.call("GET", _ALL),
                    lambda: self.user.list(CONNECTIONS),
                )
            ]

        costs([])
        alone, rows = costs([]), self.several(4)
        self.assertEqual(alone, costs(rows))
        self.broker.clear()
        found, path = [], f"{_ALL}?limit=2&project_id=alice"
        while path:
            page = self.user.call("GET", path)
            found.append(page["connection_statistics"])
            links = page.get("connection_statistics_links")
            path = links and links[0]["href"].partition("/v2.0/")[2]
        self.assertEqual([2, 2, 1], list(map(len, found)))
        listed = {each["id"]: each for page in found for each in page}
        self.assertEqual(5, len(listed))
        self.assertEqual(self.get("statistics"), listed[self.row["id"]])
        self.assertEqual([], self.broker.sent)
        self.assertEqual(
            {"connection_statistics": []}, self.stranger.call("GET", _ALL)
        )
        for query in ("limit=-1", "colour=red", "marker=%F0%9F%94%91"):
            reply = self.user.request("GET", f"{_ALL}?{query}")
            self.assertEqual(400, reply.status)

    def test_totals_are_announced_once_a_period_and_at_deletion(self):
        self.use("a", 7)
        self.advance_time(3600)
        self.broker.clear()
        for _ in range(2):
            self.server.run_timers()
        self.use("a", 9)
        self.user.delete(CONNECTIONS, self.row["id"])
        sent = [
            payload["ipsec_site_connection"]
            for _, payload in self.notifications("ipsec_site_connection.usage")
        ]
        address = self.home.service["external_v4_ip"]
        self.assertEqual(
            [("alice", address, 7), ("alice", address, 9)],
            [(s["project_id"], s["external_ip"], s["bytes_in"]) for s in sent],
        )
        self.assertNotIn(self.row["id"], "".join(self.stored()))


class History(_Monitoring):
    def lines(self):
        return [
            (
                each["type"],
                each["status_reason"] or each["detail"],
                each["count"],
            )
            for each in self.get("history")["entries"]
        ]

    def test_retries_fold_and_edits_name_no_value(self):
        for _ in range(3):
            self.down("NEGOTIATING")
            self.advance_time(5)
            self.down("NO_ANSWER")
        self.down("NEGOTIATING")
        self.edit(self.row, psk="a new secret", dpd={"interval": 5}, name="n")
        self.user.update(IKE_POLICIES, self.home.ike["id"], ike_version="v2")
        self.report("north", self.row, "ACTIVE")
        for detail in ("One.", "Two.", "One."):
            fields = {"status_reason": "TUNNEL_DOWN", "status_detail": detail}
            self.report("north", self.row, "ACTIVE", **fields)
        self.down("NO_ANSWER")
        self.assertEqual(
            [
                ("created", None, 1),
                ("status", "NO_ANSWER", 3),
                ("status", "NEGOTIATING", 4),
                ("edit", "Changed: dpd, psk.", 1),
                ("edit", "Changed: IKE policy.", 1),
                ("status", None, 1),
                ("status", "TUNNEL_DOWN", 1),
                ("status", "NO_ANSWER", 1),
            ],
            self.lines(),
        )
        folded = self.get("history")["entries"][1]
        self.assertLess(folded["time"], folded["last_time"])

    def test_move_names_its_host_only_to_operators(self):
        self.tamper(
            "ipsec_site_connections", self.row["id"], last_host="south"
        )
        self.assertEqual(1, len(self.admin.list(CONNECTIONS, host="south")))
        self.report("north", self.row, "ACTIVE")
        self.report("north", self.row, "DOWN")
        for api, host in ((self.admin, "north"), (self.user, None)):
            entries = self.get("history", api)["entries"]
            moves = [
                each["host"] for each in entries if each["type"] == "move"
            ]
            self.assertEqual([host], moves)
        self.release()
        for host, count in (("north", 1), ("south", 0)):
            self.assertEqual(
                count, len(self.admin.list(CONNECTIONS, host=host))
            )
        with self.refused(403, "PolicyNotAuthorized"):
            self.user.list(CONNECTIONS, host="north")

    def test_history_is_bounded_and_pruned(self):
        def kept():
            self.server.run_timers()
            return self.sql("SELECT kind FROM vpn_connection_history")

        self.enterContext(mock.patch.object(_history, "MOST_ENTRIES", 3))
        for mtu in range(1400, 1405):
            self.edit(self.row, mtu=mtu)
        self.assertEqual([("edit", "Changed: mtu.", 1)] * 3, self.lines())
        self.down("NO_ANSWER")
        self.advance_time(600)
        self.assertEqual(2, kept().count({"kind": "edit"}))
        self.advance_time(31 * _DAY)
        self.assertEqual([], self.lines())
        self.assertNotIn({"kind": "edit"}, kept())


class Reading(_Monitoring):
    def test_timestamps_follow_edits_and_nothing_else(self):
        for collection in COLLECTIONS:
            row = self.create(collection, **self.valid_fields(collection))
            self.advance_time(1)
            same = self.user.update(collection, row["id"], name="")
            self.assertEqual(row["created_at"], same["updated_at"])
            edited = self.user.update(collection, row["id"], name="n")
            self.assertEqual(row["created_at"], edited["created_at"])
            self.assertLess(row["updated_at"], edited["updated_at"])
        self.assertEqual(1, edited["generation"])
        self.report("north", self.row, "ACTIVE")
        shown = self.user.show(CONNECTIONS, self.row["id"])
        self.assertEqual(self.row["updated_at"], shown["updated_at"])
        group = self.user.update(
            GROUPS, self.home.peer["id"], endpoints=["10.7.0.0/24"]
        )
        self.assertEqual(edited["updated_at"], group["updated_at"])

    def test_connections_are_found_by_router(self):
        for site, count in ((self.home, 1), (self.spare, 0)):
            found = self.user.list(CONNECTIONS, router_id=site.router_id)
            self.assertEqual(count, len(found))

    def test_readers_and_monitors_see_everything_but_keys(self):
        self.configure("vpnaas", secret_keys=[OLD])
        self.user.update(IKE_POLICIES, self.home.ike["id"], ike_version="v2")
        self.row = self.routed(ppk=PPK, ppk_id="office")
        self.broker.agent_methods = {
            f"get_connection_{name}": lambda message: {"seen": True}
            for name in ("diagnostics", "routes")
        }
        reader = self.admin.as_project("alice", ("reader",))
        # This one may see the keys of its own project, which comes first.
        monitor = self.admin.as_project("aaron", ("member", "watcher"))
        self.connect(
            self.admin,
            project_id="aaron",
            psk="own",
            peer_cidrs=["10.7.0.0/24"],
        )
        self.assertEqual(1, len(monitor.list(CONNECTIONS)))
        # A rule that tests only roles gives a monitor nothing elsewhere.
        self.set_policy(
            {
                "vpn_monitor": "role:watcher",
                "update_ipsec_site_connection": "role:member",
            }
        )
        order = "sort_key=project_id&sort_dir=asc"
        for api, count in ((reader, 2), (monitor, 3)):
            replies = [api.list(collection) for collection in COLLECTIONS]
            replies += [api.call("GET", _ALL)["connection_statistics"]]
            self.assertTrue(all(replies))
            self.assertEqual([count] * 2, list(map(len, replies[-2:])))
            for path in (CONNECTIONS, CONNECTIONS.replace("-", "_")):
                own = f"{path}/{self.row['id']}"
                for allowed in (
                    *(own, f"{path}?{order}", f"{path}?fields=psk&fields=ppk"),
                    *(f"{own}/{name}" for name in ("diagnostics", "routes")),
                    *(f"{own}/{name}" for name in ("statistics", "history")),
                ):
                    replies.append(api.call("GET", allowed))
                for method, denied in (
                    ("GET", f"{own}/peer_config"),
                    ("PUT", f"{own}/reset"),
                    ("DELETE", own),
                ):
                    self.assertEqual(403, api.request(method, denied).status)
            for secret in (KEY, route_based.SECOND_KEY, PPK):
                self.assertNotIn(secret, json.dumps(replies))
        with self.refused(403, "PolicyNotAuthorized"):
            reader.list(CONNECTIONS, psk=KEY)
        # A foreign match must not show even by taking up the page.
        query = {"sort_key": "project_id", "sort_dir": "desc", "limit": 1}
        found = monitor.list(CONNECTIONS, psk=[KEY, "own"], **query)
        self.assertEqual(["own"], [each["psk"] for each in found])
        with self.refused(404, "VPNServiceNotFound"):
            self.connect(monitor)
        with self.refused(404, "IPsecSiteConnectionNotFound"):
            monitor.update(CONNECTIONS, self.row["id"], psk="mine")
        for name in ("statistics", "history"):
            with self.refused(404, "IPsecSiteConnectionNotFound"):
                self.get(name, self.stranger)
