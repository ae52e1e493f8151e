"""What others have changed in a VPN namespace is mended, at little cost."""

from tests.functional import cloud
from tests.functional import selection
from tools.benchmarks import full_host as benchmark
from tools.lab import full_host
from tools.lab import waiting

# Each is done to one router. The second command succeeds once it is mended.
_DAMAGES = (
    ("iptables -t mangle -F", "iptables -t mangle -S FORWARD | grep vpnaas"),
    ("ip6tables -t mangle -F", "ip6tables -t mangle -S FORWARD | grep vpnaas"),
    ("ip route del default", "ip route | grep default"),
    ("ip rule del priority 210", "ip rule | grep ^210:"),
    (
        "ip address flush dev lo scope global",
        "ip address show lo | grep 10.64",
    ),
    ("ip link set vg* mtu 1400", "ip link show vg* | grep 'mtu 1500'"),
    ("sysctl net.ipv4.ip_forward=0", "sysctl -n net.ipv4.ip_forward | grep 1"),
)
# This notes the namespace of each call.
_SPY = """#!/bin/sh
ip netns identify >> /run/read-back
exec /usr/sbin/xtables-nft-multi iptables "$@"
"""


@selection.ci("It restarts an agent twice.")
class TamperingTest(cloud.CloudTestCase):
    kind = full_host.Cloud
    spec = full_host.Spec(routers=len(_DAMAGES) + 2)

    def test_restart_reads_back_only_the_namespaces_that_have_changed(self):
        on, node = self.cloud, self.cloud.agent.node
        list(benchmark.start(on))
        names = [f"qvpn-{each.id_of('router')}" for each in on.routers]
        # The routes of the daemons are new since the namespaces were built.
        on.agent.kill()
        on.agent.start()
        waiting.wait_until(
            lambda: all(
                node.exists(f"/run/neutron-vpnaas/{name}") for name in names
            ),
            "the stamps",
        )
        on.agent.kill()
        damaged = list(zip(on.routers, _DAMAGES, strict=False))
        for router, (damage, check) in damaged:
            self.assertTrue(self.succeeds(router, damage))
            self.assertFalse(self.succeeds(router, check))
        node.run("rm", "/usr/sbin/iptables")
        node.write("/usr/sbin/iptables", _SPY)
        node.run("chmod", "+x", "/usr/sbin/iptables")
        on.agent.start()
        for router, (damage, check) in damaged:
            waiting.wait_until(
                lambda r=router, c=check: self.succeeds(r, c),
                f"the repair of {damage}",
            )
        # Its pass comes after those that the first fetch has asked for.
        on.tell("disable 0")
        waiting.wait_until(
            lambda: on.tell("active") == len(names) - 1, "a later pass"
        )
        # The namespaces of the agent's trial tunnel are noted too.
        read_back = set(node.read("/run/read-back").split()) & set(names)
        self.assertEqual(set(names[: len(damaged)]), read_back)
        for router in on.routers[1:]:
            on.tenants.wait_for_reply(router.peer(1))
        counts = [sa.packets_in for sa in on.far.child_sas()]
        self.assertEqual(len(names) - 1, sum(map(bool, counts)))

    def succeeds(self, router, command):
        port = ("vg" + router.id_of("vg"))[:14]
        result = self.cloud.agent.node.run(
            *("sh", "-c", command.replace("vg*", port)),
            netns=f"qvpn-{router.id_of('router')}",
            check=False,
        )
        return result.returncode == 0
