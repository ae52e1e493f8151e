"""OVN holds what the VPNs rely on, whoever races with us or removes it."""

import functools
import random
import re
import time

from tests.functional import selection
from tests.functional.tunnels import case
from tests.functional.tunnels import swanctl_conf
from tools.lab import fabric
from tools.lab import neutron
from tools.lab import waiting

_OUTSIDE = fabric.GATEWAY_V4


@selection.ci("It waits for OVN's rows to be repaired.")
class NorthboundTest(case.TunnelTestCase):
    def nbctl(self, *arguments):
        return self.cloud.controller.run("ovn-nbctl", *arguments).stdout

    @property
    def router(self):
        return f"neutron-{self.a.router_id}"

    def listing(self):
        return [
            self.nbctl(command, self.router)
            for command in ("lr-policy-list", "lr-route-list")
        ]

    def tunnel_everything(self):
        """Connect the first of two subnets, with a peer CIDR of 0.0.0.0/0."""
        self.far = self.far_end("10.9.0.0/24")
        self.far.load(swanctl_conf.render(self.far, self.a))
        anywhere = self.group("cidr", ["0.0.0.0/0"])
        self.ours = self.connect(self.a, self.far, peer_ep_group_id=anywhere)
        self.assert_rule_holds()

    def assert_rule_holds(self):
        inside, other = self.a.hosts
        self.assert_carries_all(self.a, self.ours, self.far)
        with self.cloud.capture(f"icmp and host {_OUTSIDE}") as outside:
            self.assertFalse(inside.ping(_OUTSIDE, timeout=0.5))
        self.assertEqual([], outside.packets())
        other.wait_for_reply(_OUTSIDE)
        inside.wait_for_reply(other.address)

    def test_what_is_removed_or_edited_comes_back(self):
        self.tunnel_everything()
        whole = self.listing()
        policy = self.nbctl(
            *("--bare", "--columns=_uuid", "find", "Logical_Router_Policy"),
            "nexthops=169.254.0.2",
        ).strip()
        for damage in (
            ("set", "Logical_Router_Policy", policy, "action=allow"),
            ("lr-policy-del", self.router),
            ("lr-route-del", self.router, "0.0.0.0/0", "169.254.0.2"),
        ):
            self.nbctl(*damage)
            waiting.wait_until(lambda: self.listing() == whole, "the repair")
        self.assert_rule_holds()
        self.api.delete(case.CONNECTIONS, self.ours)
        policies, routes = self.listing()
        self.assertEqual("", policies)
        self.assertNotIn("169.254.0.2", routes)

    @selection.long("It waits twice for a check that comes every 30 s.")
    def test_ports_that_are_removed_come_back(self):
        self.tunnel_everything()
        name = f"vpn-transit-network-{self.a.router_id}"
        (network,) = self.api.list("networks", name=name)
        (link,) = self.api.list(
            "ports", network_id=network["id"], device_id=self.a.router_id
        )
        (gateway,) = self.api.list("ports", name=f"vpn-gw-{self.a.router_id}")
        vm, target = self.a.hosts[0], self.far.hosts[0].address
        for damage in (
            ("lrp-del", f"lrp-{link['id']}", "--", "lsp-del", gateway["id"]),
            ("ls-del", f"neutron-{network['id']}"),
        ):
            self.nbctl("--wait=hv", *damage)
            waiting.wait_until(lambda: vm.ping(target), "the repair", 60)
            self.assert_rule_holds()

    def test_sync_util_leaves_the_rule_whole(self):
        self.tunnel_everything()
        whole, vm = self.listing(), self.a.hosts[0]
        # The maintenance worker would otherwise hide the tool's damage.
        maintenance = self.cloud.servers["maintenance"]
        maintenance.kill()
        self.addCleanup(maintenance.start)
        with vm.pinging(self.far.hosts[0].address) as stream:
            self.cloud.controller.run(
                "neutron-ovn-db-sync-util",
                *("--config-file", neutron.config_file("api")),
                *("--ovn-neutron_sync_mode", "repair"),
                timeout=300,
            )
        self.assert_lossless(stream)
        self.assertEqual(whole, self.listing())
        self.assert_rule_holds()

    def test_subnet_that_is_attached_later_is_reached(self):
        end = self.new_end("10.14.0.0/24")
        anywhere = self.group("cidr", ["0.0.0.0/0"])
        ours = self.connect(end, self.b, peer_ep_group_id=anywhere)
        subnet = end.site.add_subnet("10.14.1.0/24")
        late = end.site.add_vm(subnet, self.cloud.chassis[0])
        end.hosts[0].wait_for_reply(late.address)
        late.wait_for_reply(_OUTSIDE)
        self.delete_end(end, ours)

    def test_races_with_other_changes_of_the_router(self):
        self.run_api_workers(2)
        self.addCleanup(self.run_api_workers, 1)
        self.addCleanup(
            self.api.update, "routers", self.a.router_id, routes=[]
        )
        chance = random.Random(1)
        path = f"routers/{self.a.router_id}/add_extraroutes"

        def connect(number):
            peers = self.group("cidr", [f"10.9.{number}.0/24"])
            self.connect(self.a, self.b, peer_ep_group_id=peers)

        def add_route(number, delay):
            time.sleep(delay)
            route = {
                "destination": f"10.77.{number}.0/24",
                "nexthop": _OUTSIDE,
            }
            self.api.call("PUT", path, {"router": {"routes": [route]}})

        for numbers in ([0], [1], [2], [3], [4, 5, 6, 7, 8, 9]):
            waiting.together(
                *(functools.partial(connect, n) for n in numbers),
                functools.partial(add_route, numbers[0], chance.random() / 2),
            )
            policies, _ = self.listing()
            for number in numbers:
                self.assertIn(f"ip4.dst == {{10.9.{number}.0/24}}", policies)
            stored = self.api.show("routers", self.a.router_id)["routes"]
            waiting.wait_until(
                lambda stored=stored: all(
                    route["destination"] in self.listing()[1]
                    for route in stored
                ),
                "OVN to have all of Neutron's routes",
            )

    def run_api_workers(self, count):
        api = self.cloud.servers["api"]
        api.kill()
        api.argv[api.argv.index("--processes") + 1] = str(count)
        api.configure({"DEFAULT": {"api_workers": count}})
        since = len(api.log())
        api.start()

        # Neutron loads its policy rules at a worker's first request, and
        # refuses the requests that come meanwhile.
        def each_has_answered():
            self.api.list("routers")
            served = re.findall(r"\[pid: (\d+).*/routers", api.log()[since:])
            return len(set(served)) == count

        waiting.wait_until(each_has_answered, "the API workers", timeout=90)
