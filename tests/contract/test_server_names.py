"""The names and defaults that operators' files rely on."""

import importlib.metadata
import pathlib
import re
import unittest

from neutron.conf.policies import base
from oslo_config import cfg
from oslo_policy import policy
from oslo_utils import importutils

from neutron_vpnaas import policies
from neutron_vpnaas.conf import agent as agent_options
from neutron_vpnaas.conf import server as options

RULES = [
    f"{action}_{resource}"
    for action in ("create", "update", "delete", "get")
    for resource in (
        *("vpnservice", "ikepolicy", "ipsecpolicy"),
        *("ipsec_site_connection", "endpoint_group"),
    )
] + ["get_ipsec_site_connection:psk"]


class PathTest(unittest.TestCase):
    def test_each_plugin_goes_with_its_driver(self):
        plugins = importlib.metadata.entry_points(
            group="neutron.service_plugins"
        )
        for name, plugin, driver in (
            ("vpnaas", "plugin.VPNDriverPlugin", "ipsec.IPsecVPNDriver"),
            (
                "ovn-vpnaas",
                "ovn_plugin.VPNOVNDriverPlugin",
                "ovn_ipsec.IPsecOvnVPNDriver",
            ),
        ):
            by_path, provider = (
                importutils.import_class(f"neutron_vpnaas.services.vpn.{path}")
                for path in (plugin, f"service_drivers.{driver}")
            )
            self.assertIs(by_path, plugins[name].load())
            self.assertEqual(name, by_path.plugin_name)
            self.assertEqual(name, provider.plugin_name)


class OptionTest(unittest.TestCase):
    def test_defaults(self):
        conf = cfg.ConfigOpts()
        options.register(conf)
        conf([], default_config_files=[], default_config_dirs=[])
        self.assertEqual(
            "neutron_vpnaas.scheduler.vpn_agent_scheduler.LeastRoutersScheduler",
            conf.vpn_scheduler_driver,
        )
        self.assertTrue(conf.vpn_auto_schedule)
        self.assertEqual(["3des"], conf.vpnaas.denied_algorithms)

    def test_manual_has_every_option(self):
        docs = pathlib.Path(__file__).parents[2] / "docs"
        for page, groups in (
            ("server-options.rst", options.list_options()),
            ("agent-options.rst", agent_options.list_ovn_options()),
        ):
            manual = (docs / page).read_text()
            names = [option.name for _, group in groups for option in group]
            self.assertEqual(
                [], [n for n in names if f"``{n}``" not in manual]
            )


class PolicyTest(unittest.TestCase):
    def _allowed(self, project_id, role, *, new_defaults):
        conf = cfg.ConfigOpts()
        conf([], default_config_files=[], default_config_dirs=[])
        enforcer = policy.Enforcer(conf)
        conf.set_override("enforce_new_defaults", new_defaults, "oslo_policy")
        enforcer.suppress_deprecation_warnings = True
        enforcer.register_defaults(
            [*base.list_rules(), *policies.list_rules()]
        )
        caller = {"project_id": project_id, "roles": [role]}
        return {
            rule
            for rule in RULES
            if enforcer.authorize(rule, {"project_id": "own"}, caller)
        }

    def test_members_and_admins_are_allowed(self):
        for project_id, role, allowed in (
            ("own", "member", RULES),
            ("other", "admin", RULES),
            ("own", "reader", filter(re.compile(r"get_\w+").fullmatch, RULES)),
            ("other", "member", []),
        ):
            self.assertEqual(
                set(allowed),
                self._allowed(project_id, role, new_defaults=True),
            )

    def test_deprecated_defaults_allow_any_role_of_the_owner(self):
        self.assertEqual(
            set(RULES), self._allowed("own", "_member_", new_defaults=False)
        )
        self.assertEqual(
            {rule for rule in RULES if rule.startswith("create_")},
            self._allowed("other", "_member_", new_defaults=False),
        )
