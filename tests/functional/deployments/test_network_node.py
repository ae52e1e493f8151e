"""VPNs on a real network node, which is set up by the manual alone."""

import re

from tests.functional import selection
from tests.functional.paths import route_based
from tests.functional.paths import test_paths
from tests.functional.paths import test_route_based
from tests.functional.tunnels import case
from tests.functional.tunnels import routed
from tools.lab import network_node
from tools.lab import waiting

_OTHERS_IN_CI = "User-mode Linux is slow, so CI boots one such node."
_KILL = 'pkill --signal KILL --pidfile "$(find "$1" -name "$2.pid")" || true'


def _spec(profile, daemon="strongswan"):
    return network_node.Spec(profile, chassis=1, daemon=daemon)


class _OnNode(case.TunnelTestCase):
    kind = network_node.Cloud
    router_fields = ()

    def setUp(self):
        factor = 10 if self.spec.profile == "l3" else 3
        self.enterContext(waiting.for_slow_host(factor))
        super().setUp()
        self.machine = self.cloud.machine
        self.program = {"strongswan": "charon", "libreswan": "pluto"}[
            self.spec.daemon
        ]
        self.addOnException(self._keep_journal)

    def _keep_journal(self, exc_info):
        self.machine.shell("journalctl --no-pager > /lab/journal.log")
        self.machine.shell("cp /var/log/o[vp]*/*.log /lab || true")


class _Life:
    def test_tunnel_outlasts_a_restart(self):
        end = self.new_end("10.1.0.0/24", **dict(self.router_fields))
        far, ours = self.connect_far_end(end)
        self.assert_is_real(end)
        spis = {sa.spi_in for sa in far.child_sas()}
        with end.hosts[0].pinging(far.hosts[0].address) as stream:
            self.machine.run("systemctl", "restart", self.cloud.unit)
            self.wait_until_it_answers_for(ours)
        self.assert_lossless(stream)
        self.assertEqual(spis, {sa.spi_in for sa in far.child_sas()})
        self.delete_end(end, ours)

    @selection.long("It boots the node twice.")
    def test_tunnel_returns_after_a_reboot(self):
        end = self.new_end("10.1.0.0/24", **dict(self.router_fields))
        far, ours = self.connect_far_end(end)
        with (
            self.cloud.capture(f"host {far.hosts[0].address}") as outside,
            end.hosts[0].pinging(far.hosts[0].address, 0.2),
        ):
            self.machine.reboot()
            self.assert_far_end_counts(end, far, 40)
        self.assertEqual([], outside.packets())
        self.wait_for("ACTIVE", ours)
        self.assertRegex(self.cloud.journal(), "Tunnels run on")
        self.delete_end(end, ours)

    def wait_until_it_answers_for(self, connection):
        path = f"{case.CONNECTIONS}/{connection}/diagnostics"
        waiting.wait_until(
            lambda: self.api.request("GET", path).status == 200,
            "the new agent to adopt the daemon",
            interval=2,
        )

    def assert_is_real(self, end):
        machine, shell = self.machine, self.machine.shell
        self.assertEqual("systemd\n", machine.read("/proc/1/comm"))
        main = f"systemctl show --value -p MainPID {self.cloud.unit}"
        self.assertEqual("neutron\n", shell(f'ps -ouser= "$({main})"'))
        self.assertRegex(shell("ovs-dpctl show"), r"port \d+: (vg|qg-)")
        gateway = self.chassis(end)
        states = shell(
            "ip -s xfrm state list nokeys",
            netns=gateway.namespace(end.router_id),
        )
        used = re.findall(r"\(bytes\), [1-9]\d*\(packets\)\n", states)
        self.assertEqual(2, len(used), states)
        if self.program == "charon":
            (pid,) = machine.pids("charon")
            label = machine.read(f"/proc/{pid}/attr/current")
            self.assertEqual("/usr/lib/ipsec/charon (enforce)\n", label)
            log = f"{gateway.router_folder(end.router_id)}/log/charon.log"
            self.assertIn("Starting IKE charon daemon", machine.read(log))


class _TwoTunnels(routed.Routed):
    def test_two_tunnels_with_bgp_stand_in_for_each_other(self):
        end = self.new_end("10.1.0.0/24", **dict(self.router_fields))
        far = self.routed_far_end(end, tunnels=2)
        gateway, source = far.gateway, end.hosts[0]
        gateway.plan = gateway.plan.but_bgp(bfd=True)
        ours = self.connect_routed(end, far)
        files = self.act("GET", ours, "peer_config")
        gateway.load_files(files["swanctl"], files["bird"])
        self.wait_for_tunnels(ours, "ACTIVE", "ACTIVE")
        self.assertEqual("bird\n", self.machine.shell("ps -ouser= -Cbird"))
        with self.cloud.capture(f"net {routed.PEER_CIDR}") as outside:
            self.assert_routes_traffic(ours, source, far, tunnel=1)
            with gateway.silent(1):
                self.assert_routes_traffic(ours, source, far, tunnel=2)
                self.assertEqual({routed.PEER_CIDR: 2}, self.learned(ours))
                shown = self.wait_for_tunnels(ours, "DOWN", "ACTIVE")
                self.assertEqual("TUNNEL_DOWN", shown["status_reason"])
                with gateway.silent(2):
                    self.wait_for("DOWN", ours)
                    self.assert_stops(source, far.hosts[0])
            self.assert_routes_traffic(ours, source, far, tunnel=1)
        self.assertEqual([], outside.packets())
        self.wait_for_reason(None, ours)
        self.delete_end(end, ours)
        self.assert_no_bird(self.cloud.network_node)


class _Paths(test_paths.Paths):
    # In user-mode Linux, Neutron's L3 agent takes minutes to build a router.
    patience = 300

    @selection.long(_OTHERS_IN_CI)
    def test_briefly(self):
        self.prove(random_rounds=2)

    def kill_daemon(self):
        folder = self.chassis(self.end).router_folder(self.end.router_id)
        self.machine.shell(_KILL, folder, self.program)


@selection.ci("It builds and boots a kernel.")
class OvnStrongSwanTest(_Life, _TwoTunnels, _OnNode):
    spec = _spec("ovn")


class OvnStrongSwanPathsTest(_Paths, _OnNode):
    spec, is_ovn = OvnStrongSwanTest.spec, True


class OvnRouteBasedPathsTest(_Paths, test_route_based.Paths, _OnNode):
    spec, is_ovn = OvnStrongSwanTest.spec, True
    sequence = staticmethod(route_based.together)


@selection.long(_OTHERS_IN_CI)
class OvnLibreswanTest(_Life, _OnNode):
    spec = _spec("ovn", "libreswan")


class OvnLibreswanPathsTest(_Paths, _OnNode):
    spec, is_ovn = OvnLibreswanTest.spec, True


@selection.long(_OTHERS_IN_CI)
class HaTest(_Life, _TwoTunnels, _OnNode):
    spec, router_fields = _spec("l3"), (("ha", True),)


class HaPathsTest(_Paths, _OnNode):
    spec, router_fields = HaTest.spec, HaTest.router_fields


@selection.long(_OTHERS_IN_CI)
class DistributedTest(_Life, _TwoTunnels, _OnNode):
    spec, router_fields = HaTest.spec, (("distributed", True),)


class DistributedPathsTest(test_paths.Distributed, _Paths, _OnNode):
    spec = HaTest.spec
