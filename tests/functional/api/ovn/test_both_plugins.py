"""What both plugins have to do."""

from tests.functional.api import both_plugins
from tests.functional.api import case
from tests.functional.api import cost


class BasicsTest(both_plugins.Basics, case.OvnTestCase):
    pass


class GuardsTest(both_plugins.Guards, case.OvnTestCase):
    pass


class RacesTest(both_plugins.Races, case.OvnTestCase):
    pass


class BrokenRowsTest(both_plugins.BrokenRows, case.OvnTestCase):
    pass


class CostTest(cost.Cost, case.OvnTestCase):
    pass
