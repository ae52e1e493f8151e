"""What ``neutron-status upgrade check`` says about VPNs on OVN."""

from unittest import mock

from neutron_vpnaas import _neutron_release
from tests.api import case
from tests.api.harness.upgrade_checks import problems


class UpgradeCheckTest(case.OvnTestCase):
    def test_tunnel_for_all_traffic_changes_paths(self):
        route = {"destination": "10.3.0.0/24", "nexthop": "10.1.0.9"}
        self.user.update("routers", self.home.router_id, routes=[route])
        self.connect(peer_cidrs=["10.4.0.0/24"])
        self.assertEqual({}, problems())
        self.connect(peer_ep_group_id=self.group("cidr", "0.0.0.0/0"))
        details = problems()["VPN traffic paths"]
        for phrase in (
            "its traffic to 0.0.0.0/0, 172.24.4.0/24 now takes the tunnel",
            "the router's 10.1.1.0/24 now reach 0.0.0.0/0 outside its tunnel",
            "the tunnel now wins over the routes to 10.3.0.0/24",
        ):
            self.assertIn(phrase, details)

    def test_gateway_without_a_port_is_named(self):
        self.sql("UPDATE vpn_ext_gws SET transit_port_id = NULL")
        self.assertIn(
            f"router {self.home.router_id} lacks its VPN gateway port",
            problems()["VPN resources"],
        )

    def test_flooding_of_the_external_network_is_named(self):
        self.configure("ovn", localnet_learn_fdb=False)
        self.assertIn("localnet_learn_fdb", problems()["VPN external network"])
        self.restart(self.settings)
        self.assertIn("localnet_learn_fdb is off", self.log)

    def test_queue_manager_needs_a_process_name(self):
        self.assertEqual({}, problems())
        self.configure("oslo_messaging_rabbit", use_queue_manager=True)
        self.assertIn("processname", problems()["VPN reply queues"])
        self.configure("oslo_messaging_rabbit", processname="neutron-api")
        self.assertEqual({}, problems())

    def test_unsupported_neutron_is_refused_by_name(self):
        self.addCleanup(self.restart, self.settings)
        for version in ("27.0.4", "30.0.0.0b1"):
            with mock.patch.object(_neutron_release, "metadata") as metadata:
                metadata.version.return_value = version
                words = f"Neutron {version} is not supported"
                self.assertIn(words, problems()["VPN Neutron release"])
                with self.assertRaisesRegex(RuntimeError, words):
                    self.restart(self.settings)
