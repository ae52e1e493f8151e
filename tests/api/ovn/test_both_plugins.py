"""What both plugins have to do."""

from tests.api import both_plugins
from tests.api import case
from tests.api import certificates
from tests.api import edits
from tests.api import far_ends
from tests.api import locks
from tests.api import monitoring
from tests.api import resync
from tests.api import route_based


class BasicsTest(both_plugins.Basics, case.OvnTestCase):
    pass


class GuardsTest(both_plugins.Guards, case.OvnTestCase):
    pass


class BrokenRowsTest(both_plugins.BrokenRows, case.OvnTestCase):
    pass


class LocksTest(locks.Locks, case.OvnTestCase):
    pass


class FarEndsTest(far_ends.FarEnds, case.OvnTestCase):
    pass


class EditsTest(edits.Edits, case.OvnTestCase):
    pass


class RotationTest(edits.Rotation, case.OvnTestCase):
    pass


class RouteBasedTest(route_based.RouteBased, case.OvnTestCase):
    pass


class CertificatesTest(certificates.Certificates, case.OvnTestCase):
    pass


class StatisticsTest(monitoring.Statistics, case.OvnTestCase):
    pass


class ResyncTest(resync.Resync, case.OvnTestCase):
    def setUp(self):
        super().setUp()
        self.ovn.set_alive("south", False)

    def test_change_of_the_wiring_is_noticed(self):
        self.connect()
        self.assert_sent_once()
        self.sql("UPDATE networks SET mtu = 1300")
        self.assert_sent_once()
