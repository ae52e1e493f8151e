import dataclasses
import unittest

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.loop import fetcher
from neutron_vpnaas.agent.status import tracker
from tests.unit.agent import fakes


class FetcherTestCase(unittest.TestCase):
    def setUp(self):
        self.server = fakes.Server(
            fakes.router("r1", fakes.connection("c1")),
            fakes.router("r2", fakes.connection("c2")),
        )
        self.woken = []
        self.on_host = set()
        self.fetcher = fetcher.Fetcher(
            self.server,
            tracker.StatusTracker(30),
            fetcher.Listeners(
                self.woken.append, lambda: None, lambda: self.on_host
            ),
            resync_interval=self.resync_interval,
        )

    def fetch(self):
        self.woken.clear()
        self.fetcher.fetch()
        return sorted(self.woken)


class ResyncTest(FetcherTestCase):
    resync_interval = 0

    def test_only_routers_that_changed_are_woken(self):
        self.assertEqual(["r1", "r2"], self.fetch())
        self.assertEqual([], self.fetch())
        changed = fakes.connection("c2", psk="another")
        self.server.routers["r2"] = fakes.router("r2", changed)
        self.assertEqual(["r2"], self.fetch())
        self.assertEqual(
            (changed,), self.fetcher.get("r2").enabled_connections
        )

    def test_each_resync_takes_the_wiring_from_its_reply(self):
        del self.server.routers["r2"]
        for wiring in ("MTU 1500", "MTU 1400"):
            self.server.routers["r1"] = dataclasses.replace(
                self.server.routers["r1"], transit=wiring
            )
            self.assertEqual(["r1"], self.fetch())
            self.assertEqual(wiring, self.fetcher.get("r1").transit)
        self.assertEqual(0, self.server.transit_fetches)

    def test_leftovers_go_only_after_a_good_fetch(self):
        self.on_host = {"r1", "leftover"}
        self.server.away = True
        self.assertRaises(protocols.Failure, self.fetch)
        self.assertEqual([], self.woken)
        self.server.away = False
        self.assertIn("leftover", self.fetch())
        self.assertIsNone(self.fetcher.get("leftover"))

    def test_failed_fetch_keeps_the_state_and_the_request(self):
        self.fetch()
        before = self.fetcher.get("r1")
        self.fetcher.refresh("r1")
        self.server.away = True
        self.assertRaises(protocols.Failure, self.fetch)
        self.assertEqual(before, self.fetcher.get("r1"))
        self.server.away = False
        self.assertEqual(["r1"], self.fetch())
        self.assertNotEqual(before.transit, self.fetcher.get("r1").transit)

    def test_router_without_a_gateway_delays_no_other_and_is_retried(self):
        self.server.without_gateway = {"r1"}
        with self.assertLogs(level="WARNING"):
            self.assertFalse(self.fetcher.fetch())
        self.assertIsNone(self.fetcher.get("r1").transit)
        self.assertIsNotNone(self.fetcher.get("r2").transit)
        self.server.without_gateway = set()
        self.assertTrue(self.fetcher.fetch())
        self.assertIsNotNone(self.fetcher.get("r1").transit)

    def test_removal_voids_the_fetch_in_flight(self):
        self.fetch()
        self.server.during_fetch = lambda: self.fetcher.drop("r1")
        self.assertEqual(["r1"], self.fetch())
        self.assertIsNone(self.fetcher.get("r1"))


class OneRouterTest(FetcherTestCase):
    resync_interval = 3600

    def test_news_of_one_router_fetches_and_removes_no_other(self):
        self.fetch()
        self.server.routers.clear()
        self.fetcher.refresh("r1")
        self.fetcher.refresh("without a VPN")
        self.assertEqual(["r1"], self.fetch())
        self.assertIsNotNone(self.fetcher.get("r2"))
        self.assertEqual([None, {"r1", "without a VPN"}], self.server.scopes)

    def test_failed_resync_stays_due(self):
        self.server.away = True
        self.assertRaises(protocols.Failure, self.fetch)
        self.server.away = False
        self.assertEqual(["r1", "r2"], self.fetch())
