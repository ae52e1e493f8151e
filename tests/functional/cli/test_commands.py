"""Every `openstack vpn` command, judged by what the API then holds."""

import functools
import re

from tests.functional import cloud
from tests.functional import selection
from tests.functional.tunnels import case
from tools.lab import cli
from tools.lab import fabric
from tools.lab import sites
from tools.lab import venvs

COLLECTIONS = {
    "endpoint group": "vpn/endpoint-groups",
    "ike policy": "vpn/ikepolicies",
    "ipsec policy": "vpn/ipsecpolicies",
    "ipsec site connection": "vpn/ipsec-site-connections",
    "service": "vpn/vpnservices",
}


@functools.cache
def _site(on):
    return sites.build(on, "cli", ["10.200.0.0/24"])


@functools.cache
def session(on):
    return cli.Session(on.controller)


@selection.ci("The openstack command is slow to start.")
class CommandsTest(cloud.CloudTestCase):
    # Any OVN cloud will do, so borrow one that is booted anyway.
    spec = case.TunnelTestCase.spec

    def setUp(self):
        super().setUp()
        self.cli = session(self.cloud)
        self.site = _site(self.cloud)

    def add(self, noun, **fields):
        resource = self.api.create(COLLECTIONS[noun], **fields)
        self.remove_later(noun, resource["id"])
        return resource["id"]

    def remove_later(self, noun, id):
        path = f"{COLLECTIONS[noun]}/{id}"
        self.addCleanup(self.api.request, "DELETE", path)

    def create(self, noun, flags):
        """Returns the id, having checked that the name finds it too."""
        id = self.cli.json(f"vpn {noun} create cli-new {flags}")["ID"]
        self.remove_later(noun, id)
        shown = self.cli.json(f"vpn {noun} show cli-new")
        self.assertEqual((id, "cli-new"), (shown["ID"], shown["Name"]))
        return id

    def assert_holds(self, noun, id, **expected):
        stored = self.api.show(COLLECTIONS[noun], id)
        self.assertEqual(expected, {name: stored[name] for name in expected})

    def set_list_and_delete(self, noun, id, flags, **expected):
        self.cli.run(
            f"vpn {noun} set cli-new --name cli-set --description 'für Köln' "
            + flags
        )
        self.assert_holds(
            noun, id, name="cli-set", description="für Köln", **expected
        )

        rows = self.cli.json(f"vpn {noun} list --long")
        (row,) = (row for row in rows if row["ID"] == id)
        self.assertEqual(
            ("cli-set", "für Köln"), (row["Name"], row["Description"])
        )

        self.cli.run(f"vpn {noun} delete cli-set")
        response = self.api.request("GET", f"{COLLECTIONS[noun]}/{id}")
        self.assertEqual(404, response.status)

    def test_stock_client_has_no_command_beyond_those_tested_here(self):
        plugin = (venvs.CHECKOUT / "client/pyproject.toml").read_text()
        added = re.findall(r"(?m)^vpn \w[\w ]*\w", plugin.replace("_", " "))
        offered = {
            command
            for group in self.cli.json("command list")
            for command in group["Commands"]
            if command.startswith("vpn ") and command not in added
        }
        tested = {
            f"vpn {noun} {verb}"
            for noun in COLLECTIONS
            for verb in ("create", "show", "set", "list", "delete")
        }
        self.assertEqual(tested, offered)

    def test_ike_policy(self):
        id = self.create(
            "ike policy",
            "--auth-algorithm sha384 --encryption-algorithm aes-192 "
            "--ike-version v1 --pfs group14 "
            "--phase1-negotiation-mode aggressive",
        )
        self.assert_holds(
            "ike policy",
            id,
            auth_algorithm="sha384",
            encryption_algorithm="aes-192",
            ike_version="v1",
            pfs="group14",
            phase1_negotiation_mode="aggressive",
        )
        self.set_list_and_delete(
            "ike policy",
            id,
            "--ike-version v2 --phase1-negotiation-mode main",
            ike_version="v2",
            phase1_negotiation_mode="main",
        )

    def test_ipsec_policy(self):
        id = self.create(
            "ipsec policy",
            "--auth-algorithm sha512 --encryption-algorithm aes-256 "
            "--encapsulation-mode transport --transform-protocol ah",
        )
        self.assert_holds(
            "ipsec policy",
            id,
            auth_algorithm="sha512",
            encryption_algorithm="aes-256",
            encapsulation_mode="transport",
            transform_protocol="ah",
        )
        self.set_list_and_delete(
            "ipsec policy", id, "--pfs group19", pfs="group19"
        )

    def test_policies_need_only_a_name(self):
        for noun in ("ike policy", "ipsec policy"):
            id = self.cli.json(f"vpn {noun} create cli-bare")["ID"]
            self.remove_later(noun, id)
            self.assert_holds(noun, id, auth_algorithm="sha256")

    def test_endpoint_group(self):
        id = self.create(
            "endpoint group",
            "--type cidr --value 10.201.0.0/24 --value 10.202.0.0/24",
        )
        self.set_list_and_delete(
            "endpoint group",
            id,
            "",
            type="cidr",
            endpoints=["10.201.0.0/24", "10.202.0.0/24"],
        )

    def test_service(self):
        id = self.create("service", "--router cli --subnet cli-1 --disable")
        self.assert_holds(
            "service",
            id,
            router_id=self.site.router["id"],
            subnet_id=self.site.subnets[0]["id"],
            admin_state_up=False,
        )
        self.set_list_and_delete(
            "service", id, "--enable", admin_state_up=True
        )

    def connection_flags(self, **service):
        router = self.site.router["id"]
        return (
            f"--vpnservice {self.add('service', router_id=router, **service)} "
            f"--ikepolicy {self.add('ike policy')} "
            f"--ipsecpolicy {self.add('ipsec policy')} "
            f"--peer-address {fabric.SILENT_PEER} --peer-id peer.test "
            "--psk 'a \"key\"' "
        )

    def test_connection_with_endpoint_groups(self):
        noun, subnet = "ipsec site connection", self.site.subnets[0]["id"]
        local = self.add("endpoint group", type="subnet", endpoints=[subnet])
        peer = self.add(
            "endpoint group", type="cidr", endpoints=["10.201.0.0/24"]
        )
        id = self.create(
            noun,
            self.connection_flags()
            + f"--local-endpoint-group {local} --peer-endpoint-group {peer} "
            "--mtu 1400 --local-id here.test --initiator response-only",
        )
        self.assert_holds(
            noun,
            id,
            local_ep_group_id=local,
            peer_ep_group_id=peer,
            peer_address=fabric.SILENT_PEER,
            peer_id="peer.test",
            local_id="here.test",
            psk='a "key"',
            mtu=1400,
            initiator="response-only",
        )
        self.set_list_and_delete(
            noun,
            id,
            "--mtu 1300 --peer-id other.test --disable",
            mtu=1300,
            peer_id="other.test",
            admin_state_up=False,
        )

    @selection.long("It differs little from the test with endpoint groups.")
    def test_connection_with_peer_cidrs(self):
        noun, subnet = "ipsec site connection", self.site.subnets[0]["id"]
        flags = self.connection_flags(subnet_id=subnet)
        id = self.create(noun, flags + "--peer-cidr 10.201.0.0/24")
        self.assert_holds(noun, id, peer_cidrs=["10.201.0.0/24"])
        self.set_list_and_delete(
            noun, id, "--peer-cidr 10.202.0.0/24", peer_cidrs=["10.202.0.0/24"]
        )

    def test_a_refusal_reaches_the_user_with_its_cause(self):
        result = self.cli.run(
            "vpn endpoint group create cli-bad --type cidr --value 10.0.0/33",
            check=False,
        )
        self.assertEqual(1, result.returncode)
        self.assertIn("400", result.stderr)
        self.assertIn("10.0.0/33", result.stderr)
