"""What both plugins have to do."""

from tests.api import both_plugins
from tests.api import case
from tests.api import certificates
from tests.api import edits
from tests.api import far_ends
from tests.api import locks
from tests.api import monitoring
from tests.api import post_quantum
from tests.api import resync
from tests.api import route_based
from tests.api import secrets_at_rest


class BasicsTest(both_plugins.Basics, case.L3TestCase):
    pass


class GuardsTest(both_plugins.Guards, case.L3TestCase):
    pass


class BrokenRowsTest(both_plugins.BrokenRows, case.L3TestCase):
    pass


class LocksTest(locks.Locks, case.L3TestCase):
    pass


class FarEndsTest(far_ends.FarEnds, case.L3TestCase):
    pass


class EditsTest(edits.Edits, case.L3TestCase):
    pass


class RotationTest(edits.Rotation, case.L3TestCase):
    pass


class RouteBasedTest(route_based.RouteBased, case.L3TestCase):
    pass


class CertificatesTest(certificates.Certificates, case.L3TestCase):
    pass


class PostQuantumTest(post_quantum.PostQuantum, case.L3TestCase):
    pass


class SecretsAtRestTest(secrets_at_rest.SecretsAtRest, case.L3TestCase):
    pass


class StatisticsTest(monitoring.Statistics, case.L3TestCase):
    pass


class HistoryTest(monitoring.History, case.L3TestCase):
    pass


class ReadingTest(monitoring.Reading, case.L3TestCase):
    pass


class ResyncTest(resync.Resync, case.L3TestCase):
    pass
