"""The exporter, the alerts and the dashboard, under a real Prometheus."""

import json
import re
import types

import yaml

from tests.functional import selection
from tests.functional.clients import case
from tools.lab import keystone
from tools.lab import manual
from tools.lab import prometheus
from tools.lab import services
from tools.lab import venvs
from tools.lab import waiting

# Tenant text, which must arrive as it is and be read as nothing else.
NAME = 'Büro "1" \\ {{ $value }}'
_ETC = venvs.CHECKOUT / "etc"
_GIVE_ROLE = f"""
import openstack

identity = openstack.connect().identity
role = identity.create_role(name="vpn-monitor")
user = identity.create_user(name="watcher", password="{keystone.PASSWORD}")
project = identity.create_project(name="watcher")
identity.assign_project_role_to_user(project, user, role)
"""
_LOGIN = {
    "auth_url": keystone.URL,
    "password": keystone.PASSWORD,
    **dict.fromkeys(("username", "project_name"), "watcher"),
    **dict.fromkeys(("user_domain_id", "project_domain_id"), "default"),
}
_CLOUDS = {"clouds": {"monitoring": {"auth": _LOGIN}}}


@selection.ci("It installs Keystone and Prometheus.")
class PrometheusTest(case.ClientTestCase):
    def client(self, user, program, *arguments):
        argv = (*keystone.credentials(user), venvs.CLIENT.program(program))
        return self.cloud.controller.run(*argv, *arguments).stdout

    def openstack(self, user, *arguments):
        output = self.client(user, "openstack", "vpn", *arguments, "-fjson")
        return json.loads(output)

    def start_monitoring(self):
        node = self.cloud.controller
        self.client(keystone.ADMIN, "python", "-c", _GIVE_ROLE)
        rules = yaml.safe_load(manual.block("monitor-policy"))
        self.addCleanup(self.cloud.set_policy, {})
        self.cloud.set_policy(rules)
        node.write("/etc/openstack/clouds.yaml", json.dumps(_CLOUDS))
        self.addCleanup(node.run, "rm", "/etc/openstack/clouds.yaml")
        ((program, *arguments),) = manual.commands("start-exporter")
        exporter = services.Service(
            node,
            "exporter",
            [venvs.CLIENT.program(program), *arguments],
            ready=lambda: node.listens_on(9697),
        )
        # promtool tests the real waits.
        alerts = (_ETC / "prometheus/alerts.yml").read_text()
        alerts = re.sub(r"for: \d+m", "for: 2s", alerts)
        server = prometheus.Prometheus(
            node, "neutron-vpn", "127.0.0.1:9697", alerts
        )
        for service in (exporter, server.service):
            self.addCleanup(service.kill)
            service.start()
        return server

    def test_broken_tunnel_fires_an_alert(self):
        server = self.start_monitoring()
        shown = self.openstack(
            *(self.user, "connect", NAME, "--router", "home"),
            *("--peer", self.far.address),
            *("--peer-cidr", ",".join(self.far.cidrs)),
        )
        self.addCleanup(self.openstack, self.user, "disconnect", NAME)
        path = f"vpn/ipsec-site-connections/{shown['id']}"
        files = self.api.call("GET", f"{path}/peer_config")["peer_config"]
        self.far.load(files["swanctl"])
        end = types.SimpleNamespace(hosts=self.site.vms)
        self.assert_far_end_counts(end, self.far)
        ours = f'{{connection_id="{shown["id"]}"}}'

        def summaries():
            return [
                alert["annotations"]["summary"]
                for alert in server.alerts()
                if alert["labels"].get("connection_id") == shown["id"]
            ]

        waiting.wait_until(
            lambda: (
                server.query(f"neutron_vpn_connection_up{ours}") == [1]
                and not summaries()
            ),
            "Prometheus to see the tunnel up",
        )
        self.api.call("PUT", path, {"ipsec_site_connection": {"psk": "wrong"}})
        alert = f"VPN connection {NAME} is down: AUTHENTICATION_FAILED"
        waiting.wait_until(lambda: summaries() == [alert], alert)

        (row,) = self.openstack(
            *(keystone.ADMIN, "ipsec", "site", "connection", "status"),
            *("--project", self.user, "--project-domain", "Default"),
            *("--reason", "authentication_failed"),
        )
        self.assertEqual(NAME, row["Name"])
        self.assert_dashboard_works(server)

    def assert_dashboard_works(self, server):
        """Only the panels for what this cloud lacks are empty."""
        dashboard = json.loads((_ETC / "grafana/neutron-vpn.json").read_text())
        empty = [
            panel["title"]
            for panel in dashboard["panels"]
            for target in panel["targets"]
            if not server.query(target["expr"].replace("$project", ".*"))
        ]
        self.assertEqual(
            ["Tunnels down", "First certificate expires in"], empty
        )

    def assert_manuals_settings_load_the_alerts(self):
        node, folder = self.cloud.controller, "/run/scraping"
        node.write(f"{folder}/prometheus.yml", manual.block("scrape-config"))
        node.run("cp", f"{venvs.SOURCE}/etc/prometheus/alerts.yml", folder)
        result = node.run(
            *(prometheus.program("promtool"), "check", "config"),
            f"{folder}/prometheus.yml",
        )
        self.assertRegex(result.stdout, r"alerts.yml\s+SUCCESS: [1-9]")

    def test_alert_rules_pass_their_tests(self):
        self.assert_manuals_settings_load_the_alerts()
        result = self.cloud.controller.run(
            *(prometheus.program("promtool"), "test", "rules"),
            f"{venvs.SOURCE}/etc/prometheus/alerts-test.yml",
            check=False,
        )
        self.assertEqual(0, result.returncode, result.stdout + result.stderr)
        tested = (_ETC / "prometheus/alerts-test.yml").read_text()
        rules = (_ETC / "prometheus/alerts.yml").read_text()
        for name in re.findall(r"alert: (\w+)", rules):
            self.assertIn(f"alertname: {name}\n        exp_alerts:", tested)
