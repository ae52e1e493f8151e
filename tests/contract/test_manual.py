"""The manual names what the product has, and tests run its commands."""

import itertools
import pathlib
import re
import tomllib
import unittest

from neutron_vpnaas import policies
from neutron_vpnaas.conf import agent
from neutron_vpnaas.conf import server
from neutron_vpnaas.model import reasons
from tools.lab import manual

ROOT = pathlib.Path(__file__).parents[2]

_NEEDS_AN_INDEX = "It needs a package index, which no node of a lab reaches."
_RUNS_TESTS = "It runs the tests themselves."
# These are the blocks of commands that no test runs, with the reasons.
_NOT_RUN = {
    "aws-describe": "It needs an account with AWS.",
    "install-client": _NEEDS_AN_INDEX,
    "client-quick-start": _NEEDS_AN_INDEX,
    "update-constraints": _NEEDS_AN_INDEX,
    "quick-start": f"{_RUNS_TESTS} The demo cannot boot beside their lab.",
    "before-a-change": _RUNS_TESTS,
    "run-tests": _RUNS_TESTS,
    "run-path-tests": _RUNS_TESTS,
}
# Its commands are the benchmarks, which take hours.
_BENCHMARKS = "docs/performance.rst"
# tools/lab/network_node.py puts these names together from its settings.
_OF_NETWORK_NODE = {
    *("install-strongswan", "install-libreswan", "l3-start", "ovn-start"),
}


def _page(name):
    return (ROOT / "docs" / f"{name}.rst").read_text()


def _rows(page):
    """Give the cells of each row in the page's list tables."""
    rows = re.findall(r"(?m)^   \* -.*\n(?:     .*\n)*", _page(page))
    return [
        [" ".join(cell.split()) for cell in re.split(r"(?m)^   . -", row)[1:]]
        for row in rows
    ]


class CommandsTest(unittest.TestCase):
    def test_each_block_of_commands_is_run_or_excused(self):
        followers = [
            path.read_text()
            for folder in ("tests/api", "tests/functional", "tools/lab")
            for path in (ROOT / folder).rglob("*.py")
        ]
        source = "".join(
            text for text in followers if "lab import manual" in text
        )
        not_run = {
            block.name or f"a block without a name in {block.page}"
            for block in manual.blocks()
            if block.language in ("console", "sh", "bash", "shell")
            and block.page != _BENCHMARKS
            and not re.search(rf'\(\s*"{block.name}"', source)
        }
        self.assertEqual({*_NOT_RUN, *_OF_NETWORK_NODE}, not_run)

    def test_each_added_command_is_described(self):
        project = tomllib.loads((ROOT / "client/pyproject.toml").read_text())
        text = " ".join((_page("client") + _page("agent-api")).split())
        # A section's heading has the first words of its commands.
        headings = "^vpn (ipsec site connection |certificate |agent )?"
        for name in project["project"]["entry-points"]["openstack.network.v2"]:
            words = re.sub(headings, "", name.replace("_", " "))
            found = re.search(rf"``(openstack vpn )?{words}\b", text)
            self.assertTrue(found, name)


class ReferenceTest(unittest.TestCase):
    def test_each_option_has_its_default(self):
        for page, groups in (
            ("server-options", server.list_options()),
            ("agent-options", agent.list_ovn_options()),
        ):
            shown = {
                cell.strip("`"): following.strip("`").lower()
                for row in _rows(page)
                for cell, following in itertools.pairwise(row)
            }
            for option in (each for _, group in groups for each in group):
                if isinstance(option.default, str | int):
                    self.assertEqual(
                        str(option.default).lower(),
                        shown.get(option.name),
                        option.name,
                    )

    def test_each_reason_has_its_row(self):
        self.assertEqual(
            {cause.code for cause in reasons.Cause},
            {row[0].strip("`") for row in _rows("troubleshooting")[1:]},
        )

    def test_each_extension_and_special_rule_is_named(self):
        text = _page("api") + _page("agent-api") + _page("security")
        names = [
            path.stem.replace("_", "-")
            for path in ROOT.glob("neutron_vpnaas/extensions/vpn*.py")
        ]
        # The four rules of each resource are described together.
        names += [
            rule.name
            for rule in policies.list_rules()
            if not rule.deprecated_rule
        ]
        self.assertEqual([], [n for n in names if f"``{n}``" not in text])

    def test_each_trigger_has_its_row(self):
        table = _page("architecture").partition("\nTriggers\n")[2]
        self.assertEqual(1 + 13, table.count("   * - "))

    def test_each_source_file_that_is_named_exists(self):
        paths = "".join(
            f"{path}\n"
            for folder in ("neutron_vpnaas", "client", "tests", "tools")
            for path in (ROOT / folder).rglob("*.py")
        )
        named = {
            name
            for page in (ROOT / "CONTRIBUTING.rst", *ROOT.glob("docs/*.rst"))
            # A name with capitals is a pattern.
            for name in re.findall(r"``([a-z\d_/]+\.py)``", page.read_text())
        }
        self.assertIn("server/rpc.py", named)
        self.assertEqual([], [n for n in named if f"/{n}\n" not in paths])
