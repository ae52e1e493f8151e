"""Statuses, history and statistics, by command and through the exporter."""

import prometheus_client
from prometheus_client import parser
import requests

from neutron_vpnaas_client._exporter import collector
from tests.api import hosts
from tests.api import route_based
from tests.api.case import CONNECTIONS
from tests.api.case import KEY
from tests.api.client import case
from tests.api.client.case import ON
from tests.unit.client import made_up_pki as pki

_ODD_NAME = 'a "b" \\ }'
_TOTALS = {"bytes_in": 4, "bytes_out": 3, "packets_in": 2, "packets_out": 1}


class _Fleet(hosts.Hosts, case.CommandTestCase):
    def setUp(self):
        super().setUp()
        self.freeze_time()
        self.sync("north", None, route_based.ABLE)
        self.up, self.down, self.new = (
            self.connect(name=name, peer_address=f"203.0.113.{number}")
            for number, name in enumerate(("up", "down", _ODD_NAME), 1)
        )
        self.advance_time(5)
        self.report("north", self.up, "ACTIVE")
        self.advance_time(5)
        reason = {
            "status_reason": "PEER_UNREACHABLE",
            "status_detail": "None.",
        }
        self.report("north", self.down, "DOWN", **reason)
        usage = {self.up["id"]: {"epoch": "first", **_TOTALS}}
        self.agents.call("report_usage", "1.5", host="north", usage=usage)


class CommandsTest(_Fleet):
    def test_status_filters_and_sorts(self):
        self.log_in(self.admin)
        for flags, names in (
            ("--status down", ["down"]),
            ("--status active,DOWN --sort newest", ["down", "up"]),
            ("--status active --status down --sort oldest", ["up", "down"]),
            ("--reason peer_unreachable --project alice", ["down"]),
            ("--project bob", []),
            ("up down", ["up", "down"]),
            ("down up", ["down", "up"]),
            (f"up --router {self.home.router_id} --host north", ["up"]),
            (f"--router {self.spare.router_id}", []),
            ("--host south", []),
        ):
            rows = self.json(f"{ON} status {flags}")
            self.assertEqual(names, [row["Name"] for row in rows], flags)
        (row,) = self.json(f"{ON} status up --long")
        self.assertEqual("alice", row["Project"])
        self.assert_fails(f"{ON} status --status up", "There is no status UP")
        self.assert_fails(f"{ON} status --router typo", "no router 'typo'")

    def test_history_and_statistics(self):
        self.assertEqual(
            ("status", "DOWN", "PEER_UNREACHABLE", 1),
            tuple(
                self.json(f"{ON} history down")[-1][title]
                for title in ("Type", "Status", "Reason", "Count")
            ),
        )
        (row,) = self.json(f"{ON} statistics up")
        self.assertEqual(["up", "alice", 4, 3, 2, 1, 5], [*row.values()][1:-1])
        self.assertEqual(3, len(self.json(f"{ON} statistics")))


class ExporterTest(_Fleet):
    def scrape(self, page_size=1000):
        """Give each sample's labels and value, by the end of its name."""
        registry = prometheus_client.CollectorRegistry()
        registry.register(
            collector.Collector(self.transport.network, page_size)
        )
        text = prometheus_client.generate_latest(registry).decode()
        self.assertNotIn(KEY, text)
        found = {}
        for family in parser.text_string_to_metric_families(text):
            for sample in family.samples:
                name = sample.name.removeprefix("neutron_vpn_")
                found.setdefault(name, []).append(
                    (sample.labels, sample.value)
                )
        return found

    def values(self, samples, label="name"):
        return {labels[label]: value for labels, value in samples}

    def test_reader_sees_its_project_in_any_number_of_pages(self):
        self.user.update(CONNECTIONS, self.new["id"], admin_state_up=False)
        self.log_in(self.admin.as_project("alice", ("reader",)))
        self.broker.clear()
        found = self.scrape()
        self.assertEqual(
            {"up": 1, "down": 0, _ODD_NAME: 0},
            self.values(found["connection_up"]),
        )
        self.assertEqual(
            {"up": 1, "down": 1, _ODD_NAME: 0},
            self.values(found["connection_enabled"]),
        )
        self.assertIn(
            "PEER_UNREACHABLE",
            self.values(found["connection_status"], "reason"),
        )
        self.assertEqual(
            {"in": 4, "out": 3},
            self.values(
                (s for s in found["connection_bytes_total"] if s[1]),
                "direction",
            ),
        )
        self.assertNotIn("agent_up", found)
        self.assertEqual(found, self.scrape(page_size=1))
        self.assertEqual([], self.broker.sent)
        self.log_in(self.stranger)
        self.assertEqual({"api_up": [({}, 1)]}, self.scrape())

    def test_monitoring_role_sees_tunnels_certificates_and_agents(self):
        self.json(
            f"connect two --router {self.home.router_id} --peer-cidr "
            "10.9.0.0/24 --tunnel peer=203.0.113.11 --tunnel peer=203.0.113.12"
        )
        tunnels = [{"status": "ACTIVE"}, {"status": "DOWN"}]
        self.report("north", self.row("two"), "ACTIVE", tunnels=tunnels)
        ca = self.save("ca", pki.CA.public_bytes(pki.PEM))
        self.json(f"certificate create ca --file {ca}")
        self.set_policy({"vpn_monitor": "role:vpn-monitor"})
        self.log_in(self.admin.as_project("other", ("vpn-monitor",)))
        found = self.scrape()
        self.assertEqual(
            {"1": 1, "2": 0}, self.values(found["tunnel_up"], "tunnel")
        )
        self.assertEqual(
            {"ca": pki.CA.not_valid_after_utc.timestamp()},
            self.values(found["certificate_expiry_timestamp_seconds"]),
        )
        self.assertEqual({"ca": 0}, self.values(found["certificate_in_use"]))
        self.assertEqual(
            {"north": 1, "south": 1}, self.values(found["agent_up"], "host")
        )

    def test_statements_do_not_grow_within_a_page(self):
        def statements():
            with self.server.database.transactions() as transactions:
                found = self.scrape()
            return len(found["connection_up"]), sum(map(len, transactions))

        self.log_in(self.admin)
        _, few = statements()
        for number in range(4, 7):
            self.connect(peer_address=f"203.0.113.{number}")
        self.assertGreater(few, 0)
        self.assertEqual((6, few), statements())

    def test_error_on_a_later_page_hides_everything(self):
        def fail(request):
            if "marker" in request.url:
                raise requests.ReadTimeout

        self.transport.after = fail
        self.assertEqual({"api_up": [({}, 0)]}, self.scrape(page_size=2))
        self.assertIn("Cannot read the API", self.log)
