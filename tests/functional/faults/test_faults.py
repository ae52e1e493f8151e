"""One fault at a time, on both profiles."""

import functools
import os
import time

from tests.functional import selection
from tests.functional.faults import case as fault_case
from tests.functional.tunnels import case
from tests.functional.tunnels import swanctl_conf
from tools.lab import fabric
from tools.lab import sites
from tools.lab import waiting

_CHARON = "/usr/lib/ipsec/charon"
# An outage outlasts several RPC timeouts. tox -e soak makes it last minutes.
_OUTAGE = int(os.environ.get("OUTAGE_SECONDS", 3 * fault_case.CALL_TIMEOUT))


class _WithTunnel:
    """Each test starts with a working tunnel between sites a and b."""

    def setUp(self):
        super().setUp()
        self.ours, self.theirs = self.join(self.a, self.b)
        self.assert_works()
        self.host = self.chassis(self.a)
        self.folder = self.host.router_folder(self.a.router_id)

    def assert_works(self):
        self.assert_carries_all(self.a, self.ours, self.b)
        self.wait_for("ACTIVE", self.ours, self.theirs)

    def pinging(self):
        return self.a.hosts[0].pinging(self.b.hosts[0].address)

    def signal_daemon(self, name):
        pid = self.daemon_pid(self.a)
        self.host.node.run("kill", f"-{name}", str(pid))
        return pid

    def wait_for_log(self, words, since=0):
        waiting.wait_until(
            lambda: words in self.host.agent.log()[since:], repr(words), 60
        )


class _Daemon(_WithTunnel):
    def test_hung_daemon_is_replaced_and_delays_no_other_router(self):
        far = self.far_end("10.9.0.0/24")
        far.load(swanctl_conf.render(far, self.c))
        silent = {"peer_address": fabric.SILENT_PEER}
        self.connect(self.c, self.b, peer_id=fabric.SILENT_PEER, **silent)
        hung = self.signal_daemon("STOP")
        self.update(self.ours, mtu=1400)
        other = self.connect(self.c, far)
        self.assert_carries_all(self.c, other, far)
        self.assertTrue(self.host.node.has_process(hung))
        waiting.wait_until(
            lambda: not self.host.node.has_process(hung), "its end"
        )
        self.assert_works()

    def test_crash_loop_backs_off_and_reads_error(self):
        node, since = self.host.node, len(self.host.agent.log())
        node.run("mv", _CHARON, f"{_CHARON}.real")
        mend = functools.partial(
            node.run, "mv", f"{_CHARON}.real", _CHARON, check=False
        )
        self.addCleanup(mend)
        node.write(_CHARON, "#!/bin/sh\necho out of luck >&2\n")
        node.run("chmod", "+x", _CHARON)
        self.signal_daemon("KILL")
        self.wait_for("ERROR", self.ours)
        self.wait_for_log("trying again in 4.0 s", since)
        shown = self.api.show(case.CONNECTIONS, self.ours)
        self.assertEqual("DAEMON_FAILED", shown["status_reason"])
        self.assertIn("out of luck", self.host.agent.log()[since:])
        self.assert_cut(self.a.hosts[0], self.b.hosts[0])
        mend()
        self.assert_works()

    def test_full_or_damaged_folder_stops_no_tunnel(self):
        node, pid = self.host.node, self.daemon_pid(self.a)
        with self.pinging() as stream:
            node.shell('cd "$1"; rm salt; echo x > started-with', self.folder)
            self.update(self.ours, mtu=1400)
            waiting.wait_until(
                lambda: node.exists(f"{self.folder}/salt"), "the repair"
            )
        self.assert_lossless(stream)
        self.assertEqual(pid, self.daemon_pid(self.a))

        # No new daemon could start now, so the old one must be left alone.
        log, since = f"{self.folder}/log", len(self.host.agent.log())
        node.shell(_FILL, log)
        self.addCleanup(node.run, "umount", "--lazy", log, check=False)
        with self.pinging() as stream:
            node.run("rm", f"{self.folder}/var/run/charon.vici")
            self.wait_for_log("No space left on device", since)
            self.assertTrue(node.has_process(pid))
        self.assertEqual(0, stream.lost)
        node.run("umount", log)
        waiting.wait_until(lambda: not node.has_process(pid), "the repair")
        self.assert_works()


_FILL = """
mount -t tmpfs -o "size=4k,uid=$(id -u neutron)" full "$1"
head -c 4096 /dev/zero > "$1/filler"
"""


class _Agent(_WithTunnel):
    def test_killed_agent_adopts_daemons_or_starts_them_cold(self):
        agent = self.host.agent
        self.addCleanup(agent.start)
        since, spis = len(agent.log()), self.spis(self.a)
        with self.pinging() as stream:
            agent.kill()
            agent.start()
            other, _ = self.join(self.a, self.c)
        self.assert_lossless(stream)
        self.assertLessEqual(spis, self.spis(self.a))
        self.assertIn(f"{other} is ACTIVE", agent.log()[since:])
        self.assertNotIn(f"{self.ours} is ", agent.log()[since:])
        agent.kill()
        self.signal_daemon("KILL")
        agent.start()
        self.assert_works()

    def test_change_without_a_message_is_applied(self):
        self.cloud.database.sql(
            "UPDATE ipsec_site_connections SET admin_state_up = 0"
            f" WHERE id = '{self.ours}'"
        )
        self.wait_for("DOWN", self.ours, self.theirs)
        self.assert_stops(self.a.hosts[0], self.b.hosts[0])

    def test_what_was_deleted_meanwhile_is_torn_down_at_start(self):
        end = self.new_end("10.14.0.0/24")
        passing, _ = self.join(end, self.c)
        hosts = {self.host, self.chassis(end)}
        daemons = [
            (self.chassis(each), self.daemon_pid(each), each.router_id)
            for each in (self.a, end)
        ]
        for host in hosts:
            self.addCleanup(host.agent.start)
            host.agent.kill()
        self.api.delete(case.CONNECTIONS, self.ours)
        self.delete_end(end, passing)
        self.purge_messages(hosts)
        waiting.together(*(host.agent.start for host in hosts))
        for host, pid, router_id in daemons:
            folder = host.router_folder(router_id)
            waiting.wait_until(
                lambda h=host, p=pid, f=folder: (
                    not h.node.has_process(p) and not h.node.exists(f)
                ),
                "the teardown",
            )
        self.wait_for("DOWN", self.theirs)

    def purge_messages(self, hosts):
        for host in hosts:
            self.cloud.broker.drain(f"ipsec_agent.{host.name}")


class _ControlPlane(_WithTunnel):
    def check_outage(self, *names):
        far = self.far_end("10.9.0.0/24")
        far.load(swanctl_conf.render(far, self.c))
        closing = self.connect(self.c, far)
        self.wait_for("ACTIVE", closing)
        away = [self.cloud.services[name] for name in names]
        with self.pinging() as stream:
            for service in away:
                self.addCleanup(service.start)
                service.kill()
            far.load("")
            far.control("--terminate", "--ike", "cloud")
            time.sleep(_OUTAGE)
            waiting.together(*(service.start for service in away))
            self.wait_for("DOWN", closing)
            far.load(swanctl_conf.render(far, self.c))
            self.update(closing, psk="changed")
            self.update(closing, psk=case.KEY)
            self.wait_for("ACTIVE", closing, self.ours, self.theirs)
        self.assert_lossless(stream)

    def test_broker_is_away(self):
        self.check_outage("rabbitmq")

    def test_database_is_away(self):
        self.check_outage("mariadb")

    def test_servers_are_away(self):
        self.check_outage(*self.cloud.servers)

    def test_agent_starts_before_any_server(self):
        rpc, agent = self.cloud.servers["rpc"], self.host.agent
        self.addCleanup(agent.start)
        self.addCleanup(rpc.start)
        rpc.kill()
        agent.kill()
        since = len(agent.log())
        with self.pinging() as stream:
            agent.start(wait=False)
            self.wait_for_log("Check that neutron-rpc-server runs", since)
            rpc.start()
            self.join(self.a, self.c)
        self.assert_lossless(stream)


class _Clients:
    def test_many_at_once_end_as_the_last_one_left_it(self):
        a, b, c = self.a, self.b, self.c
        ports = {port["id"] for port in self.api.list("ports")}

        def client(number):
            end = case.add_service(self.api, (a, c)[number % 2].site)
            peer = f"172.24.4.{number + 3}"
            row = self.connect(
                end,
                b,
                peer_address=peer,
                peer_id=peer,
                peer_ep_group_id=self.group("cidr", [f"10.50.{number}.0/24"]),
            )
            self.update(row, psk="another")
            self.api.delete(case.CONNECTIONS, row)
            self.api.delete(case.SERVICES, end.service["id"])

        clients = [functools.partial(client, number) for number in range(6)]
        *_, (ours, _) = waiting.together(*clients, lambda: self.join(a, b))
        self.assert_carries_all(a, ours, b)
        self.assertEqual(2, len(self.api.list(case.CONNECTIONS)))
        self.assertEqual(
            ports, {port["id"] for port in self.api.list("ports")}
        )
        routes = self.api.show("routers", c.router_id)["routes"]
        self.assertEqual([], routes)
        folder = self.chassis(a).router_folder(c.router_id)
        waiting.wait_until(
            lambda: not any(h.node.exists(folder) for h in self.cloud.chassis),
            "the idle router's daemon to go",
        )


@selection.long("CI runs these faults on L3 agents.")
class OvnDaemonTest(_Daemon, fault_case.OvnTestCase):
    pass


@selection.ci("It needs a cloud with short timeouts.")
class OvnAgentTest(_Agent, fault_case.OvnTestCase):
    pass


@selection.long("CI runs these faults on L3 agents.")
class OvnControlPlaneTest(_ControlPlane, fault_case.OvnTestCase):
    pass


@selection.ci("It needs a cloud with short timeouts.")
class OvnServerTest(_Clients, fault_case.OvnTestCase):
    def kill_api_during(self, request, step_was_taken):
        api = self.cloud.servers["api"]

        def send():
            self.assertRaises(OSError, self.api.request, *request)

        def kill():
            waiting.wait_until(step_was_taken, "the first step", interval=0)
            api.kill()

        waiting.together(send, kill)
        api.start()
        # Expire the killed server's claim, which would last five minutes.
        self.cloud.database.sql(
            "UPDATE vpn_ext_gws SET claimed_at = '2020-01-01'"
            " WHERE claimed_at IS NOT NULL"
        )

    def sweep_every_second(self):
        worker = self.cloud.servers["maintenance"]
        self.addCleanup(worker.start)
        self.addCleanup(worker.configure, {})
        self.addCleanup(worker.kill)
        worker.kill()
        worker.configure({"vpnaas": {"housekeeping_interval": 1}})
        worker.start()

    def test_retry_and_sweep_mend_what_a_killed_server_left(self):
        router_id = sites.build(self.cloud, "passing", []).router["id"]

        def parts():
            return self.cloud.database.sql(
                f"SELECT name FROM ports WHERE name LIKE 'vpn-%{router_id}'"
                " UNION SELECT name FROM networks"
                f" WHERE name LIKE 'vpn-%{router_id}'"
            )

        body = {"vpnservice": {"router_id": router_id}}
        self.kill_api_during(("POST", case.SERVICES, body), parts)
        service = self.api.create(case.SERVICES, router_id=router_id)
        self.assertEqual(3, len(parts()))
        path = f"{case.SERVICES}/{service['id']}"
        self.kill_api_during(("DELETE", path), lambda: len(parts()) < 3)
        self.sweep_every_second()
        waiting.wait_until(lambda: not parts(), "the sweep", 90)
        self.api.delete("routers", router_id)


@selection.ci("It needs a cloud with short timeouts.")
class L3DaemonTest(_Daemon, fault_case.L3TestCase):
    pass


@selection.long("CI runs these faults on the OVN agent.")
class L3AgentTest(_Agent, fault_case.L3TestCase):
    pass


@selection.ci("It needs a cloud with short timeouts.")
class L3ControlPlaneTest(_ControlPlane, fault_case.L3TestCase):
    pass


@selection.ci("It needs a cloud with short timeouts.")
class L3ServerTest(_Clients, fault_case.L3TestCase):
    pass
