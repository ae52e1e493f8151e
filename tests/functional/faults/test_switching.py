"""A live cloud goes from upstream to us and back, a part at a time."""

import contextlib

from testtools import content

from tests.functional import selection
from tests.functional.cli import test_plugin
from tests.functional.tunnels import case
from tests.functional.tunnels import swanctl_conf
from tools.lab import errors
from tools.lab import manual
from tools.lab import series
from tools.lab import spec
from tools.lab import upstream
from tools.lab import venvs
from tools.lab import waiting

_UPSTREAM = upstream.venv()
_MANAGE = "neutron-db-manage"
_OPTIONS = {"ipsec": {"ipsec_status_check_interval": 5}}
_ADDED = (
    *("status_reason", "status_detail", "status_changed_at"),
    *("generation", "observed_generation"),
    *("additional_proposals", "previous_key_expires_at"),
    *("tunnels", "bgp", "local_certificate_id", "peer_ca_id", "ppk", "ppk_id"),
    *("additional_key_exchange", "created_at", "updated_at"),
)
_COLLECTIONS = (
    *(case.SERVICES, case.CONNECTIONS, case.GROUPS),
    *("vpn/ikepolicies", "vpn/ipsecpolicies"),
)


class _Switch:
    ours_venv, upstream_head = venvs.OURS, series.NEWEST.upstream_head

    @selection.ci("It boots a cloud on upstream.")
    def test_there_and_back(self):
        self.end = self.new_end("10.1.0.0/24")
        self.far = self.far_end("10.9.0.0/24")
        self.far.load(swanctl_conf.render(self.far, self.end))
        self.ours = self.connect(self.end, self.far)
        (self.host,) = self.cloud.chassis
        self.agent_is_upstreams = True
        self.assert_works()
        test_plugin.assert_all_need_an_extension(self)
        self.switch_servers()
        self.assert_follows_the_api()
        self.switch_agent()
        self.assert_follows_the_api()
        self.switch_servers_back()
        self.assert_follows_the_api()
        self.switch_agent_back()
        self.assert_follows_the_api()

    def install(self, node):
        """Our files come to lie where upstream's were. No other changes."""
        node.run("mount", "--bind", self.ours_venv.path, self.spec.server.path)

    def uninstall(self, node):
        node.run("umount", "--lazy", self.spec.server.path)

    def objects(self):
        return [
            {key: value for key, value in row.items() if key not in _ADDED}
            for name in _COLLECTIONS
            for row in self.api.list(name)
        ]

    def pinging(self):
        return self.end.hosts[0].pinging(self.far.hosts[0].address, 0.02)

    def assert_works(self):
        self.assert_far_end_counts(self.end, self.far, 150)
        # Upstream's agent now and then loses a report for good. It sends
        # another only after a restart.
        for _ in range(3 if self.agent_is_upstreams else 0):
            with contextlib.suppress(errors.TimedOut):
                self.wait_until_active()
                return
            self.host.agent.kill()
            self.host.agent.start()
        self.wait_until_active()

    def wait_until_active(self):
        waiting.wait_until(
            lambda: self.status(self.ours) == "ACTIVE", "the status", 40
        )

    def assert_follows_the_api(self):
        self.assert_works()
        service_id = self.end.service["id"]
        self.api.update(case.SERVICES, service_id, admin_state_up=False)
        self.wait_for("DOWN", self.ours)
        self.assert_stops(self.end.hosts[0], self.far.hosts[0])
        self.enable_service(self.end)
        self.assert_works()

    def switch_servers(self):
        before = self.objects()
        with self.pinging() as stream:
            self.install(self.cloud.controller)
            (upgrade,) = manual.arguments("database-upgrade", _MANAGE)
            self.cloud.database.manage(*upgrade, venv=self.ours_venv)
            self.cloud.restart_servers()
        self.assert_lossless(stream)
        self.assertEqual(before, self.objects())
        path = f"{case.CONNECTIONS}/{self.ours}/diagnostics"
        self.assertIn(
            "too old", self.api.request("GET", path).error["message"]
        )

    def switch_agent(self):
        node = self.host.node
        self.assertNotEqual([], node.pids("starter"))
        with self.pinging() as stream:
            self.host.agent.kill()
            self.install(node)
            self.agent_is_upstreams = False
            self.host.agent.start()
            waiting.wait_until(lambda: not node.pids("starter"), "its end", 60)
            self.assert_carries_all(self.end, self.ours, self.far)
        outage = f"{stream.longest_gap:.2f} s"
        self.addDetail("outage", content.text_content(outage))
        waiting.say(f"The switch cost the tunnel {outage}")
        self.assertEqual(1, len(node.pids("charon")))
        namespace = self.host.namespace(self.end.router_id)
        rules = node.run("iptables-save", netns=namespace).stdout
        self.assertNotIn("--pol ipsec", rules)

    def switch_servers_back(self):
        database = self.cloud.database
        head = {series.NEWEST.upstream_head: self.upstream_head}
        (stamp,) = manual.arguments("back-database", _MANAGE, values=head)
        # Only upstream's newest release has dropped sha1.
        if self.upstream_head == series.NEWEST.upstream_head:
            weak = self.api.create("vpn/ikepolicies", auth_algorithm="sha1")
            refusal = database.manage(*stamp, check=False)
            self.assertNotEqual(0, refusal.returncode)
            self.assertIn(weak["id"], refusal.stderr)
            self.api.delete("vpn/ikepolicies", weak["id"])
        before = self.objects()
        database.manage(*stamp, venv=self.ours_venv)
        self.uninstall(self.cloud.controller)
        database.manage("upgrade", "heads", venv=self.spec.server)
        self.cloud.restart_servers()
        self.assertEqual(before, self.objects())
        # Upstream knows an OVN agent only from its next answer to a ping.
        if self.spec.profile == "ovn":
            self.cloud.controller.run("ovn-nbctl", "--wait=sb", "sync")
        self.host.agent.start()

    def switch_agent_back(self):
        self.host.agent.kill()
        self.host.node.shell(manual.block("back-hosts"))
        if self.spec.profile == "ovn":
            controller = self.cloud.controller
            listing = ("ovn-nbctl", "list", "Logical_Router_Policy")
            self.assertNotEqual("", controller.run(*listing).stdout)
            controller.shell(manual.block("back-ovn"))
            self.assertEqual("", controller.run(*listing).stdout)
        self.assert_stops(self.end.hosts[0], self.far.hosts[0])
        self.uninstall(self.host.node)
        self.agent_is_upstreams = True
        self.host.agent.start()


def _spec(profile, venv=_UPSTREAM):
    return spec.Spec(profile, 1, venv, venv, agent_options=_OPTIONS)


class OvnSwitchTest(_Switch, case.TunnelTestCase):
    spec = _spec("ovn")


@selection.long("CI switches an OVN cloud.", "test_there_and_back")
class L3SwitchTest(_Switch, case.L3TestCase):
    spec = _spec("l3")


@selection.long("CI switches from the newest release.", "test_there_and_back")
class OldestSwitchTest(_Switch, case.L3TestCase):
    """Upstream 28.0.0 brings no tunnel up with the lab's OVN."""

    spec = _spec("l3", series.OLDEST.theirs)
    ours_venv, upstream_head = series.OLDEST.ours, series.OLDEST.upstream_head
