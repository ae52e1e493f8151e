"""The commands for public clouds, each against an imitation of its cloud.

An imitation is strongSwan with BIRD. It takes only the algorithms that the
cloud publishes, and has the cloud's kinds of ASN and inside addresses.
"""

import dataclasses
import json

from tests.functional import selection
from tests.functional.cli import test_commands
from tests.functional.tunnels import case
from tests.unit.client import aws_samples
from tools.lab import farend
from tools.lab import manual
from tools.lab import network_node
from tools.lab import routed
from tools.lab import waiting

_ON = "vpn ipsec site connection"
_CBC = "aes128-aes256-sha1-sha256-sha384-sha512"
_GCM = "aes128gcm16-aes256gcm16"
_PRFS = "prfsha1-prfsha256-prfsha384-prfsha512"
_GROUPS = "modp1024-modp2048-modp3072-modp4096-modp8192-ecp256-ecp384-ecp521"


def _any_cipher(groups):
    return {
        "ike": f"{_CBC}-{groups}, {_GCM}-{_PRFS}-{groups}",
        "esp": f"{_CBC}-{groups}, {_GCM}-{groups}",
    }


_AWS = _any_cipher(f"{_GROUPS}-modp6144-modp2048s224-modp2048s256")
_GOOGLE = _any_cipher(f"{_GROUPS}-modp1536-curve25519")
_AZURE_CUSTOM = {"ike": "aes256-sha384-ecp384", "esp": "aes256gcm16-ecp384"}
_AZURE_DEFAULT = {
    "ike": "aes128-aes256-sha1-sha256-modp1024",
    "esp": "aes256gcm16, aes128-aes256-sha1-sha256",
}


class _Clouds:
    def setUp(self):
        super().setUp()
        self.cli = test_commands.session(self.cloud)
        self.end = self.site()
        self.far = farend.RoutedFarEnd(
            self.cloud, ["10.9.0.0/24"], self.end.address, self.tunnels
        )
        self.addCleanup(self.far.delete)
        self.gateway = self.far.gateway

    def imitate(self, algorithms, bgp, *inside):
        """Give its plan. Each pair of inside addresses has its own first."""
        tunnels = [
            dataclasses.replace(tunnel, inside=own, cloud_inside=ours)
            for tunnel, (own, ours) in zip(
                self.gateway.plan.tunnels, inside, strict=False
            )
        ]
        return self.gateway.plan.but(tunnels=tunnels, bgp=bgp, **algorithms)

    def run_connect(self, cloud, flags):
        self.addCleanup(self.cli.run, "vpn disconnect cloud", check=False)
        return self.cli.json(
            f"vpn {cloud} connect cloud --router {self.end.router_id} "
            f"--peer-cidr 10.9.0.0/16 {flags}"
        )

    def connect_by_flags(self, cloud, plan, flags):
        """Give the far end the keys that the command shows."""
        for tunnel in plan.tunnels:
            flags += f" --tunnel peer={tunnel.address}"
            if plan.bgp:
                flags += f",local-inside-address={tunnel.cloud_inside}"
                flags += f",peer-inside-address={tunnel.inside}"
        shown = self.run_connect(cloud, flags)
        self.assertEqual(self.end.address, shown["local_address"])
        keys = [value for name, value in shown.items() if name.endswith("psk")]
        for number, key in enumerate(keys, 1):
            plan = plan.but_tunnel(number, key=key)
        self.gateway.load(plan)
        # It dialled before the far end had the key, and need not wait.
        self.cli.run(f"{_ON} reset cloud", check=False)
        return keys

    def assert_works(self):
        """Each tunnel carries packets, after a rekey by the far end."""
        self.cli.run(f"{_ON} wait cloud --whole --timeout 90")
        for number in range(1, self.tunnels + 1):
            name = f"tunnel{number}"
            (before,) = self.gateway.child_sas(number)
            self.gateway.control(number, "--rekey", "--child", name)
            waiting.wait_until(
                lambda number=number, old=before.spi_in: (
                    {sa.spi_in for sa in self.gateway.child_sas(number)}
                    - {old}
                    and self.carries(number)
                ),
                f"traffic in {name}",
            )
            if number < self.tunnels:
                self.gateway.close(number)

    def carries(self, number):
        source, target = self.end.hosts[0], self.far.hosts[0].address
        before = self.gateway.packets_in(number)
        is_answered = all(source.ping(target, 0.5) for _ in range(3))
        return is_answered and self.gateway.packets_in(number) >= before + 3

    def test_aws(self):
        bgp = routed.Bgp(asn=64512, cloud_asn=65000, hold_time=30)
        plan = self.imitate(
            _AWS,
            bgp,
            ("169.254.40.1", "169.254.40.2"),
            ("169.254.149.225", "169.254.149.226"),
        )
        self.gateway.load(plan)
        tunnels = [*plan.cloud_fields()["tunnels"], aws_samples.TUNNELS[1]]
        sample = aws_samples.Sample(self.end.address, tunnels[:2])
        self.cloud.controller.write("/root/aws.txt", sample.text())
        only = "--only-tunnel 1" if self.tunnels == 1 else ""
        shown = self.run_connect("aws", f"--file /root/aws.txt {only} --wait")
        self.assertNotIn(plan.tunnels[0].key, json.dumps(shown))
        self.cli.run(f"{_ON} wait cloud --whole")
        routes = self.cli.json(f"{_ON} route list cloud")
        self.assertEqual(
            [("learned", "10.9.0.0/24", 1)],
            [
                (each["Direction"], each["CIDR"], each["Tunnel"])
                for each in routes
                if each["In Use"]
            ],
        )
        self.assertEqual(set(self.end.cidrs), self.gateway.learned()[1])
        sessions = self.cli.json(f"{_ON} bgp session list cloud")
        self.assertEqual(
            [1] * self.tunnels, [s["Prefixes Received"] for s in sessions]
        )
        self.assertIn("ECP_384", self.cli.run(f"{_ON} diagnose cloud").stdout)
        ask = manual.block("ask-bird", {"ROUTER_ID": self.end.router_id})
        self.assertIn("Established", self.chassis(self.end).node.shell(ask))
        self.assert_works()

    @selection.long("It differs from the test of AWS in its settings alone.")
    def test_azure(self):
        # Its addresses lie within the virtual network, and share one of ours.
        plan = self.imitate(
            _AZURE_CUSTOM,
            routed.Bgp(asn=65515, cloud_asn=65010, hold_time=180),
            ("10.9.255.4", "192.168.255.1"),
            ("10.9.255.5", "192.168.255.1"),
        )
        self.gateway.shell("iptables -I OUTPUT -p tcp --syn -j DROP")
        keys = self.connect_by_flags("azure", plan, "--local-asn 65010")
        # One BIRD plays both of Azure's instances, and sends all that has our
        # one address as its next hop into the first tunnel.
        self.gateway.shell(
            f"ip route add {self.end.cidrs[0]} metric 999 "
            f"dev {self.gateway.devices[-1]}"
        )
        self.assertEqual(1, len(set(keys)))
        self.assert_works()

    @selection.long("It differs from the test of AWS in its settings alone.")
    def test_azure_with_its_default_policy_and_static_routes(self):
        plan = self.gateway.plan.but(
            bgp=None, cloud_cidrs=self.end.cidrs, **_AZURE_DEFAULT
        )
        self.connect_by_flags("azure", plan, "")
        waiting.wait_until(
            lambda: self.cli.json(
                f"{_ON} status cloud --reason IKE_PROPOSAL_MISMATCH"
            ),
            "the strong algorithms to be refused",
        )
        self.cli.run("vpn disconnect cloud")
        self.connect_by_flags(
            "azure",
            plan,
            "--ike aes-256,sha256,group2 --ipsec aes-256-gcm-16,sha256,none",
        )
        self.assert_works()

    @selection.long("It differs from the test of AWS in its settings alone.")
    def test_google(self):
        plan = self.imitate(
            _GOOGLE,
            routed.Bgp(asn=4200000001, cloud_asn=65020, hold_time=60),
            ("169.254.10.1", "169.254.10.2"),
            ("169.254.11.1", "169.254.11.2"),
        )
        asns = "--local-asn 65020 --peer-asn 4200000001"
        keys = self.connect_by_flags("google", plan, asns)
        self.assertEqual(self.tunnels, len(set(keys)))
        self.assert_works()


@selection.ci("The openstack command is slow to start.")
class OneTunnelTest(_Clouds, case.TunnelTestCase):
    tunnels = 1

    def site(self):
        return self.c


@selection.long("Two tunnels need kernel ESP, and user-mode Linux is slow.")
class TwoTunnelsTest(_Clouds, case.TunnelTestCase):
    spec = network_node.Spec("ovn", chassis=1, daemon="strongswan")
    kind = network_node.Cloud
    tunnels = 2

    def site(self):
        self.enterContext(waiting.for_slow_host(3))
        return self.c
