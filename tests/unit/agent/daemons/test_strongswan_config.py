import dataclasses
import unittest

import hypothesis
from hypothesis import strategies
from neutron_lib.api.definitions import vpn

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config
from neutron_vpnaas.ike import keys
from neutron_vpnaas.ike import strongswan as algorithms
from tests.unit.agent import fakes

PLAIN = fakes.connection()
SIBLING = fakes.connection("c2", peer=fakes.end("192.0.2.2", "10.3.0.0/24"))


def render(connection, salt=b"salt"):
    return strongswan_config.render(connection, salt)


def plan(*connections):
    return strongswan_config.combine(list(map(render, connections)), ())


def changed(value, **changes):
    return dataclasses.replace(value, **changes)


def far_end(identity):
    return fakes.end("192.0.2.2", "10.2.0.0/24", identity=identity)


class NamesTest(unittest.TestCase):
    def test_each_setting_that_charon_gets_renames_the_children(self):
        weaker = model.Proposal("aes-128", "sha1", "group5")
        variants = [
            {},
            {"psk": "another"},
            {"strict": False},
            {"local": fakes.end("192.0.2.9", "10.1.0.0/24")},
            {"local": fakes.end("192.0.2.1", "10.1.0.0/25")},
            {"peer": fakes.end("192.0.2.9", "10.2.0.0/24")},
            {"peer": far_end(model.Identity("name", "x"))},
            {"dpd": changed(PLAIN.dpd, interval=5)},
            {"ike": changed(PLAIN.ike, version=1)},
            {"ike": changed(PLAIN.ike, proposals=(weaker,))},
            {"ipsec": changed(PLAIN.ipsec, lifetime=60)},
            {"ipsec": changed(PLAIN.ipsec, proposals=(weaker,))},
        ]
        names = {
            name
            for changes in variants
            for name in render(fakes.connection(**changes)).children
        }
        self.assertEqual(len(variants), len(names))
        self.assertEqual(
            {"c1"}, set(map(strongswan_config.connection_id, names))
        )

    def test_sibling_shares_the_conn_and_renames_nothing(self):
        ((name, alone),) = plan(PLAIN).conns.items()
        ((shared_name, shared),) = plan(PLAIN, SIBLING).conns.items()
        self.assertEqual(name, shared_name)
        self.assertLess(alone["children"].keys(), shared["children"].keys())

    def test_conns_with_the_same_identities_do_not_replace_each_other(self):
        def uniqueness(*connections):
            return [
                each["unique"] for each in plan(*connections).conns.values()
            ]

        other_policy = changed(SIBLING, ike=changed(PLAIN.ike, version=1))
        self.assertEqual(["replace"], uniqueness(PLAIN, SIBLING))
        self.assertEqual(["no", "no"], uniqueness(PLAIN, other_policy))

    def test_names_cannot_be_used_to_guess_the_key(self):
        one, other = render(PLAIN), render(PLAIN, salt=b"other")
        self.assertNotEqual(one.key_name, other.key_name)
        self.assertNotEqual(one.ike_name, other.ike_name)
        self.assertNotIn(PLAIN.auth.secret, repr(plan(PLAIN)))

    @fakes.seeded
    @hypothesis.given(strategies.text(min_size=1))
    def test_any_identity_and_key_stay_text(self, text):
        peer = far_end(model.Identity("name", text))
        made = render(fakes.connection(peer=peer, psk=text))
        kind, _, digits = made.ike["remote"]["id"].partition(":#")
        self.assertEqual(
            ("fqdn", text.encode()), (kind, bytes.fromhex(digits))
        )
        self.assertEqual(text, made.key["data"])


class RefusalTest(unittest.TestCase):
    def test_spellings_of_one_identity_clash_too(self):
        for kind, one, other in (
            ("name", "far.example", "FAR.example"),
            ("dn", "O=a, CN=b", "/O=a/CN=B"),
        ):
            first, second = (
                fakes.at_site(site, f"c{site}", model.Identity(kind, text))
                for site, text in enumerate((one, other), 1)
            )
            refused = keys.clashes([first, second], keys.by_peer)
            self.assertEqual({"c2"}, refused.keys())

    def test_conn_that_charon_rejects_keeps_what_it_had(self):
        running = render(PLAIN)
        made = plan(PLAIN, SIBLING).without(
            running.ike_name, set(running.children), "too big"
        )
        self.assertEqual((running,), made.rendered)
        self.assertEqual({"c2": "too big"}, made.refused)

    def test_combinations_that_would_never_come_up(self):
        gcm = model.Proposal("aes-128-gcm-16", "sha256", "group14")
        for words, changes in {
            "aes-128-gcm-16": {"ike": model.Ike(1, False, (gcm,), 60)},
            "AH and ESP": {"ipsec": changed(PLAIN.ipsec, protocol="ah-esp")},
        }.items():
            connection = changed(PLAIN, **changes)
            self.assertIn(words, algorithms.refusal(connection, False))
            # Upstream's connections fall back on the daemon's defaults.
            lenient = changed(connection, strict=False)
            self.assertIsNone(algorithms.refusal(lenient, False))


class ProposalTest(unittest.TestCase):
    def test_words(self):
        gcm = model.Proposal("aes-192-gcm-12", "aes-xcbc", "group31")
        self.assertEqual(
            [
                "aes256-sha256-modp2048",
                "aes256-sha256-modp2048",
                "aes192gcm12-prfaesxcbc-curve25519",
                "aes192gcm12-curve25519",
                "aesxcbc-curve25519",
            ],
            [
                algorithms.ike(fakes.PROPOSAL),
                algorithms.ipsec(PLAIN.ipsec),
                algorithms.ike(gcm),
                algorithms.ipsec(changed(PLAIN.ipsec, proposals=(gcm,))),
                algorithms.ipsec(model.Ipsec("ah", "tunnel", (gcm,), 60)),
            ],
        )

    def test_each_group_of_the_api_has_its_word(self):
        self.assertEqual(set(vpn.VPN_SUPPORTED_PFSES), set(algorithms.GROUPS))
        # The others are checked against Libreswan, which has the numbers.
        self.assertEqual(
            "modp1024 modp1024s160 modp2048s224 modp2048s256 ecp192 ecp224 "
            "ecp224bp ecp256bp ecp384bp ecp512bp",
            " ".join(
                algorithms.GROUPS[f"group{n}"] for n in (2, *range(22, 31))
            ),
        )

    def test_only_upstreams_connections_accept_the_defaults(self):
        lenient = render(changed(PLAIN, strict=False))
        self.assertIn("default", lenient.ike["proposals"])
        self.assertNotIn("default", render(PLAIN).ike["proposals"])
