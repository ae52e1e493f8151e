"""What both plugins have to do."""

from tests.api import both_plugins
from tests.api import case


class BasicsTest(both_plugins.Basics, case.OvnTestCase):
    pass


class GuardsTest(both_plugins.Guards, case.OvnTestCase):
    pass


class BrokenRowsTest(both_plugins.BrokenRows, case.OvnTestCase):
    pass


class LocksTest(both_plugins.Locks, case.OvnTestCase):
    pass
