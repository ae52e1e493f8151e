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

    def test_ports_that_are_changed_by_sql_are_noticed(self):
        self.connect()
        self.assert_sent_once()
        (gateway,) = self.sql("SELECT * FROM vpn_ext_gws")
        public = self.public_network
        for table, row_id, columns in (
            ("ports", gateway["gw_port_id"], {"mac_address": "fa:00:00:01"}),
            ("ports", gateway["transit_port_id"], {"mac_address": "fa:00"}),
            ("networks", public["id"], {"mtu": 1280}),
            *(("subnets", s, {"gateway_ip": None}) for s in public["subnets"]),
            ("subnets", public["subnets"][0], {"cidr": "172.24.0.0/16"}),
        ):
            with self.subTest(columns):
                self.tamper(table, row_id, **columns)
                self.assert_sent_once()
        for port in ("gw_port_id", "transit_port_id"):
            self.sql(
                "UPDATE ipallocations SET ip_address = ip_address || '1'"
                " WHERE port_id = ?",
                gateway[port],
            )
            self.assert_sent_once()

    def test_change_of_the_wiring_is_noticed(self):
        self.connect()
        self.assert_sent_once()
        self.sql("UPDATE networks SET mtu = 1300")
        self.assert_sent_once()
