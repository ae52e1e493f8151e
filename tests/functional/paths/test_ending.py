"""A connection that is disabled or deleted stops, whatever else fails."""

from tests.functional import selection
from tests.functional.tunnels import case
from tests.functional.tunnels import swanctl_conf
from tools.lab import fabric
from tools.lab import waiting

_BREAK_IPTABLES = """
mv /usr/sbin/iptables-restore /usr/sbin/iptables-restore.away
"""
_MEND_IPTABLES = """
mv /usr/sbin/iptables-restore.away /usr/sbin/iptables-restore
"""


class _Ending:
    def test_while_the_leak_filter_cannot_be_written(self):
        """The first two connections share an IKE SA."""
        shared, alone = self.far_end("10.9.0.0/24", "10.9.1.0/24"), self.c
        pairs = [(cidr, self.a.cidrs[0]) for cidr in shared.cidrs]
        shared.load(swanctl_conf.render(shared, self.a, pairs))
        staying = self.connect(self.a, shared)
        group = self.group("cidr", shared.cidrs[1:])
        disabled = self.connect(self.a, shared, peer_ep_group_id=group)
        deleted, _ = self.join(self.a, alone)
        vm = self.a.hosts[0]
        self.assert_carries(self.a, staying, vm, shared.hosts[0])
        self.assert_carries(self.a, disabled, vm, shared.hosts[1])
        node = self.chassis(self.a).node
        node.shell(_BREAK_IPTABLES)
        self.addCleanup(node.shell, _MEND_IPTABLES)
        with vm.pinging(shared.hosts[0].address) as stream:
            self.update(disabled, admin_state_up=False)
            self.api.delete(case.CONNECTIONS, deleted)
            self.assert_stops(shared.hosts[1], vm)
            self.assert_stops(alone.hosts[0], vm)
            self.wait_for("DOWN", disabled)
            # The peer cannot bring it back either.
            shared.node.run("swanctl", "--initiate", "--child=c1", check=False)
            self.assertFalse(shared.hosts[1].ping(vm.address))
        self.assert_lossless(stream)
        self.assertEqual(set(), self.spis(self.a, deleted))
        self.assertEqual("ACTIVE", self.status(staying))


@selection.ci("It builds three tunnels, and breaks iptables under them.")
class OvnTest(_Ending, case.TunnelTestCase):
    pass


@selection.ci("Each test builds several tunnels.")
class L3Test(_Ending, case.L3TestCase):
    def test_more_pairs_than_charon_takes_for_one_ike_sa(self):
        """The API refuses these now, but earlier releases have stored them."""
        small, _ = self.join(self.a, self.b)
        large = [
            self.connect(
                self.a,
                self.c,
                subnets=2,
                peer_ep_group_id=self.group(
                    "cidr", [f"10.{100 + n}.{m}.0/24" for m in range(255)]
                ),
                peer_address=fabric.SILENT_PEER,
                peer_id=f"branch{n}.test",
                initiator="response-only",
            )
            for n in range(5)
        ]
        self.cloud.database.sql(
            "UPDATE ipsec_site_connections SET peer_id = 'branch0.test' "
            "WHERE peer_id LIKE 'branch%'"
        )
        self.update(large[0], mtu=1400)

        def reasons():
            rows = self.api.list(case.CONNECTIONS, id=large)
            return sorted(str(row["status_reason"]) for row in rows)

        expected = ["UNSUPPORTED_CONFIGURATION", *["WAITING_FOR_PEER"] * 4]
        waiting.wait_until(lambda: reasons() == expected, "one to be refused")
        self.assert_carries_all(self.a, small, self.b)
        self.update(small, admin_state_up=False)
        self.wait_for("DOWN", small)
        self.assert_stops(self.b.hosts[0], self.a.hosts[0])
