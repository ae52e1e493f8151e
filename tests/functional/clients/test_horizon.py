"""Horizon's forms, filled in as a browser would."""

from tests.functional import selection
from tests.functional.clients import case
from tools.lab import horizon


@selection.long("Horizon takes minutes to install and to start.")
class HorizonTest(case.ClientTestCase):
    def visit(self, page, **changes):
        return horizon.visit(self.cloud, self.user, page, **changes)

    def add(self, form, collection, name, **fields):
        reply = self.visit(form, name=name, **fields)
        found = self.api.list(f"vpn/{collection}", name=name)
        self.assertEqual(1, len(found), reply)
        return found[0]["id"]

    def test_forms_make_and_edit_a_tunnel(self):
        horizon.add_to(self.cloud)
        site, far = self.site, self.far
        algorithms = {
            "encryption_algorithm": "aes-256",
            "auth_algorithm": "sha256",
            "pfs": "group14",
        }
        ike = self.add(
            "addikepolicy",
            "ikepolicies",
            "ike",
            ike_version="v2",
            **algorithms,
        )
        esp = self.add("addipsecpolicy", "ipsecpolicies", "esp", **algorithms)
        service = self.add(
            "addvpnservice", "vpnservices", "vpn", router_id=site.router["id"]
        )
        group = "addendpointgroup", "endpoint-groups"
        subnets = [site.subnets[0]["id"]]
        self.set_far_end()
        ours = self.add(
            *("addipsecsiteconnection", "ipsec-site-connections", "office"),
            vpnservice_id=service,
            ikepolicy_id=ike,
            ipsecpolicy_id=esp,
            local_ep_group_id=self.add(
                *group, "here", type="subnet", subnets=subnets
            ),
            peer_ep_group_id=self.add(
                *group, "there", type="cidr", cidrs=far.cidrs[0]
            ),
            peer_address=far.address,
            peer_id=far.address,
            psk=case.KEY,
        )
        self.settled()
        self.assert_reaches(0, 0)
        with self.losing_at_most(1):
            self.visit(f"update_ipsecsiteconnection/{ours}/", dpd_interval=10)
        self.assertEqual(10, self.settled()["dpd"]["interval"])
        with self.losing_at_most(1):
            self.visit(f"update_ikepolicy/{ike}/", lifetime_value=7200)
        policy = self.api.show("vpn/ikepolicies", ike)
        self.assertEqual(7200, policy["lifetime"]["value"])
        self.assertIn(
            "Active", self.visit("?tab=vpntabs__ipsecsiteconnections")
        )
        table = self.visit("?tab=vpntabs__ikepolicies")
        # The manual names this trap.
        self.assertIn(ike, table)
        self.assertNotIn(f"update_ikepolicy/{ike}", table)
