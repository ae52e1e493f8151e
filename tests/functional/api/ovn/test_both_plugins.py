"""What both plugins have to do."""

from tests.functional import selection
from tests.functional.api import both_plugins
from tests.functional.api import case
from tests.functional.api import cost


@selection.ci("It needs an OVN cloud of its own.")
class BasicsTest(both_plugins.Basics, case.OvnTestCase):
    pass


@selection.long("The same tests run on L3 agents in half the time.")
class RacesTest(both_plugins.Races, case.OvnTestCase):
    pass


@selection.ci("It needs an OVN cloud of its own.")
@selection.long(
    "The same test runs on L3 agents in half the time.",
    "test_statements_do_not_grow_with_the_number_of_services",
)
class CostTest(cost.CostOnOvn, case.OvnTestCase):
    pass
