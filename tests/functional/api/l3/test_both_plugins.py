"""What both plugins have to do."""

from tests.functional.api import both_plugins
from tests.functional.api import case
from tests.functional.api import cost


class BasicsTest(both_plugins.Basics, case.L3TestCase):
    pass


class RacesTest(both_plugins.Races, case.L3TestCase):
    pass


class CostTest(cost.Cost, case.L3TestCase):
    pass
