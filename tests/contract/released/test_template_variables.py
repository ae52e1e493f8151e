"""Operators' templates get every variable that the release gave them."""

import dataclasses
import json
import pathlib
import tempfile
import unittest
from unittest import mock

import jinja2

from neutron_vpnaas.agent.daemons.files import conf_record
from neutron_vpnaas.agent.daemons.files import templating
from neutron_vpnaas.agent.daemons.libreswan import backend as libreswan
from neutron_vpnaas.agent.daemons.strongswan import charon_settings
from neutron_vpnaas.agent.daemons.strongswan.stroke import starter
from tests.contract.released import pinned
from tests.contract.released import routers

CONNECTION_TEMPLATES = ("ipsec_config_template", "ipsec_secret_template")


def _as_json(value):
    return vars(value) if dataclasses.is_dataclass(value) else str(value)


class TemplateVariablesTest(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.template = pathlib.Path(folder, "template")
        self.template.write_text("{{ record_variables() }}")
        self.recorded = []

        @jinja2.pass_context
        def record(context):
            names = context.keys() - context.globals_keys
            text = json.dumps({n: context[n] for n in names}, default=_as_json)
            self.recorded.append(json.loads(text))
            return ""

        functions = jinja2.defaults.DEFAULT_NAMESPACE
        self.enterContext(mock.patch.dict(functions, record_variables=record))
        self.enterContext(routers.running_as_neutron())

    def conf(self, group, option):
        return routers.agent_conf(**{group: {option: str(self.template)}})

    def assert_got(self, released):
        today = self.recorded.pop()
        self.assertEqual(released, pinned.without_additions(today, released))

    def assert_connections_keep_theirs(self, kind, group):
        released = pinned.cases(f"variables-{group}")
        for option in CONNECTION_TEMPLATES:
            backend = kind(self.conf(group, option))
            for server, case, connections in routers.connections():
                # The release could not run the other cases on this daemon.
                if case in released:
                    with self.subTest(case, server=server, option=option):
                        backend.describe(connections[-1])
                        self.assert_got(released[case])

    def test_strongswan_connections_and_secrets(self):
        self.assert_connections_keep_theirs(starter.Starter, "strongswan")

    def test_libreswan_connections_and_secrets(self):
        self.assert_connections_keep_theirs(libreswan.Libreswan, "libreswan")

    def test_strongswan_settings(self):
        released = pinned.load("variables-settings")
        conf = self.conf("strongswan", "strongswan_config_template")
        charon_settings.Settings(conf).for_vici()
        self.assert_got(released["vici"])
        starter.Starter(conf).settings()
        self.assert_got(released["stroke"])


class PackagedTemplatesTest(unittest.TestCase):
    """A released agent that is still running reads the installed templates."""

    maxDiff = None

    def test_released_variables_give_the_released_connections(self):
        for group, stem, daemon in (
            ("strongswan", "starter", "stroke"),
            ("libreswan", "libreswan", "libreswan"),
        ):
            files = pinned.load(f"loaded-{daemon}")
            templates = [
                templating.Template(f"{stem}.{part}.j2")
                for part in ("conf", "secrets")
            ]
            for case, variables in pinned.cases(f"variables-{group}").items():
                with self.subTest(case, daemon=daemon):
                    text = "".join(t.render(**variables) for t in templates)
                    digest = conf_record.digest(
                        bytes(range(32)), templating.essence(text)
                    )
                    self.assertIn(digest, files[case][0].values())

    def test_released_variables_give_charon_the_same_comments_too(self):
        variables = pinned.load("variables-settings")["vici"]
        inner = templating.Template("strongswan.conf.j2").render(**variables)
        text = templating.Template("charon.conf.j2").render(
            operators_settings=inner, **variables
        )
        stamp = (pinned.FOLDER / "started-with-vici.txt").read_text()
        self.assertEqual(stamp.rpartition("# For ")[0], text)
