"""The packet-path test for route-based connections, on whole clouds."""

from tests.functional import selection
from tests.functional.paths import model
from tests.functional.paths import proof
from tests.functional.paths import route_based
from tests.functional.paths import test_paths
from tests.functional.tunnels import case
from tools.lab import farend
from tools.lab import routed

_LONG_ROUNDS = proof.rounds(15)


class Paths(test_paths.Paths):
    sequence = staticmethod(route_based.alone)

    def open_far_end(self, number):
        if number == route_based.POLICY_BASED:
            return super().open_far_end(number)
        far = farend.Premises(self.cloud, [])
        self.addCleanup(far.delete)
        self.add_targets(far)
        plan = route_based.plan(number, far.address, self.end.address)
        far.gateway = routed.Gateway(far.node, plan).load()
        return far

    def change(self, before, after):
        """Delete first, as the API may refuse the old and the new together."""
        kept = list(before.connections)
        for number, new in enumerate(after.connections):
            if kept[number] and not new:
                self.set_connection(number, kept[number], None)
                kept[number] = None
        super().change(
            model.Router(tuple(kept), before.routes, before.floating_ips),
            after,
        )

    def tunnel_fields(self, number, key):
        if number == route_based.POLICY_BASED:
            return super().tunnel_fields(number, key)
        plan = self.peers[number].gateway.plan.but_tunnel(1, key=key)
        fields = plan.cloud_fields() | {"psk": key}
        if number in self.connections:
            del fields["route_mode"]
        return fields


class _Paths(Paths):
    @selection.long("CI runs it in kernel.test_paths.")
    def test_briefly(self):
        self.prove(random_rounds=0)

    @selection.long("It takes many random rounds.")
    def test_at_length(self):
        self.prove(_LONG_ROUNDS)


class OvnTest(_Paths, case.TunnelTestCase):
    is_ovn = True


class LegacyTest(_Paths, case.L3TestCase):
    pass


class HaTest(LegacyTest):
    router_fields = (("ha", True),)


class DistributedTest(test_paths.Distributed, LegacyTest):
    pass
