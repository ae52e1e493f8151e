"""The OVN agent under the restrictions of kolla's container."""

from tests.functional import selection
from tests.functional.tunnels import case
from tools.lab import container
from tools.lab import neutron
from tools.lab import waiting

_FILTERS = "/etc/neutron/rootwrap.d/vpnaas.filters"
_PLUGIN = "/usr/lib/ipsec/plugins/libstrongswan-{}.so"
_TARGET = "/usr/lib/*/xtables/libxt_TCPMSS.so"


@selection.long("It needs a cloud of its own.")
class ContainerTest(case.TunnelTestCase):
    kind, spec = container.Cloud, container.Spec()

    def setUp(self):
        super().setUp()
        (self.host,) = self.cloud.chassis

    def check(self, user=neutron.AS_USER):
        return self.host.node.run(
            *(*container.ENTER, *user, "neutron-vpn-host-check"),
            *("--config-file", self.host.agent.config_file, "ovn"),
            check=False,
        )

    def hide(self, pattern):
        """Take a file away. Give the function that puts it back."""
        node = self.host.node
        path = node.shell(f"echo {pattern}").strip()
        node.run("mv", path, "/root/hidden")
        return lambda: node.run("mv", "/root/hidden", path)

    def test_tunnel_works_and_a_missing_algorithm_is_named(self):
        self.assertIn("through stroke", self.host.agent.log())
        end = self.new_end("10.1.0.0/24")
        far, _ = self.connect_far_end(end)
        other = self.connect(end, far, ike={"pfs": "group19"})
        self.wait_for("ERROR", other)
        self.assertRegex(
            self.api.show(case.CONNECTIONS, other)["status_detail"],
            "no ecp256.* libstrongswan-standard-plugins",
        )
        self.assert_far_end_counts(end, far)

    def test_check_names_what_is_missing_and_leaves_nothing(self):
        node = self.host.node
        before = node.namespaces(), node.pids("charon")
        self.assertRegex(self.check().stdout, r"\ATunnels run on strongSwan")
        self.assertIn("run this command as neutron", self.check(()).stderr)
        for missing, remedy in (
            (_FILTERS, "vpnaas.filters"),
            (_PLUGIN.format("gmp"), "libstrongswan-standard-plugins"),
            (_PLUGIN.format("kernel-libipsec"), "libcharon-extra-plugins"),
            (_TARGET, "xt_TCPMSS"),
        ):
            put_back = self.hide(missing)
            result = self.check()
            put_back()
            self.assertEqual(1, result.returncode, missing)
            self.assertRegex(result.stderr, rf"No tunnel can run: .*{remedy}")
        self.assertEqual(before, (node.namespaces(), node.pids("charon")))

    def test_agent_is_dead_until_its_host_is_mended(self):
        def is_alive():
            (agent,) = self.api.list("agents", agent_type="VPN Agent")
            return agent["alive"]

        agent, put_back = self.host.agent, self.hide(_FILTERS)
        agent.stop()
        agent.start(wait=False)
        try:
            waiting.wait_until(lambda: not is_alive(), "its death", 200, 2)
        finally:
            put_back()
        self.assertRegex(agent.log(), "No tunnel can run: .*vpnaas.filters")
        waiting.wait_until(is_alive, "its return", 60)
