"""The extension as a guest in Neutron's L3 agent."""

import re

from tests.functional import selection
from tests.functional.tunnels import case
from tools.lab import capture
from tools.lab import fabric
from tools.lab import sites
from tools.lab import waiting

# The page faults of the children that each VPN privsep daemon has reaped.
_CHILDREN_OF_PRIVSEP = """
for pid in $(pgrep --full 'privsep_context neutron_vpnaa[s]'); do
    cut -d' ' -f11 "/proc/$pid/stat"
done
"""


class ExtensionTest(case.L3TestCase):
    def add_route(self, site):
        """Update the router, and wait until its agent has done so too."""
        router_id = site.router["id"]
        route = {"destination": "10.77.0.0/24", "nexthop": site.vms[0].address}
        self.addCleanup(self.api.update, "routers", router_id, routes=[])
        self.api.update("routers", router_id, routes=[route])
        node = self.cloud.chassis_of(router_id).node
        listing = ("ip", "route", "show", route["destination"])
        waiting.wait_until(
            lambda: node.run(*listing, netns=f"qrouter-{router_id}").stdout,
            "Neutron to add the route",
        )

    @selection.long("It restarts an agent.")
    def test_unprivileged_restart_with_another_root_helper(self):
        ours, _ = self.join(self.a, self.b)
        self.assert_carries_all(self.a, ours, self.b)
        chassis, spis = self.chassis(self.a), self.spis(self.a)
        helper = "env sudo -n -H neutron-rootwrap /etc/neutron/rootwrap.conf"
        with self.a.hosts[0].pinging(self.b.hosts[0].address) as stream:
            self.restart_agent(chassis, {"agent": {"root_helper": helper}})
            self.addCleanup(chassis.agent.configure, {})
            other, _ = self.join(self.a, self.c)
            self.assert_carries_all(self.a, other, self.c)
            self.add_route(self.a.site)
        self.assert_lossless(stream)
        self.assertLessEqual(spis, self.spis(self.a))
        owner = chassis.node.run("ps", "-ouser=", str(chassis.agent.pid))
        self.assertEqual("neutron", owner.stdout.strip())

    def test_our_rules_go_with_the_last_connection(self):
        ours, _ = self.join(self.a, self.b)
        chassis = self.chassis(self.a)
        traces = "\n".join(self.traces(chassis, self.a.router_id))
        for kind in ("charon", "-A vpnaas", "-o ipsec0 -j ACCEPT"):
            self.assertIn(kind, traces)
        self.api.delete(case.CONNECTIONS, ours)
        self.wait_until_clean(chassis, self.a.router_id)

    def test_neutron_works_on_while_the_vpn_fails(self):
        chassis = self.chassis(self.a)
        self.wait_until_clean(chassis, self.a.router_id)
        folder = chassis.router_folder(self.a.router_id)
        chassis.node.shell('install -d -o neutron "${1%/*}"', folder)
        chassis.node.write(folder, "a file in the way")
        self.addCleanup(chassis.node.run, "rm", "-f", folder)
        ours = self.connect(self.a, self.b)
        self.add_route(self.a.site)
        self.wait_for("ERROR", ours)

    @selection.long("Neutron is slow to build its routers and networks.")
    def test_router_without_a_vpn_costs_no_process_and_no_full_fetch(self):
        def children():
            return [
                chassis.node.shell(_CHILDREN_OF_PRIVSEP)
                for chassis in self.cloud.chassis
            ]

        for end in (self.a, self.b, self.c):
            self.wait_until_clean(self.chassis(end), end.router_id)
        before = children()
        self.assertTrue(all(before))
        switch = self.cloud.fabric.switch
        with capture.Capture(switch, fabric.MANAGEMENT, "port 5672") as amqp:
            site = sites.build(
                self.cloud, "plain", ["10.7.0.0/24"], self.cloud.chassis[0]
            )
            self.add_route(site)
        self.assertEqual(before, children())
        # tcpdump shows the calls as JSON within JSON.
        scopes = re.findall(r'router_ids\\+": (\[|null)', amqp.contents())
        self.assertEqual({"["}, set(scopes))
