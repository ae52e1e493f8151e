"""The tunnel runs where the router's gateway is, and nowhere else."""

from tests.functional import selection
from tests.functional.tunnels import case
from tests.functional.tunnels import swanctl_conf
from tools.lab import vrrp
from tools.lab import waiting

_PIN_GATEWAY = 'ip neighbour change "$1" dev eth0 nud permanent'


class RouterTest(case.L3TestCase):
    def setUp(self):
        super().setUp()
        self.earlier_failures = self.hook_failures()

    def hook_failures(self):
        """Count the errors that the extension has kept from the L3 agents."""
        logs = (chassis.agent.log() for chassis in self.cloud.chassis)
        return sum(log.count("The VPN extension failed") for log in logs)

    def assert_daemon_is_in(self, namespace, end):
        found = self.chassis(end).node.run(
            "ip", "netns", "identify", str(self.daemon_pid(end))
        )
        self.assertEqual(namespace, found.stdout.strip())

    def remove(self, end, connection):
        self.delete_end(end, connection)
        for chassis in self.cloud.chassis:
            self.wait_until_clean(chassis, end.router_id)
        self.assertEqual(self.earlier_failures, self.hook_failures())

    def ha_tunnel(self, cidr):
        end = self.new_end(cidr, ha=True)
        far = self.far_end("10.9.0.0/24")
        far.load(swanctl_conf.render(far, end))
        ours = self.connect(end, far)
        self.assert_carries(end, ours, end.hosts[0], far.hosts[0])
        return end, far, ours

    @selection.long("It waits for Neutron to move a router.")
    def test_tunnel_follows_a_router_that_moves(self):
        end = self.new_end("10.4.0.0/24")
        ours, theirs = self.join(end, self.b)
        self.assert_carries_all(end, ours, self.b)
        self.assert_daemon_is_in(f"qrouter-{end.router_id}", end)
        old = self.chassis(end)
        new = self.other_than(old)
        self.assertNotEqual([], self.traces(old, end.router_id))
        self.api.delete(
            f"agents/{self.cloud.agent_id(old)}/l3-routers", end.router_id
        )
        self.wait_until_clean(old, end.router_id)
        self.wait_for("DOWN", ours, theirs)
        self.api.call(
            "POST",
            f"agents/{self.cloud.agent_id(new)}/l3-routers",
            {"router_id": end.router_id},
        )
        self.wait_for("ACTIVE", ours, theirs)
        self.assert_carries_all(end, ours, self.b)
        self.assertEqual(new, self.chassis(end))
        self.remove(end, ours)

    def test_only_the_primary_of_an_ha_router_runs_and_reports(self):
        end, far, ours = self.ha_tunnel("10.5.0.0/24")
        source, target = end.hosts[0], far.hosts[0]
        old = self.chassis(end)
        new = self.other_than(old)
        folder = old.router_folder(end.router_id)
        self.assertFalse(new.node.exists(folder))
        self.assertNotIn(ours, new.agent.log())
        with (
            self.cloud.capture(f"host {target.address}") as outside,
            source.pinging(target.address),
        ):
            vrrp.set_link(old, end.router_id, "down")
            waiting.wait_until(
                lambda: not old.node.exists(folder), "the demotion"
            )
            self.assert_carries(end, ours, source, target)
        self.assertEqual([], outside.packets())
        self.assertEqual(new, self.chassis(end))
        self.wait_for("ACTIVE", ours)
        self.remove(end, ours)

    @selection.long("It waits for two elections, and CI has no time left.")
    def test_tunnel_works_as_soon_as_a_vrrp_split_heals(self):
        end, far, ours = self.ha_tunnel("10.7.0.0/24")
        self.wait_for("ACTIVE", ours)
        self.update(ours, initiator="response-only")
        # The VM's own ARP requests would show the switches the way, too late.
        vm = end.hosts[0]
        vm.node.shell(_PIN_GATEWAY, "10.7.0.1", netns=vm.netns)
        # After the first split, the host that wins elections is the primary.
        for _ in range(2):
            spis = {sa.spi_in for sa in far.child_sas()}
            with vrrp.split(self.cloud, end.router_id):
                waiting.wait_until(
                    lambda old=spis: (
                        {sa.spi_in for sa in far.child_sas()} - old
                    ),
                    "the second primary's SA",
                )
            waiting.wait_until(
                lambda: (
                    sum(
                        bool(c.ike_sas(end.router_id))
                        for c in self.cloud.chassis
                    )
                    == 1
                ),
                "one daemon to be left",
            )
            self.assert_far_end_counts(end, far)
            self.wait_for("ACTIVE", ours)
        self.remove(end, ours)

    @selection.long("It waits for Neutron to move a router.")
    def test_stale_primary_does_not_report_its_old_sa(self):
        end, far, ours = self.ha_tunnel("10.8.0.0/24")
        self.wait_for("ACTIVE", ours)
        old = self.chassis(end)
        folder = old.router_folder(end.router_id)
        # The host that hands over keeps an SA, and its agent is not told.
        old.agent.kill()
        self.addCleanup(old.agent.start)
        far.load("")
        vrrp.set_link(old, end.router_id, "down")
        self.wait_for("DOWN", ours)
        old.agent.start()
        waiting.wait_until(lambda: not old.node.exists(folder), "the demotion")
        self.assertEqual("DOWN", self.status(ours))
        far.load(swanctl_conf.render(far, end))
        self.assert_carries(end, ours, end.hosts[0], far.hosts[0])
        self.wait_for("ACTIVE", ours)
        self.remove(end, ours)

    def test_distributed_router_serves_vms_on_every_chassis(self):
        end = self.new_end("10.6.0.0/24", distributed=True)
        end.site.add_vm(end.site.subnets[0], self.cloud.chassis[1])
        ours, _ = self.join(end, self.b)
        for vm in end.hosts:
            self.assert_carries(end, ours, vm, self.b.hosts[0])
            self.assert_carries(end, ours, self.b.hosts[0], vm)
        self.assert_daemon_is_in(f"snat-{end.router_id}", end)
        compute_only = self.other_than(self.chassis(end))
        folder = compute_only.router_folder(end.router_id)
        self.assertFalse(compute_only.node.exists(folder))
        self.remove(end, ours)
