"""On L3 agents, nothing leaves in clear whatever goes wrong on the host."""

import contextlib
import threading
import time

from neutron_vpnaas.agent import _leak_filter
from tests.functional import cloud
from tests.functional import selection
from tests.functional.tunnels import case
from tests.functional.tunnels import swanctl_conf
from tools.lab import spec
from tools.lab import waiting

_STATE = f"{spec.STATE_PATH}/ipsec"
_USE_UP_INODES = """
mkdir -p "$1"
mount -t tmpfs -o nr_inodes=1,uid="$(id -u neutron)" full "$1"
"""
_FLUSH = """
iptables -t mangle -F vpnaas
ip rule del priority 211 || ip rule del priority 212
"""


class _TestCase(case.L3TestCase):
    def answering_far_end(self, end):
        far = self.far_end("10.9.0.0/24")
        far.load(swanctl_conf.render(far, end))
        return far

    def add_floating_ip(self, end):
        (port,) = self.api.list(
            "ports", fixed_ips=f"ip_address={end.hosts[-1].address}"
        )
        floating = self.api.create(
            "floatingips",
            floating_network_id=self.cloud.public_network["id"],
            port_id=port["id"],
        )
        waiting.wait_until(
            lambda: (
                self.api.show("floatingips", floating["id"])["status"]
                == "ACTIVE"
            ),
            "the floating IP",
        )
        return floating


@selection.ci("It waits for the agent to repair its host.")
class HostFaultTest(_TestCase):
    def test_state_folder_without_inodes(self):
        far, chassis = self.answering_far_end(self.a), self.chassis(self.a)
        for end in (self.a, self.b, self.c):
            self.wait_until_clean(chassis, end.router_id)
        chassis.node.shell(_USE_UP_INODES, _STATE)
        with contextlib.ExitStack() as while_full:
            while_full.callback(chassis.node.run, "umount", "--lazy", _STATE)
            ours = self.connect(self.a, far)
            self.wait_for("ERROR", ours)
            self.assert_cut(self.a.hosts[0], far.hosts[0])
        self.assert_carries_all(self.a, ours, far)

    def test_flushed_rules_are_back_when_the_tunnel_goes_down(self):
        far = self.answering_far_end(self.a)
        ours = self.connect(self.a, far)
        self.assert_carries_all(self.a, ours, far)
        namespace = f"qrouter-{self.a.router_id}"
        node = self.chassis(self.a).node
        rules = node.run("iptables", "-tmangle", "-S", netns=namespace).stdout
        node.shell(_FLUSH, netns=namespace)
        time.sleep(_leak_filter.FRESH_FOR)
        far.load("")
        far.control("--terminate", "--ike", "cloud")
        self.wait_for("DOWN", ours)
        self.assert_cut(self.a.hosts[0], far.hosts[0])
        restored = node.run("iptables", "-tmangle", "-S", netns=namespace)
        self.assertEqual(rules, restored.stdout)


@selection.ci("Each test builds a router, and moves it.")
class ArrivalTest(_TestCase):
    def test_legacy_router_forwards_nothing_before_it_is_filtered(self):
        self.move_while_the_fetch_is_slow("10.11.0.0/24")

    def test_snat_namespace_forwards_nothing_before_it_is_filtered(self):
        self.move_while_the_fetch_is_slow("10.12.0.0/24", distributed=True)

    def move_while_the_fetch_is_slow(self, cidr, **router):
        end = self.new_end(cidr, **router)
        far = self.answering_far_end(end)
        ours = self.connect(end, far)
        self.assert_carries_all(end, ours, far)
        old = self.chassis(end)
        new = self.other_than(old)
        # A distributed router is then on both hosts, and only its snat moves.
        vm = end.site.add_vm(end.site.subnets[0], new)
        lock = threading.Thread(
            target=self.cloud.database.sql,
            args=["LOCK TABLES ipsec_site_connections WRITE; DO SLEEP(9)"],
        )
        with (
            self.cloud.capture(f"host {far.hosts[0].address}") as outside,
            vm.pinging(far.hosts[0].address),
        ):
            routers = f"agents/{self.cloud.agent_id(old)}/l3-routers"
            self.api.delete(routers, end.router_id)
            waiting.wait_until(lambda: not old.hosts(end.router_id), "its end")
            lock.start()
            routers = f"agents/{self.cloud.agent_id(new)}/l3-routers"
            self.api.call("POST", routers, {"router_id": end.router_id})
            lock.join()
            self.assert_carries(end, ours, vm, far.hosts[0])
        self.assertEqual([], outside.packets())
        self.delete_end(end, ours)


@selection.long("It needs a compute node and a router of its own.")
class ComputeNodeTest(_TestCase):
    def test_floating_ip_on_a_node_without_an_ike_daemon(self):
        # No other test expects a third chassis.
        self.addCleanup(cloud.close_shared_lab)
        end = self.new_end("10.13.0.0/24", distributed=True)
        far = self.answering_far_end(end)
        compute = self.cloud.add_chassis()
        compute.node.shell("rm /usr/lib/ipsec/charon /usr/libexec/ipsec/pluto")
        since = len(compute.agent.log())
        self.restart_agent(compute, {"DEFAULT": {"agent_mode": "dvr"}})
        vm = end.site.add_vm(end.site.subnets[0], compute)
        floating = self.add_floating_ip(end)["floating_ip_address"]
        ours = self.connect(end, far)
        self.assert_carries(end, ours, vm, far.hosts[0])
        with self.cloud.capture(f"host {far.hosts[0].address}") as outside:
            self.assert_carries(end, ours, far.hosts[0], vm)
            with vm.pinging(far.hosts[0].address) as stream:
                self.restart_agent(compute, {"DEFAULT": {"agent_mode": "dvr"}})
                time.sleep(10)
        self.assert_lossless(stream)
        self.assertEqual([], outside.packets())
        with self.cloud.capture(f"src host {floating}") as outside:
            vm.wait_for_reply(far.address)
        self.assertNotEqual([], outside.packets())
        self.assertNotIn("No tunnel can run", compute.agent.log()[since:])
        self.api.delete(case.CONNECTIONS, ours)
        self.wait_until_clean(compute, end.router_id)
