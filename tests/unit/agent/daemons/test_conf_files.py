"""What starter and pluto are given, and how their answers are read."""

import base64
import dataclasses
import pathlib
import re
import tempfile
import unittest

import hypothesis
from hypothesis import strategies
from oslo_config import cfg

from neutron_vpnaas import wire
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons.files import templating
from neutron_vpnaas.agent.daemons.libreswan import backend as libreswan
from neutron_vpnaas.agent.daemons.libreswan import pluto_status
from neutron_vpnaas.agent.daemons.strongswan.stroke import starter
from neutron_vpnaas.agent.daemons.strongswan.stroke import starter_status
from neutron_vpnaas.conf import agent as options
from tests.functional.kernel import tunnels
from tests.unit.agent import fakes

STATUS = """Status of IKE charon daemon (strongSwan 5.9.8, Linux 6.1.0, x86_64):
Connections:
    slot-0_1:  172.24.4.20...172.24.4.100  IKEv2, dpddelay=30s
    slot-0_1:   child:  10.1.0.0/24 === 10.8.0.0/24 TUNNEL, dpdaction=clear
    slot-0_2:   child:  10.1.0.0/24 === 10.9.0.0/24 TUNNEL, dpdaction=clear
      slot-0:   child:  10.1.0.0/24 === 10.8.0.0/24 10.9.0.0/24 TUNNEL
      slot-1:  172.24.4.20...172.24.4.101  IKEv2, dpddelay=30s
Security Associations (1 up, 1 connecting):
      slot-1[4]: CONNECTING, 172.24.4.20[%any]...172.24.4.101[%any]
    slot-0_1[3]: ESTABLISHED 5 seconds ago, 172.24.4.20[O=A, CN=b]...172.24.4.100[x]
    slot-0_1[3]: IKEv2 SPIs: 1f_i* 2e_r, rekeying in 58 minutes
      slot-0{7}:  INSTALLED, TUNNEL, reqid 1, ESP SPIs: c1_i c2_o
      slot-0{7}:  AES_CBC_256/HMAC_SHA2_256_128, 0 bytes_i, 0 bytes_o
      slot-0{7}:   10.1.0.0/24 === 10.8.0.0/24
     sibling{8}:  DELETING, TUNNEL, reqid 2
     sibling{8}:   10.1.1.0/24 === 10.8.0.0/24
"""  # noqa: E501


def connection(slot=0, **fields):
    service = tunnels.service("router", tunnels.connection(slot, **fields))
    return wire.read_desired([service])["router"].services[0].connections[0]


def backend(kind, group=None, **templates):
    conf = cfg.ConfigOpts()
    options.register_l3_options(conf)
    conf.register_opt(cfg.StrOpt("state_path", default="/state"))
    for option, path in templates.items():
        conf.set_override(option, str(path), group)
    return kind(conf)


BACKENDS = (backend(starter.Starter), backend(libreswan.Libreswan))


class TenantTextTest(unittest.TestCase):
    @fakes.seeded
    @hypothesis.given(
        strategies.text(min_size=1)
        | strategies.text('a@=#"\\ \n:%,{}*', min_size=1)
    )
    @hypothesis.example("CN=a : b")
    @hypothesis.example("a:")
    @hypothesis.example('::1%a=b : PSK "x" } #')
    def test_no_identity_or_key_alters_a_files_structure(self, text):
        def outline(description):
            # Each value is one word, or one quotation with nothing odd in it.
            plain = re.sub(r'"[\w .,:@/=#-]*"', "quoted", description)
            return [
                (line.partition("=")[0].split()[:1], len(line.split()))
                for line in plain.splitlines()
                if ": PSK " not in line or len(line.split()) > 5
            ]

        key = base64.b64encode(text.encode()).decode()
        for each in BACKENDS:
            try:
                odd = each.describe(
                    connection(local_id=text, peer_id=text, psk=text)
                )
            except protocols.Failure as refusal:
                self.assertIn("Libreswan cannot be given", str(refusal))
                continue
            self.assertEqual(
                outline(each.describe(connection())), outline(odd)
            )
            self.assertIn(f" : PSK 0s{key}\n", odd)
            self.assertNotIn("id=%", odd)
            self.assertEqual(
                1, len(re.findall(r":\s", templating.essence(odd)))
            )


class TemplateTest(unittest.TestCase):
    def setUp(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.path = pathlib.Path(folder, "template")

    def describe(self, kind, group, row):
        made = backend(kind, group, ipsec_config_template=self.path)
        return made.describe(row).partition("\n")[0]

    def test_values_are_in_each_daemons_words(self):
        self.path.write_text(
            "{% for c in vpnservice.ipsec_site_connections %}{{ c.name }} "
            "{{ c.ikepolicy.ike_version }} {{ c.initiator }} {{ c.local_id }} "
            "{{ c.ipsecpolicy.encryption_algorithm }} {{ c.ikepolicy.pfs }} "
            "{{ c.dpd_action }} {% endfor %}{{ state_path }}"
            "{{ virtual_privates }}"
        )
        row = connection(
            name='a\n"b"',
            dpd_action="restart-by-peer",
            ipsec={"encryption_algorithm": "aes-128-gcm-12"},
        )
        self.assertEqual(
            "a__b_ ikev2 start 172.24.4.20 aes128gcm12 modp2048 restart "
            "/state",
            self.describe(starter.Starter, "strongswan", row),
        )
        for group in ("libreswan", "openswan"):
            self.assertEqual(
                "a__b_ insist start 172.24.4.20 aes_gcm_b128 modp2048 restart "
                "%v4:10.1.0.0/24,%v4:10.8.0.0/24",
                self.describe(libreswan.Libreswan, group, row),
            )

    def test_broken_template_is_named_with_its_fault(self):
        for content, words in (
            (None, "there is no file"),
            (b"\n\n{% if %}", "line 3"),
            ("{{ 1 }}".encode("utf-16"), "not UTF-8"),
            (b"{{ vpnservice.a.b }}", "has no attribute 'a'"),
        ):
            if content:
                self.path.write_bytes(content)
            with self.assertRaisesRegex(
                protocols.Failure,
                f"ipsec_config_template {self.path}.*{words}",
            ):
                self.describe(starter.Starter, "strongswan", connection())

    def test_path_of_upstreams_own_template_means_the_packaged_one(self):
        folder = "/usr/lib/neutron_vpnaas/services/vpn/device_drivers/template"
        self.assertFalse(templating.is_custom(f"{folder}/strongswan/a"))
        self.assertTrue(templating.is_custom("/etc/neutron/missing"))


class StarterStatusTest(unittest.TestCase):
    view = starter_status.View.read(STATUS)

    def test_only_an_installed_child_counts(self):
        self.assertEqual({"slot-0"}, self.view.up)
        self.assertIsNone(starter_status.View.read("connecting failed"))

    def test_narrowed_child_leaves_pairs_missing(self):
        row = connection(peer_cidrs=["10.8.0.0/24", "10.9.0.0/24"])
        self.assertEqual(["slot-0_2"], self.view.missing(row))
        self.assertEqual([], self.view.missing(connection(1)))

    def test_shared_ike_sa_outlives_one_of_its_connections(self):
        self.assertEqual(["{7}"], self.view.sas_of({"slot-0"}))
        self.assertEqual(
            ["[4]", "[3]"], self.view.sas_of({"slot-0", "slot-1", "sibling"})
        )


class LibreswanStatusTest(unittest.TestCase):
    def test_both_releases_lines_are_read(self):
        row = connection(peer_cidrs=["10.8.0.0/24", "10.9.0.0/24"])
        line = '#2: "slot-0/1x1", type=ESP, add_time=1, inBytes=0, id=\'"a"\''
        for prefix in ("006 ", ""):
            view = pluto_status.View.read(prefix + line)
            self.assertEqual({"slot-0"}, view.up)
            self.assertEqual(["slot-0/1x2"], view.missing(row))
            other = dataclasses.replace(row, id="other")
            self.assertEqual(["other"], view.missing(other))
