"""`vpn connect`, with a far end that is set up from what it prints."""

import itertools
import json
import shlex
import types

from tests.functional import pki
from tests.functional import selection
from tests.functional.api import case as api
from tests.functional.cli import test_commands
from tests.functional.faults import test_switching
from tests.functional.tunnels import case
from tests.functional.tunnels import swanctl_conf
from tools.lab import cli
from tools.lab import manual
from tools.lab import services
from tools.lab import sites
from tools.lab import spec
from tools.lab import venvs

_COLLECTIONS = (*test_commands.COLLECTIONS.values(), "security-group-rules")


class _Connect:
    def setUp(self):
        super().setUp()
        self.cli = test_commands.session(self.cloud)
        self.far = self.far_end("10.2.0.0/24")

    def resources(self):
        return {
            (path, row["id"])
            for path in _COLLECTIONS
            for row in self.api.list(path)
        }

    def start(self, site):
        """Give the waiting command and its settings, once packets pass."""
        values = {
            "my-router": site.router["id"],
            "default": site.security_group["id"],
            "203.0.113.9": self.far.address,
        }
        (words,) = manual.arguments("connect", "openstack", values=values)
        self.command = shlex.join(w for w in words if w != "--wait")
        self.addCleanup(self.cli.run, "vpn disconnect office", check=False)
        process = self.cloud.controller.spawn(
            *(*cli.CREDENTIALS, venvs.CLIENT.program("openstack")),
            *(*words, "--timeout=90", "--format=json"),
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        lines = itertools.takewhile("}\n".__ne__, process.stdout)
        shown = json.loads("".join(lines) + "}")
        self.assertIsNone(process.poll())
        for phase in ("ike", "ipsec"):
            algorithms = shown[f"{phase}_algorithms"]
            self.assertEqual("aes-256, sha384, group15", algorithms)
        end = types.SimpleNamespace(
            address=shown["local_address"],
            cidrs=[shown["local_cidrs"]],
            hosts=site.vms,
        )
        text = swanctl_conf.render(self.far, end, key=shown["psk"])
        self.far.load(text.replace("sha256-modp2048", "sha384-modp3072"))
        self.assert_far_end_counts(end, self.far, 90)
        return process, shown

    def assert_repeats_and_leaves(self, shown, before):
        made = self.resources()
        self.assertEqual(shown, self.cli.json(self.command))
        self.assertEqual(made, self.resources())
        (words,) = manual.arguments("disconnect", "openstack")
        self.cli.run(shlex.join(words))
        self.assertEqual(before, self.resources())


@selection.ci("The openstack command is slow to start.")
class ConnectTest(_Connect, case.TunnelTestCase):
    def test_there_and_back(self):
        site, before = self.c.site, self.resources()
        process, shown = self.start(site)
        self.assertEqual(0, process.wait(60))
        self.assert_repeats_and_leaves(shown, before)


@selection.long("It boots a cloud on upstream.")
class UpstreamTest(_Connect, case.TunnelTestCase):
    spec = test_switching.OvnSwitchTest.spec

    def test_there_and_back(self):
        chassis = self.cloud.chassis[0]
        site = sites.build(self.cloud, "home", ["10.7.0.0/24"], chassis)
        self.addCleanup(site.delete)
        before = self.resources()
        # Upstream's agent now and then loses the report that ends the wait.
        _, shown = self.start(site)
        self.assertEqual([], self.cli.json("vpn audit"))
        self.assertRegex(
            self.scrape(), rf'connection_enabled{{connection_id="{shown["id"]}'
        )
        self.assert_repeats_and_leaves(shown, before)

    def scrape(self):
        node = self.cloud.controller
        argv = [*cli.CREDENTIALS, venvs.CLIENT.program("neutron-vpn-exporter")]
        exporter = services.Service(
            node, "exporter", argv, ready=lambda: node.listens_on(9697)
        )
        self.addCleanup(exporter.start().kill)
        return node.run("curl", "-sSf", "127.0.0.1:9697/metrics").stdout


@selection.long("It needs a cloud that encrypts secrets.")
class CertificatesTest(case.TunnelTestCase):
    spec = spec.Spec(
        chassis=1, server_options={"vpnaas": {"secret_keys": api.SECRET_KEY}}
    )

    def test_two_sites_join_with_certificates_and_a_ppk(self):
        run = test_commands.session(self.cloud).run
        write, ca = self.cloud.controller.write, pki.authority("ca")
        write("/root/ppk", "p" * 32)
        write("/root/ca.pem", ca.chain)
        run("vpn certificate create ca --file /root/ca.pem")
        pairs = ((self.a, self.b), (self.b, self.a))
        for end, peer in pairs:
            own, name = ca.issue(end.address), end.address
            write("/root/own.pem", own.private_key + own.chain)
            run(f"vpn certificate create {name} --file /root/own.pem")
            run(
                f"vpn connect {name} --router {end.router_id} --peer "
                f"{peer.address} --peer-cidr {','.join(peer.cidrs)} "
                f"--peer-id 'O=Lab, CN={peer.address}' --certificate {name} "
                "--peer-ca ca --ppk-id one --ppk-file /root/ppk"
            )
            self.addCleanup(run, f"vpn disconnect {name}")
        on = "vpn ipsec site connection"
        run(f"{on} wait {self.a.address} {self.b.address} --whole")
        shown = json.loads(
            run(f"{on} diagnose {self.a.address} -fjson").stdout
        )
        self.assertIs(True, shown["ppk_used"])
        self.assert_carries_all(self.a, shown["id"], self.b)
