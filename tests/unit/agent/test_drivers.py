import unittest

from neutron_vpnaas.agent import drivers
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import choice
from neutron_vpnaas.conf import agent as options


class LoadTest(unittest.TestCase):
    def test_the_same_driver_may_be_named_in_two_files(self):
        path = options.OVN_STRONGSWAN_DRIVER
        driver = drivers.load([path, f" {path} "], "OVN")
        self.assertIs(choice.make_strongswan, driver.make_daemon)

    def test_anything_else_is_refused_by_name(self):
        for path in ("", "nonsense", "no.such.Driver", "os.path"):
            with self.assertRaisesRegex(protocols.Failure, repr(path)):
                drivers.load([path], "OVN")
