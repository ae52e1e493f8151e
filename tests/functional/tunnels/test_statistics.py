"""A connection's statistics and history, against the hosts' own counters."""

from tests.functional import selection
from tests.functional.tunnels import case
from tests.functional.tunnels import swanctl_conf
from tests.functional.tunnels import test_reasons
from tools.lab import waiting

_GROWING = ("bytes_in", "bytes_out", "packets_in", "packets_out", "seconds_up")
_EVERY_SECOND = {"ipsec": {"usage_report_interval": 1}}
_PACKET_SIZE = 1000
_HEADERS = 28
# A daemon may count the padding and the headers of ESP too.
_OVERHEAD = 100


def _icmp_counter(host, name):
    text = host.node.run("cat", "/proc/net/snmp", netns=host.netns).stdout
    rows = (line.split() for line in text.splitlines())
    names, values = (row for row in rows if row[0] == "Icmp:")
    return int(values[names.index(name)])


@selection.ci("It restarts an agent three times.")
class StatisticsTest(test_reasons.Asking, case.TunnelTestCase):
    def setUp(self):
        super().setUp()
        self.far = self.far_end("10.9.0.0/24")
        self.far.load(swanctl_conf.render(self.far, self.c))
        self.ours = self.connect(self.c, self.far)
        self.wait_for("ACTIVE", self.ours)
        self.first = self.chassis(self.c)
        self.reconfigure_agent(self.first, _EVERY_SECOND)
        self.at_start = self.pings()
        self.last = dict.fromkeys(_GROWING, 0)

    def test_each_packet_is_counted_once_and_history_has_the_events(self):
        self.send()
        self.assert_all_counted("the start")
        for event in (
            self.rekey,
            self.reset,
            self.edit,
            self.crash,
            self.roam,
        ):
            # The event finds these packets not yet reported.
            self.send()
            event()
            self.send()
            self.assert_all_counted(event.__name__)
        self.assertGreater(self.last["seconds_up"], 3)
        (listed,) = self.api.list("vpn/connection-statistics", id=self.ours)
        self.assertEqual(self.last["bytes_in"], listed["bytes_in"])
        self.check_history()

    def rekey(self):
        self.replace_sa(lambda: self.far.control("--rekey", "--child", "c0"))

    def reset(self):
        self.replace_sa(lambda: self.act("PUT", self.ours, "reset"))

    def edit(self):
        self.far.load(swanctl_conf.render(self.far, self.c, key="another"))
        self.replace_sa(lambda: self.update(self.ours, psk="another"))

    def crash(self):
        self.first.agent.kill()
        self.send()
        self.first.agent.start()

    def roam(self):
        """The other agent reports these packets only because it must leave."""
        self.move_and_wait(self.other_than(self.first))
        self.send()
        self.move_and_wait(self.first)

    def move_and_wait(self, chassis):
        def has_moved():
            return not self.other_than(chassis).hosts(
                self.c.router_id
            ) and self.api.list(case.CONNECTIONS, host=chassis.name)

        self.move(self.c, chassis)
        waiting.wait_until(has_moved, f"the move to {chassis.name}")

    def replace_sa(self, action):
        old = self.spis(self.c)
        action()
        waiting.wait_until(
            lambda: (new := self.spis(self.c)) and new.isdisjoint(old),
            "another SA",
        )

    def send(self):
        vm, size = self.c.hosts[0], f"-s{_PACKET_SIZE - _HEADERS}"
        ping = ("ping", "-nq", "-c10", "-i0.005", "-W0.3", size)
        argv = (*ping, self.far.hosts[0].address)
        waiting.wait_until(
            lambda: (
                not vm.node.run(*argv, netns=vm.netns, check=False).returncode
            ),
            "replies",
        )

    def pings(self):
        """Count the requests sent and delivered, and the replies delivered."""
        vm, peer = self.c.hosts[0], self.far.hosts[0]
        return (
            _icmp_counter(vm, "OutEchos"),
            _icmp_counter(peer, "InEchos"),
            _icmp_counter(vm, "InEchoReps"),
        )

    def assert_all_counted(self, after):
        sent, delivered, replies = (
            now - then
            for now, then in zip(self.pings(), self.at_start, strict=True)
        )

        def has_caught_up():
            now = self.act("GET", self.ours, "statistics")
            for name in _GROWING:
                self.assertGreaterEqual(now[name], self.last[name], name)
            self.last = now
            return now["packets_in"] >= replies

        waiting.wait_until(has_caught_up, f"{replies} packets after {after}")
        self.assertEqual(replies, self.last["packets_in"], after)
        self.assertIn(self.last["packets_out"], range(delivered, sent + 1))
        for way in ("in", "out"):
            size = self.last[f"bytes_{way}"] // self.last[f"packets_{way}"]
            self.assertIn(size - _PACKET_SIZE, range(_OVERHEAD))

    def check_history(self):
        entries = self.act("GET", self.ours, "history")["entries"]
        events = [each for each in entries if each["type"] != "status"]
        self.assertEqual(
            ["created", "edit", "move", "move"], [e["type"] for e in events]
        )
        self.assertIn("psk", events[1]["detail"])
        self.assertEqual(
            [self.other_than(self.first).name, self.first.name],
            [each["host"] for each in events[2:]],
        )
        statuses = [each["status"] for each in entries if each["status"]]
        self.assertEqual("ACTIVE", statuses[-1])
        self.assertNotIn("another", str(entries))
