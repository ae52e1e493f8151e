"""The tests that hold for both profiles, run on L3 agents."""

from tests.functional.tunnels import case
from tests.functional.tunnels import test_changes
from tests.functional.tunnels import test_initiation
from tests.functional.tunnels import test_status
from tests.functional.tunnels import test_subnets


class ChangeTest(case.L3TestCase, test_changes.ChangeTest):
    pass


class ServiceTest(case.L3TestCase, test_changes.ServiceTest):
    pass


class InitiationTest(case.L3TestCase, test_initiation.InitiationTest):
    pass


class StatusTest(case.L3TestCase, test_status.StatusTest):
    pass


class SubnetPairTest(case.L3TestCase, test_subnets.SubnetPairTest):
    pass
