"""What the lab reads from other programs, and writes for them."""

import unittest

import hypothesis
from hypothesis import strategies

from tools.commands import test as runner
from tools.lab import database
from tools.lab import hosts
from tools.lab import options
from tools.lab import swanctl

LISTING = """\
plugin 'x': failed to load
list-sa event {
  office {
    remote-id = CN=a {
    child-sas {
      old-1 {
        state = DELETED
      }
      net-2 {
        name = net
        state = INSTALLED
        spi-in = c1
        bytes-in = 84
        packets-in = 1
        bytes-out = 168
        packets-out = 2
        local-ts = [
          10.1.0.0/24
          fd00::/64
        ]
        remote-ts = [
        ]
      }
    }
  }
}
list-sas reply {
}
"""
PING = """\
PING 10.0.0.1 (10.0.0.1) 56(84) bytes of data.
64 bytes from 10.0.0.1: icmp_seq=1 ttl=64 time=0.1 ms
From 10.0.0.9 icmp_seq=2 Destination Host Unreachable
64 bytes from fd00::1: icmp_seq=3 ttl=64 time=0.1 ms
"""
TOTALS = """\
 - Passed: {}
 - Skipped: {}
 - Expected Fail: 0
 - Unexpected Success: 0
 - Failed: {}
"""


class FormatsTest(unittest.TestCase):
    def test_only_installed_children_are_listed(self):
        (child,) = swanctl.child_sas(swanctl.parse_listing(LISTING))
        self.assertEqual(("10.1.0.0/24", "fd00::/64"), child.local_ts)
        self.assertEqual((1, 2), (child.packets_in, child.packets_out))
        self.assertEqual("office", child.ike["name"])
        self.assertEqual("CN=a {", child.ike["remote-id"])

    def test_an_icmp_error_is_not_a_reply(self):
        self.assertEqual({1, 3}, hosts.answered(PING))

    @hypothesis.settings(derandomize=True, database=None, deadline=None)
    @hypothesis.given(strategies.text("\\\n\t\0\r ntß"))
    def test_any_text_survives_the_batch_format(self, text):
        escapes = {"\\": "\\\\", "\n": "\\n", "\t": "\\t", "\0": "\\0"}
        cell = text.translate(str.maketrans(escapes))
        self.assertEqual(
            [{"a": text, "b": None}],
            database.parse_rows(f"a\tb\n{cell}\tNULL\n"),
        )

    def test_a_later_layer_replaces_or_removes_an_option(self):
        merged = options.merge(
            {"s": {"kept": 1, "many": "x", "gone": True}},
            {"s": {"many": ["y", "z"], "gone": None}},
        )
        self.assertEqual(
            "[s]\nkept = 1\nmany = y\nmany = z\n", options.render(merged)
        )

    def test_totals_are_counted(self):
        self.assertEqual(
            {"passed": 7, "skipped": 1, "failed": 2},
            runner.tally(TOTALS.format(7, 1, 2), status=1),
        )

    def test_a_run_that_fails_never_counts_as_clean(self):
        for output in ("Failures during discovery", TOTALS.format(7, 0, 0)):
            self.assertEqual(1, runner.tally(output, status=100)["failed"])

    def test_recap_has_each_traceback_and_no_log(self):
        def failure(name):
            return (
                f"{{0}} tests.{name} [0.1s] ... FAILED\n\n"
                f"Captured traceback:\n~~~\n    Error in {name}\n\n"
            )

        output = (
            f"{failure('a')}Captured api:\n~~~\n    a log line\n"
            f"{failure('b')}{{0}} tests.c [0.1s] ... ok\n"
        )
        self.assertEqual(
            "FAILED tests.a\n    Error in a\nFAILED tests.b\n    Error in b\n",
            runner.recap(output),
        )
