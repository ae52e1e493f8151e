import os
from pathlib import Path
import tempfile
import unittest
from unittest import mock

from tools.lab import cache
from tools.lab import waiting


class CacheTest(unittest.TestCase):
    def setUp(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.enterContext(mock.patch.object(cache, "FOLDER", Path(folder)))
        self.builds = 0

    def entry(self, inputs):
        def build(out):
            self.builds += 1
            (out / "built").touch()

        return cache.entry("thing", inputs, build)

    def test_the_same_inputs_are_built_once_even_at_the_same_time(self):
        folders = waiting.together(*[lambda: self.entry([1])] * 8)
        self.assertEqual((1, 1), (len(set(folders)), self.builds))

    def test_other_inputs_are_built_beside_them(self):
        self.assertNotEqual(self.entry([1]), self.entry([2]))
        self.assertTrue((self.entry([1]) / "built").exists())
        self.assertEqual(2, self.builds)

    def test_nothing_of_an_interrupted_build_is_used(self):
        def interrupted(out):
            (out / "half").touch()
            raise KeyboardInterrupt

        with self.assertRaises(KeyboardInterrupt):
            cache.entry("thing", [1], interrupted)
        self.assertEqual(["built"], os.listdir(self.entry([1])))

    def test_pruning_spares_what_was_asked_for_lately(self):
        used, unused = self.entry([1]), self.entry([2])
        for folder in (used, unused):
            os.utime(folder, (0, 0))
        self.entry([1])
        cache.prune()
        self.assertEqual([used], list(used.parent.iterdir()))
