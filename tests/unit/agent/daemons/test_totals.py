"""Totals of traffic, whatever happens to SAs, daemons and agents."""

import dataclasses
import itertools
import pathlib
import random
import tempfile
import unittest

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import _totals
from neutron_vpnaas.agent.daemons.libreswan import pluto_log
from tests.unit.agent.daemons import case


def count(sa, amount, connection_id="c1"):
    return _backend.Count(sa, connection_id, model.Traffic(*[amount] * 4))


class TotalsTest(unittest.TestCase):
    def setUp(self):
        scratch = self.enterContext(tempfile.TemporaryDirectory())
        self.folder = pathlib.Path(scratch)

    def test_the_server_ends_up_with_just_what_was_carried(self):
        for seed in range(20):
            with self.subTest(seed=seed):
                self.check_random_life(random.Random(seed))

    def check_random_life(self, chance):
        (self.folder / "usage.json").unlink(missing_ok=True)
        totals, names = _totals.Totals(self.folder), itertools.count()
        totals.daemon_starts()
        sas, carried, epochs = {}, 0, set()
        for _ in range(100):
            last = []
            for name in sas:
                sas[name] += (growth := chance.randrange(3))
                carried += growth
            match chance.choice(["new", "new", "end", "agent", "daemon"]):
                case "new":
                    sas[str(next(names))] = 0
                case "end" if sas:
                    name, amount = sas.popitem()
                    # A count that is older may come after the last one.
                    last = [count(name, amount, ""), count(name, amount // 2)]
                case "agent":
                    totals = _totals.Totals(self.folder)
                case "daemon":
                    totals.add(itertools.starmap(count, sas.items()))
                    totals.daemon_starts()
                    sas, names = {}, itertools.count()
            listed = itertools.starmap(count, sas.items())
            totals.end_pass(["c1"], [*last, *listed])
            usage = totals.usage["c1"]
            self.assertEqual(
                (carried,) * 4, dataclasses.astuple(usage.traffic)
            )
            epochs.add(usage.epoch)
        self.assertEqual(1, len(epochs))

    def test_a_damaged_file_starts_an_epoch_that_repeats_nothing(self):
        for damage in (b"", b"{", b"[1]", b'{"connections": 1, "sas": 2}'):
            totals = _totals.Totals(self.folder)
            totals.end_pass(["c1"], [count("1", 100)])
            before = totals.usage["c1"].epoch
            (self.folder / "usage.json").write_bytes(damage)
            totals = _totals.Totals(self.folder)
            for amount in (100, 103):
                totals.end_pass(["c1"], [count("1", amount)])
            self.assertNotEqual(before, totals.usage["c1"].epoch)
            self.assertEqual(3, totals.usage["c1"].traffic.bytes_in)

    def test_plutos_last_count_has_units(self):
        line = (
            '"c1/1x1"[1] 192.0.2.1 #4: ESP traffic information: in=3MiB out=9B'
        )
        self.assertEqual(
            _backend.Count("4", "", model.Traffic(3 << 20, 9, 0, 0)),
            pluto_log.last_count(line),
        )


class _ThroughManager:
    def test_an_idle_pass_writes_nothing_and_a_stop_loses_nothing(self):
        wanted = case.connection("c1")
        self.settle(wanted)
        usage = self.manager.usage(case.ROUTER)
        self.assertGreater(usage["c1"].traffic.packets_out, 0)
        file = self.folder / "usage.json"
        inode = file.stat().st_ino
        self.daemon.commands.clear()
        self.apply(wanted)
        self.assertEqual(inode, file.stat().st_ino)
        self.assertNotIn("--status", self.daemon.commands)
        self.start_agent()
        self.apply(wanted)
        self.manager.stop(case.ROUTER)
        self.assertEqual(usage, self.manager.usage(case.ROUTER))
        self.assertEqual({}, self.manager.usage(case.ROUTER))


class ViciTest(_ThroughManager, case.HostTestCase):
    kind = "vici"


class StrokeTest(_ThroughManager, case.HostTestCase):
    kind = "stroke"


class LibreswanTest(_ThroughManager, case.HostTestCase):
    kind = "libreswan"
