"""What etc/ holds and generates."""

import pathlib
import re
import subprocess
import sys
import tempfile
import unittest

from neutron_lib.policy import rules
from oslo_config import cfg
from oslo_policy import policy

from neutron_vpnaas import policies
from neutron_vpnaas.conf import agent
from neutron_vpnaas.conf import server

ROOT = pathlib.Path(__file__).parents[2]


def _values(list_options, files):
    conf = cfg.ConfigOpts()
    conf.register_opt(cfg.StrOpt("state_path", default="/state"))
    conf([], default_config_files=files)
    values = {}
    for group, options in list_options():
        group = None if group == "DEFAULT" else group
        conf.register_opts(options, group)
        section = conf[group] if group else conf
        values |= {(group, each.dest): section[each.dest] for each in options}
    return values


class SampleTest(unittest.TestCase):
    def generate(self, program, settings):
        """Return the sample, with its defaults no longer commented out."""
        folder = self.enterContext(tempfile.TemporaryDirectory())
        sample = pathlib.Path(folder, "sample")
        subprocess.run(
            [
                pathlib.Path(sys.executable).with_name(program),
                *("--config-file", ROOT / "etc" / settings),
                *("--output-file", sample),
            ],
            check=True,
            capture_output=True,
        )
        text = re.sub(r"(?m)^#(?=[\w\"])(?!.*<None>)", "", sample.read_text())
        sample.write_text(text)
        return sample

    def test_configuration_samples_load_as_the_defaults(self):
        for name, list_options in (
            ("server", server.list_options),
            ("l3_agent", agent.list_l3_options),
            ("ovn_agent", agent.list_ovn_options),
        ):
            sample = self.generate(
                "oslo-config-generator", f"oslo-config-generator/{name}.conf"
            )
            self.assertRegex(sample.read_text(), r"(?m)^\w+ = \w")
            self.assertEqual(
                _values(list_options, []), _values(list_options, [str(sample)])
            )

    def test_policy_sample_loads_as_the_defaults(self):
        sample = self.generate(
            "oslopolicy-sample-generator", "oslo-policy-generator/policy.conf"
        )
        self.assertEqual(
            {rule.name: rule.check_str for rule in policies.list_rules()},
            policy.parse_file_contents(sample.read_text()),
        )

    def test_default_rules_are_neutrons_own(self):
        checks = {rule.name: rule.check_str for rule in policies.list_rules()}
        self.assertEqual(rules.ADMIN, checks["create_vpn-drain"])
        self.assertEqual(
            rules.ADMIN_OR_PROJECT_MEMBER, checks["update_vpnservice"]
        )

    def test_kolla_finds_the_filters(self):
        (found,) = ROOT.glob("etc/neutron/rootwrap.d/*")
        self.assertTrue(found.samefile(ROOT / "rootwrap.d/vpnaas.filters"))
