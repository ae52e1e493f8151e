"""tools/constraints.txt pins whatever the project asks an installer for."""

import configparser
import re
import tomllib
import unittest

from packaging import requirements
from packaging import utils

from tools.commands import tempest
from tools.lab import keystone
from tools.lab import series
from tools.lab import upstream
from tools.lab import venvs

_PYTHONS = ("3.11", "3.12", "3.13")


def _declared():
    """Yield the requirements of both packages, of tox and of the lab."""
    for name in ("pyproject.toml", "client/pyproject.toml"):
        file = tomllib.loads((venvs.CHECKOUT / name).read_text())
        yield from file["build-system"]["requires"]
        yield from file["project"]["dependencies"]
        for group in (
            *file["project"].get("optional-dependencies", {}).values(),
            *file.get("dependency-groups", {}).values(),
        ):
            yield from group
    tox = configparser.RawConfigParser()
    tox.read_string((venvs.CHECKOUT / "tox.ini").read_text())
    for section in tox.values():
        yield from section.get("deps", "").strip().splitlines()
    for venv in (venvs.OURS, venvs.CLIENT, keystone.VENV, tempest.VENV):
        yield from venv.requirements
    # Upstream has this project's name, so the file cannot pin it.
    yield from set(upstream.venv().requirements) - {upstream.RELEASE}


def _constraints():
    lines = venvs.CONSTRAINTS.read_text().splitlines()
    code = (line.partition("#")[0].strip() for line in lines)
    return list(map(requirements.Requirement, filter(None, code)))


def _versions(python):
    environment = {
        "python_version": python,
        "python_full_version": f"{python}.0",
    }
    return {
        utils.canonicalize_name(pin.name): specifier.version
        for pin in _constraints()
        if not pin.marker or pin.marker.evaluate(environment)
        for specifier in pin.specifier
    }


class ConstraintsTest(unittest.TestCase):
    def test_each_constraint_is_one_exact_version(self):
        for pin in _constraints():
            self.assertRegex(str(pin.specifier), r"^==[\w.]+$", pin.name)

    def test_each_requirement_is_pinned_within_its_bounds(self):
        for python in _PYTHONS:
            versions = _versions(python)
            for wanted in map(requirements.Requirement, _declared()):
                version = versions.get(utils.canonicalize_name(wanted.name))
                self.assertTrue(
                    version and version in wanted.specifier,
                    f"On Python {python}, {wanted} is pinned to {version}. "
                    "Run tox -e constraints.",
                )


class UpperConstraintsTest(unittest.TestCase):
    def test_both_packages_install_under_each_supported_release(self):
        for release in (series.OLDEST, series.NEWEST):
            text = release.constraints.read_text()
            pins = re.findall(r"(?m)^([\w.-]+)===?([\w.]+)", text)
            pins.append(release.neutron.split("=="))
            versions = {utils.canonicalize_name(k): v for k, v in pins}
            for name in ("pyproject.toml", "client/pyproject.toml"):
                file = tomllib.loads((venvs.CHECKOUT / name).read_text())
                for line in file["project"]["dependencies"]:
                    wanted = requirements.Requirement(line)
                    pin = versions.get(utils.canonicalize_name(wanted.name))
                    self.assertTrue(
                        pin is None or pin in wanted.specifier,
                        f"{release.name} has {pin}, and we ask for {wanted}",
                    )
