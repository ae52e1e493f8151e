"""Reports on several connections at once, and their notifications."""

from unittest import mock

from oslo_db import exception as db_errors

from tests.api import case
from tests.api.case import CONNECTIONS

EVENT = "ipsec_site_connection.status_change"


class Killed(BaseException):
    """Like SIGKILL, it leaves the sender no chance to tidy up."""


class ManyStatusesTest(case.L3TestCase):
    def setUp(self):
        super().setUp()
        self.freeze_time()
        self.ids = [
            self.connect(
                peer_cidrs=[f"10.9.{number}.0/24"],
                peer_address=f"203.0.113.{number}",
                peer_id=f"203.0.113.{number}",
            )["id"]
            for number in (1, 2, 3)
        ]

    def _report(self, *statuses):
        """Each status other than ACTIVE has its connection's own detail."""
        entries = {
            id_: {"status": status, "updated_pending_status": True}
            for id_, status in zip(self.ids, statuses, strict=False)
        }
        for id_, entry in entries.items():
            if entry["status"] != "ACTIVE":
                entry["status_reason"] = "SUBNET_MISMATCH"
                entry["status_detail"] = f"'?%s\\ {id_}"
        service = {
            "id": self.home.subnet_service["id"],
            "status": "ACTIVE",
            "ipsec_site_connections": entries,
        }
        self.agents.call("report", "1.3", host="north", status=[service])

    def _announced(self):
        """Give each connection's statuses in the order of their messages."""
        sent = [
            p["ipsec_site_connection"] for _, p in self.notifications(EVENT)
        ]
        return [
            [each["status"] for each in sent if each["id"] == id_]
            for id_ in self.ids
        ]

    def test_each_connection_gets_its_own_values(self):
        self._report("ACTIVE", "DOWN", "DOWN")
        self.advance_time(10)
        self._report("ACTIVE", "ACTIVE", "DOWN")
        self.advance_time(5)
        self._report("DOWN", "ERROR", "ACTIVE")
        found = []
        for id_ in self.ids:
            shown = self.user.show(CONNECTIONS, id_)
            path = f"{CONNECTIONS}/{id_}"
            totals = self.user.call("GET", f"{path}/statistics")["statistics"]
            history = self.user.call("GET", f"{path}/history")["history"]
            found.append(
                (
                    *(shown["status"], shown["status_detail"]),
                    totals["seconds_up"],
                    [each["status"] for each in history["entries"][1:]],
                )
            )
        first, second, _ = (f"'?%s\\ {id_}" for id_ in self.ids)
        self.assertEqual(
            [
                ("DOWN", first, 15, ["ACTIVE", "DOWN"]),
                ("ERROR", second, 5, ["DOWN", "ACTIVE", "ERROR"]),
                ("ACTIVE", None, 0, ["DOWN", "ACTIVE"]),
            ],
            found,
        )

    def test_nothing_is_prepared_for_a_cloud_without_a_driver(self):
        for drivers, status in (([], "ACTIVE"), (["noop"], "DOWN")):
            self.configure("oslo_messaging_notifications", driver=drivers)
            self._report(status)
        self.configure("oslo_messaging_notifications", driver=["messagingv2"])
        self._report("ERROR")
        self.assertEqual([["ERROR"], [], []], self._announced())

    def _sending(self, hook):
        """Call the hook with the count so far, after each message."""
        deliver, sent = self.broker.send_notification, []

        def send(*arguments, **options):
            sent.append(deliver(*arguments, **options))
            hook(len(sent))

        return mock.patch.object(self.broker, "send_notification", send)

    def test_report_sends_nothing_and_a_restart_loses_nothing(self):
        self.broker.clear()
        self._report("ACTIVE", "DOWN")
        self._report("DOWN", "DOWN", "ACTIVE")
        self.assertEqual([], self.broker.notifications)
        self.restart(self.settings)
        expected = [["ACTIVE", "DOWN"], ["DOWN"], ["ACTIVE"]]
        self.assertEqual(expected, self._announced())
        self.assertEqual(
            [], self.sql("SELECT * FROM vpn_pending_notifications")
        )

    def test_status_is_not_stored_without_its_notification(self):
        before = self.stored()
        with (
            self.failing("INSERT ON vpn_pending_notifications"),
            self.assertRaises(db_errors.DBError),
        ):
            self._report("ACTIVE")
        self.assertEqual(before, self.stored())

    def test_another_server_goes_on_where_one_was_killed(self):
        def kill(_):
            raise Killed

        self._report("ACTIVE", "ACTIVE", "ACTIVE")
        self._report("DOWN", "DOWN", "DOWN")
        with self._sending(kill), self.assertRaises(Killed):
            self._announced()
        self.advance_time(19)
        self.assertEqual([[], [], ["ACTIVE"]], sorted(self._announced()))
        self.advance_time(1)
        self.assertEqual(
            [["ACTIVE", "ACTIVE", "DOWN"], *[["ACTIVE", "DOWN"]] * 2],
            sorted(self._announced()),
        )

    def test_slow_broker_gets_each_notification_once(self):
        self._report("ACTIVE", "ACTIVE", "ACTIVE")
        self._report("DOWN", "DOWN", "DOWN")
        with self._sending(lambda _: self.advance_time(15)):
            self.assertEqual([["ACTIVE", "DOWN"]] * 3, self._announced())

    def test_sender_that_was_overtaken_sends_no_more(self):
        def stall(count):
            if count == 1:
                self.advance_time(60)
                self._announced()

        self._report("ACTIVE", "ACTIVE", "ACTIVE")
        self._report("DOWN", "DOWN", "DOWN")
        with self._sending(stall):
            last = [statuses[-1] for statuses in self._announced()]
        self.assertEqual(["DOWN"] * 3, last)
