from pathlib import Path
import tempfile
import unittest

from tools.lab import machine


class PipSettingsTest(unittest.TestCase):
    def environment(self, *texts, **variables):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        files = [folder / f"{number}.conf" for number in range(len(texts) + 1)]
        for file, text in zip(files, texts, strict=False):
            file.write_text(text)
        settings = machine.read_pip_settings(files, variables)
        return machine.index_environment(settings)

    def test_no_settings_leave_the_defaults(self):
        self.assertEqual({}, self.environment())

    def test_later_files_win_and_the_environment_wins_over_all(self):
        first = "[global]\nindex-url = https://first.test/\n"
        second = "\ufeff[global]\r\nindex_url = https://a%40b@second.test/\r\n"
        self.assertEqual(
            "https://a%40b@second.test/",
            self.environment(first, second)["UV_INDEX_URL"],
        )
        found = self.environment(first, PIP_INDEX_URL="https://third.test/")
        self.assertEqual("https://third.test/", found["UV_INDEX_URL"])

    def test_local_indexes_are_left_out(self):
        found = self.environment(
            "[install]\nextra-index-url =\n file:///wheels\n http://a.test/\n"
        )
        self.assertEqual("http://a.test/", found["UV_EXTRA_INDEX_URL"])
