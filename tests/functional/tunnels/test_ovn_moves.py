"""A tunnel goes with its router to another VPN agent, or stays up."""

import signal
import time

from tests.functional import selection
from tests.functional.tunnels import case
from tests.functional.tunnels import routed
from tests.functional.tunnels import swanctl_conf
from tools.lab import swanctl
from tools.lab import waiting

_DOWN_TIME = 4
_CALL_TIME = 3
# Without the second rule, an open connection could still deliver a message.
_BLOCK_BROKER = """
iptables "$1" OUTPUT -p tcp --dport 5672 -j REJECT
iptables "$1" INPUT -p tcp --sport 5672 -j DROP
"""


class MoveTestCase(case.TunnelTestCase):
    """The far end only answers, and keeps its old SA until it is told."""

    def setUp(self):
        super().setUp()
        self.far = self.far_end("10.9.0.0/24")
        self.far.load(swanctl_conf.render(self.far, self.c))
        self.ours = self.connect(self.c, self.far)
        self.assert_runs_on(self.chassis(self.c))

    def routers_of(self, chassis):
        return f"agents/{self.cloud.agent_id(chassis)}/vpn-routers"

    def move_to(self, chassis):
        self.move(self.c, chassis)

    def host(self):
        (agent,) = self.api.list(f"routers/{self.c.router_id}/vpn-agents")
        return self.cloud.chassis_named(agent["host"])

    def assert_runs_on(self, chassis):
        router_id = self.c.router_id
        waiting.wait_until(
            lambda: (
                [c for c in self.cloud.live_chassis() if c.hosts(router_id)]
                == [chassis]
            ),
            f"the VPN to be on {chassis.name} alone",
        )
        self.assert_carries_all(self.c, self.ours, self.far)
        self.wait_for("ACTIVE", self.ours)
        (port,) = self.api.list("ports", name=f"vpn-gw-{router_id}")
        self.assertEqual(
            (chassis.name, "ovs"),
            (port["binding:host_id"], port["binding:vif_type"]),
        )


class OperatorTest(MoveTestCase):
    def test_move_drain_and_rebind(self):
        first = self.host()
        second = self.other_than(first)
        with (
            self.cloud.capture(f"host {self.far.hosts[0].address}") as outside,
            self.c.hosts[0].pinging(self.far.hosts[0].address),
        ):
            self.move_to(second)
            self.assert_runs_on(second)
            drains = f"agents/{self.cloud.agent_id(second)}/vpn-drains"
            self.assertEqual(
                {}, self.api.call("POST", drains)["drain"]["failed"]
            )
            self.assert_runs_on(first)
            for chassis in (first, second):
                self.assertNotIn(f"{self.ours} is DOWN", chassis.agent.log())
            self.api.delete(self.routers_of(first), self.c.router_id)
            self.assertEqual("DOWN", self.status(self.ours))
            self.api.call(
                "POST",
                self.routers_of(second),
                {"router_id": self.c.router_id},
            )
            self.assert_runs_on(second)
        self.assertEqual([], outside.packets())

    @selection.long("It restarts OVN and Open vSwitch.")
    def test_agent_outlives_restarts_of_ovn_and_open_vswitch(self):
        chassis = self.host()
        pid = chassis.agent.pid
        self.cloud.services["ovn-sb"].restart()
        chassis.services["ovsdb"].restart()
        # Ended this way, it deletes its chassis.
        chassis.node.run("ovn-appctl", "-t", "ovn-controller", "exit")
        controller = chassis.services["ovn-controller"]
        waiting.wait_until(lambda: not controller.running, "its end")
        controller.start()
        chassis.agent.start()
        self.assertEqual(pid, chassis.agent.pid)
        self.assert_runs_on(chassis)
        self.update(self.ours, admin_state_up=False)
        self.wait_for("DOWN", self.ours)
        self.move_to(self.other_than(chassis))
        self.update(self.ours, admin_state_up=True)
        self.move_to(chassis)
        self.assert_runs_on(chassis)


class ThirdChassisTestCase(MoveTestCase):
    """A test may crash `doomed`, and reconfigure the maintenance worker."""

    def watch_agents(self, failover, down_time=_DOWN_TIME):
        worker = self.cloud.servers["maintenance"]
        worker.kill()
        worker.configure(
            {
                "DEFAULT": {
                    "agent_down_time": down_time,
                    "rpc_response_timeout": _CALL_TIME,
                    "allow_automatic_vpnagent_failover": failover,
                }
            }
        )
        worker.start()

    def setUp(self):
        super().setUp()
        worker = self.cloud.servers["maintenance"]
        self.addCleanup(worker.start)
        self.addCleanup(worker.configure, {})
        self.addCleanup(worker.kill)
        self.doomed = self.cloud.add_chassis()
        self.addCleanup(self.remove_chassis, self.cloud.agent_id(self.doomed))

    def remove_chassis(self, agent_id):
        self.doomed.node.crash()
        self.cloud.chassis.remove(self.doomed)
        self.api.call("POST", f"agents/{agent_id}/vpn-drains")
        self.api.delete("agents", agent_id)


@selection.ci("Each test adds a chassis, and waits for it to look dead.")
class FailoverTest(routed.Routed, ThirdChassisTestCase):
    def test_crash_reads_down_and_then_fails_over(self):
        """A second router shows the same for a connection with BGP."""
        self.watch_agents(failover=False)
        self.move_to(self.doomed)
        self.move(self.b, self.doomed)
        self.assert_runs_on(self.doomed)
        far, with_bgp = self.bgp_tunnel(self.b)
        self.assertEqual(1, len(self.doomed.node.pids("bird")))
        self.doomed.node.crash()
        self.wait_for("DOWN", self.ours, with_bgp)
        self.wait_for_tunnels(with_bgp, "DOWN")
        self.assertEqual(self.doomed, self.host())
        self.watch_agents(failover=True)
        waiting.wait_until(lambda: self.host() != self.doomed, "a move", 60)
        self.assert_runs_on(self.host())
        self.assert_routes_traffic(with_bgp, self.b.hosts[0], far)
        self.wait_for_tunnels(with_bgp, "ACTIVE")

    def start_on_an_agent_that_fetches_often(self):
        self.watch_agents(failover=True)
        options = {
            "DEFAULT": {"rpc_response_timeout": _CALL_TIME},
            "ipsec": {"resync_interval": 1},
        }
        self.restart_agent(self.doomed, options)
        self.move_to(self.doomed)
        self.assert_runs_on(self.doomed)
        # Neutron starts the worker's tasks 20 s after the worker.
        first = self.last_ping()
        waiting.wait_until(
            lambda: self.last_ping() > first + 1, "the worker's pings", 60
        )

    def last_ping(self):
        argv = ("ovn-nbctl", "get", "NB_Global", ".", "nb_cfg")
        return int(self.cloud.controller.run(*argv).stdout)

    def test_outages_of_broker_and_database_neither_mark_nor_move(self):
        self.start_on_an_agent_that_fetches_often()
        log = self.cloud.servers["maintenance"].log
        before = len(self.doomed.agent.log())
        for name in ("rabbitmq", "mariadb"):
            silences = self.doomed.agent.log().count("No longer answering")
            service = self.cloud.services[name]
            service.signal(signal.SIGSTOP, group=True)
            try:
                waiting.wait_until(
                    lambda n=silences: (
                        self.doomed.agent.log().count("No longer answering")
                        > n
                    ),
                    "the agent to fall silent",
                )
                # Long enough for it to look dead.
                time.sleep(_DOWN_TIME + 1)
            finally:
                service.signal(signal.SIGCONT, group=True)
            waiting.wait_until(
                lambda n=silences: (
                    self.doomed.agent.log().count("Answering pings again") > n
                ),
                "the agent to be back",
            )
            self.assertEqual("ACTIVE", self.status(self.ours))
        # By now the server checks its agents again.
        time.sleep(_DOWN_TIME + _CALL_TIME + 2)
        self.assertIn("Not checking VPN agents", log())
        self.assertEqual(self.doomed, self.host())
        self.assertNotIn(f"{self.ours} is ", self.doomed.agent.log()[before:])

    @selection.long("It waits for a live agent to count as dead.")
    def test_agent_that_loses_the_broker_loses_its_routers(self):
        self.start_on_an_agent_that_fetches_often()
        self.doomed.node.shell(_BLOCK_BROKER, "--append")
        waiting.wait_until(lambda: self.host() != self.doomed, "a move", 60)
        heir = self.host()
        waiting.wait_until(
            lambda: swanctl.child_sas(heir.ike_sas(self.c.router_id)), "its SA"
        )
        self.assert_carries_all(self.c, self.ours, self.far)
        # Its daemon is still there, and must not get in the way.
        self.assertTrue(self.doomed.hosts(self.c.router_id))
        with self.c.hosts[0].pinging(self.far.hosts[0].address) as stream:
            self.doomed.node.shell(_BLOCK_BROKER, "--delete")
            self.assert_runs_on(heir)
        self.assert_lossless(stream)
