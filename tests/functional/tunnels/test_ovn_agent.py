"""The stand-alone agent: its life, its registration and its namespace."""

import signal

from neutron_vpnaas import constants
from neutron_vpnaas.agent.ovn import heartbeat
from tests.functional import selection
from tests.functional.tunnels import case
from tools.lab import fabric
from tools.lab import sites
from tools.lab import waiting

_FIND_DAEMON = """
import os, pathlib, sys, tempfile
from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import ipsec
privileged.context.set_client_mode(False)
folder = pathlib.Path(sys.argv[1])
with tempfile.TemporaryDirectory() as scratch:
    os.symlink(folder.parent, f"{scratch}/link")
    os.makedirs(f"{scratch}/other/{folder.name}/var/run")
    for base in ("link", "other"):
        print(ipsec.has_daemon(f"{scratch}/{base}/{folder.name}"))
"""
_CALL_AGENT = """
import sys
from neutron.common import config
from neutron_lib import context, rpc
import oslo_messaging
config.register_common_config_options()
config.init(["--config-file", sys.argv[1]])
target = oslo_messaging.Target(
    topic="ipsec_agent", server=sys.argv[2], version="1.0"
)
for method, arguments in [
    ("agent_updated", {"payload": {"admin_state_up": False}}),
    ("sync", {"routers": []}),
]:
    try:
        print(rpc.get_client(target).call(
            context.get_admin_context_without_session(), method, **arguments
        ))
    except oslo_messaging.RemoteError as error:
        print(error.exc_type)
"""


class RegistrationTest(case.TunnelTestCase):
    def setUp(self):
        super().setUp()
        self.first = self.cloud.chassis[0]
        self.name = self.first.node.run(
            "ovs-vsctl", "get", "open", ".", "external_ids:system-id"
        ).stdout.strip('"\n')

    def southbound(self, *arguments):
        result = self.cloud.controller.run("ovn-sbctl", *arguments)
        return result.stdout.strip('"\n')

    def key(self, key):
        return self.southbound(
            *("--if-exists", "get", "Chassis_Private", self.name),
            f'external_ids:"{key}"',
        )

    def assert_acknowledges_a_ping(self):
        self.cloud.controller.run("ovn-nbctl", "--wait=sb", "sync")
        waiting.wait_until(
            lambda: (
                self.key(constants.OVN_AGENT_HEARTBEAT_KEY)
                == self.southbound("get", "SB_Global", ".", "nb_cfg")
            ),
            "the heartbeat",
        )

    def test_is_listed_and_acknowledges_pings(self):
        agent = self.api.show("agents", heartbeat.agent_id(self.name))
        self.assertEqual(
            ("VPN Agent", "neutron-ovn-vpn-agent", self.first.name, True),
            tuple(agent[k] for k in ("agent_type", "binary", "host", "alive")),
        )
        self.assert_acknowledges_a_ping()

    def test_registers_again_when_its_row_is_made_anew(self):
        self.southbound("destroy", "Chassis_Private", self.name)
        waiting.wait_until(
            lambda: (
                self.key(constants.OVN_AGENT_ID_KEY)
                == heartbeat.agent_id(self.name)
            ),
            "the registration",
        )
        self.assert_acknowledges_a_ping()

    def test_waits_for_the_southbound_database(self):
        database, agent = self.cloud.services["ovn-sb"], self.first.agent
        self.addCleanup(database.start)
        agent.stop()
        database.stop()
        agent.start(wait=False)
        waiting.wait_until(
            lambda: (
                "OVN_Southbound schema from tcp:" in agent.log()
                and "trying again in 2 s" in agent.log()
            ),
            "a second, later try",
        )
        database.start()
        agent.start()
        self.assert_acknowledges_a_ping()

    def test_only_the_wire_methods_can_be_called(self):
        agent = self.first.agent
        answers = self.first.node.python(
            _CALL_AGENT,
            agent.config_file,
            self.first.name,
            venv=self.spec.agents,
        )
        self.assertEqual(["None", "NoSuchMethod"], answers.split())


class LifeTest(case.TunnelTestCase):
    def setUp(self):
        super().setUp()
        self.ours, self.theirs = self.join(self.a, self.b)
        self.assert_carries_all(self.a, self.ours, self.b)
        self.host = self.chassis(self.a)
        self.agent = self.host.agent

    def test_reload_and_restart_lose_no_packet(self):
        spis, pid = self.spis(self.a), self.agent.pid
        self.addCleanup(self.agent.configure, {})
        with self.a.hosts[0].pinging(self.b.hosts[0].address) as stream:
            self.agent.configure({"DEFAULT": {"debug": True}})
            self.agent.signal(signal.SIGHUP)
            waiting.wait_until(
                lambda: "debug changed" in self.agent.log(), "the reload"
            )
            # At DEBUG, so that the log would show a key if it could.
            other, _ = self.join(self.a, self.c)
            self.assertIn(" DEBUG ", self.agent.log())
            self.assertTrue(self.host.node.has_process(pid))
            self.agent.configure({})
            self.agent.restart()
            # Its effect shows that the new agent has taken the router over.
            self.update(other, admin_state_up=False)
            self.wait_for("DOWN", other)
        self.assert_lossless(stream)
        self.assertLessEqual(spis, self.spis(self.a))
        self.assertNotIn(f"Connection {self.ours} is DOWN", self.agent.log())
        self.assertNotIn(case.KEY, self.agent.log())

    def test_daemon_is_found_by_another_path_to_its_folder(self):
        folder = self.host.router_folder(self.a.router_id)
        found = self.host.node.python(_FIND_DAEMON, folder)
        self.assertEqual(["True", "False"], found.split())

    def test_outside_cannot_reach_the_subnets_in_clear(self):
        self.assert_outside_is_shut_out()

    @selection.long("It restarts an agent.")
    def test_veth_ports(self):
        self.api.delete(case.CONNECTIONS, self.ours)
        self.reconfigure_agent(self.host, {"DEFAULT": {"ovs_use_veth": True}})
        ours = self.connect(self.a, self.b)
        self.assert_carries_all(self.a, ours, self.b)
        veths = self.host.node.run(
            *("ip", "-oneline", "link", "show", "type", "veth"),
            netns=f"qvpn-{self.a.router_id}",
        )
        self.assertEqual(2, len(veths.stdout.splitlines()))

    def assert_outside_is_shut_out(self):
        outside, target = self.cloud.fabric.switch, self.a.hosts[0]
        route = (self.a.cidrs[0], "via", self.a.address)
        outside.run("ip", "route", "add", *route)
        self.addCleanup(outside.run, "ip", "route", "del", *route)

        def echoes():
            statistics = target.node.run(
                "nstat", "-asz", "IcmpInEchos", netns=target.netns
            )
            return statistics.stdout.split()[2]

        before = echoes()
        outside.run("ping", "-c1", "-W2", self.a.address)
        with self.cloud.capture(f"src {fabric.GATEWAY_V4} and icmp") as sent:
            outside.run("ping", "-c1", "-W0.5", target.address, check=False)
        self.assertEqual(1, sent.count())
        self.assertEqual(before, echoes())

    @selection.long("It restarts an agent.")
    def test_kernel_mode_works_or_names_the_option(self):
        """Which of the two depends on the kernel that runs the lab."""
        node = self.host.node
        state = "src 192.0.2.1 dst 192.0.2.2 proto esp spi 256 enc aes 0x"
        probe = f"unshare --net ip xfrm state add {state}{'0' * 32}"
        has_esp = node.run(*probe.split(), check=False).returncode == 0
        self.api.delete(case.CONNECTIONS, self.ours)
        self.reconfigure_agent(self.host, {"strongswan": {"esp": "kernel"}})
        ours = self.connect(self.a, self.b)
        if has_esp:
            self.assert_carries_all(self.a, ours, self.b)
        else:
            self.wait_for("ERROR", ours)
            self.assertRegex(
                self.agent.log(),
                r"this kernel cannot do ESP .* \[strongswan\] esp = userspace",
            )
            self.assert_cut(self.a.hosts[0], self.b.hosts[0])
        self.assert_outside_is_shut_out()


class RemovalTest(case.TunnelTestCase):
    def test_deleting_the_last_service_leaves_nothing(self):
        site = sites.build(
            self.cloud, "passing", ["10.4.0.0/24"], self.cloud.chassis[0]
        )
        router_id = site.router["id"]

        def in_neutron():
            found = {
                collection: {each["id"] for each in self.api.list(collection)}
                for collection in ("ports", "networks", "subnets")
            }
            return found, self.api.show("routers", router_id)["routes"]

        peer = self.b
        before = in_neutron()
        end = case.add_service(self.api, site)
        ours, _ = self.join(end, peer)
        self.assert_carries_all(end, ours, peer)
        chassis = self.chassis(end)
        node, folder = chassis.node, chassis.router_folder(router_id)
        daemon = self.daemon_pid(end)
        ports = in_neutron()[0]["ports"] - before[0]["ports"]

        def on_the_chassis():
            switch = node.run("ovs-vsctl", "list", "Interface").stdout
            return {
                "namespace": chassis.hosts(router_id),
                "ports": any(port in switch for port in ports),
                "folder": node.exists(folder),
                "daemon": node.has_process(daemon),
            }

        self.assertTrue(all(on_the_chassis().values()))
        self.api.delete(case.CONNECTIONS, ours)
        self.api.delete(case.SERVICES, end.service["id"])
        self.assertEqual(before, in_neutron())
        waiting.wait_until(
            lambda: not any(on_the_chassis().values()), "the clean-up"
        )
