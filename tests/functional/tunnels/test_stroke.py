"""strongSwan through ipsec.conf, the wrapper and the shipped filters."""

from tests.functional import selection
from tests.functional.tunnels import case
from tools.lab import waiting

_WRAPPER = "neutron-vpn-netns-wrapper"
_STROKE = {"strongswan": {"interface": "stroke"}}


@selection.long("It restarts an agent.")
class StrokeTest(case.TunnelTestCase):
    def test_takes_over_from_vici_and_follows_changes(self):
        a, b, c = self.a, self.b, self.c
        bystander, _ = self.join(a, c)
        chassis = self.chassis(a)
        before = self.daemon_pid(a)
        self.reconfigure_agent(chassis, _STROKE)
        folder = chassis.router_folder(a.router_id)
        waiting.wait_until(
            lambda: chassis.node.exists(
                f"{folder}/var/run/starter.charon.pid"
            ),
            "starter",
        )
        self.assertFalse(chassis.node.has_process(before))
        self.assert_carries_all(a, bystander, c)
        ours = self.connect(a, b, subnets=2, ike={"ike_version": "v1"})
        theirs = self.connect(b, a, subnets=2, ike={"ike_version": "v1"})
        self.assert_carries_all(a, ours, b, subnets=2)
        with a.hosts[0].pinging(c.hosts[0].address) as stream:
            self.update(ours, psk="another")
            self.wait_for("DOWN", ours, theirs)
            self.assert_cut(a.hosts[0], b.hosts[0])
            self.update(theirs, psk="another")
            self.wait_for("ACTIVE", ours, theirs)
            self.api.delete(case.CONNECTIONS, theirs)
            self.wait_for("DOWN", ours)
        self.assert_lossless(stream)
        self.api.delete(case.CONNECTIONS, ours)
        self.api.delete(case.CONNECTIONS, bystander)
        waiting.wait_until(lambda: not chassis.node.exists(folder), "removal")


class WrapperTest(case.TunnelTestCase):
    def setUp(self):
        super().setUp()
        self.node = self.cloud.chassis[0].node
        self.node.shell("mkdir -p /tmp/empty; ip netns add wrapped")
        self.addCleanup(self.node.run, "ip", "netns", "delete", "wrapped")

    def wrap(self, mounts, command, netns="wrapped"):
        arguments = (f"--mount_paths={mounts}", "", f"--cmd={command}")
        return self.node.run(_WRAPPER, *arguments, netns=netns, check=False)

    def test_reports_each_mount_and_returns_the_commands_exit_code(self):
        result = self.wrap(
            "/etc:/tmp/empty,/var/run:/tmp/empty", "ipsec,status"
        )
        self.assertEqual(3, result.returncode)
        self.assertEqual(2, result.stdout.count("Command: ['mount', "))
        self.assertIn(
            "Command: ['ipsec', 'status'] Exit code: 3 Stdout: ", result.stdout
        )

    def test_refusals_run_nothing(self):
        self.node.write("/tmp/file", "")
        for code, words, *arguments in (
            (1, "No rootwrap filter", "/etc:/tmp/empty", "id"),
            (22, "two folders", "/etc:/tmp/missing", "ipsec,status"),
            (22, "two folders", "/etc:/tmp/file", "ipsec,status"),
            (22, "ip netns exec", "/etc:/tmp/empty", "ipsec,status", None),
        ):
            result = self.wrap(*arguments)
            self.assertEqual((code, ""), (result.returncode, result.stdout))
            self.assertIn(words, result.stderr)

    def test_stops_when_a_mount_fails(self):
        result = self.node.run(
            *("setpriv", "--bounding-set=-sys_admin", _WRAPPER),
            *("--mount_paths=/etc:/tmp/empty", "--cmd=ipsec,status"),
            netns="wrapped",
            check=False,
        )
        self.assertEqual(22, result.returncode)
        self.assertIn("cannot mount /tmp/empty over /etc", result.stderr)
        self.assertNotIn("ipsec", result.stdout)
