import unittest

from oslo_config import cfg

from neutron_vpnaas.agent import drivers
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import choice
from neutron_vpnaas.conf import agent as options


def load(profile, *names):
    prefix = " neutron_vpnaas.services.vpn.device_drivers."
    return drivers.load([prefix + name for name in names], profile).make_daemon


def configuration(group, **values):
    conf = cfg.ConfigOpts()
    options.register_l3_options(conf)
    conf.register_opt(cfg.StrOpt("state_path", default="/state"))
    for name, value in values.items():
        conf.set_override(name, value, group)
    return conf


class LoadTest(unittest.TestCase):
    def test_the_same_driver_may_be_named_in_two_files(self):
        for profile, name, make in (
            (
                "L3",
                "strongswan_ipsec.StrongSwanDriver",
                choice.make_strongswan,
            ),
            ("L3", "libreswan_ipsec.LibreSwanDriver", choice.make_libreswan),
            ("OVN", "ovn_ipsec.OvnStrongSwanDriver", choice.make_strongswan),
            ("OVN", "ovn_ipsec.OvnLibreSwanDriver", choice.make_libreswan),
        ):
            self.assertIs(make, load(profile, name, name))

    def test_openswan_means_libreswan(self):
        for profile, *names in (
            ("L3", "ipsec.OpenSwanDriver", "libreswan_ipsec.LibreSwanDriver"),
            ("OVN", "ovn_ipsec.OvnOpenSwanDriver"),
        ):
            with self.assertLogs(level="WARNING"):
                self.assertIs(choice.make_libreswan, load(profile, *names))

    def test_two_daemons_are_refused(self):
        with self.assertRaisesRegex(protocols.Failure, "one IKE daemon"):
            load(
                "OVN",
                "ovn_ipsec.OvnStrongSwanDriver",
                "ovn_ipsec.OvnLibreSwanDriver",
            )

    def test_anything_else_is_refused_by_name(self):
        for path in ("", "nonsense", "no.such.Driver", "os.path"):
            with self.assertRaisesRegex(protocols.Failure, repr(path)):
                drivers.load([path], "OVN")


class ChoiceTest(unittest.TestCase):
    def test_custom_template_picks_stroke_unless_vici_is_asked_for(self):
        conf = configuration("strongswan", ipsec_secret_template="/a")
        with self.assertLogs(level="INFO") as logs:
            daemon = choice.make_strongswan(conf)
        self.assertEqual("starter", daemon.backend.name)
        self.assertIn("ipsec_secret_template is set", logs.output[0])
        conf.set_override("interface", "vici", "strongswan")
        with self.assertLogs(level="WARNING") as logs:
            daemon = choice.make_strongswan(conf)
        self.assertEqual("charon", daemon.backend.name)
        self.assertIn("ipsec_secret_template has no effect", logs.output[0])

    def test_option_that_is_no_longer_needed_is_named(self):
        conf = configuration("pluto", restart_check_config="true")
        with self.assertLogs(level="WARNING") as logs:
            choice.make_libreswan(conf)
        (line,) = logs.output
        self.assertIn("[pluto] restart_check_config has no effect", line)
