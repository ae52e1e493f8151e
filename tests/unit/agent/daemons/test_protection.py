"""No daemon runs a connection with less protection than it asks for."""

from neutron_vpnaas.ike import _capabilities
from tests.functional import pki
from tests.unit.agent.daemons import case

_PPK = {"ppk": "a post-quantum key", "ppk_id": "one"}
_KEM = {"ike": {"additional_key_exchange": "mlkem768"}}
_CA = pki.authority("CA")


def signed(own=None, **fields):
    own = own or _CA.issue("own.example")
    given = {
        "chain": own.chain,
        "private_key": own.private_key,
        "ca": _CA.chain,
    }
    return {"auth_mode": "certificate", "certificate": given | fields}


class ViciTest(case.HostTestCase):
    kind = "vici"

    def test_a_caller_gets_through_while_the_secret_is_lost(self):
        self.settle(case.connection("c1"))
        self.start_agent()
        lost = case.connection("c1", psk=None, secrets_lost=True)
        self.assertEqual({"c1"}, self.apply(lost).up)
        # An IKEv1 caller has an IKE SA for a moment before it has a child.
        self.daemon.children.clear()
        self.apply(lost)
        self.assertEqual(1, len(self.daemon.ike_sas))
        self.assertEqual(1, len(self.daemon.keys))

        self.apply(case.connection("c1", 1, psk=None, secrets_lost=True))
        self.assertEqual(({}, {}), (self.daemon.ike_sas, self.daemon.keys))


class StrokeTest(case.HostTestCase):
    kind = "stroke"

    def test_it_refuses_all_three(self):
        outcome = self.settle(
            case.connection("c1", 1, **_PPK),
            case.connection("c2", 2, **_KEM),
            case.connection("c3", 3, **signed()),
        )
        self.assertEqual(set(), self.daemon.loaded())
        for id_, word in (("c1", "ppk"), ("c2", "exchange"), ("c3", "certif")):
            self.assertIn(word, outcome.refused[id_])


class LibreswanTest(case.HostTestCase):
    kind = "libreswan"

    def test_a_custom_template_has_neither_certificates_nor_ppks(self):
        both = {_capabilities.CERTIFICATES, _capabilities.PPK}
        self.assertLessEqual(both, self.manager.capabilities)
        template = self.scratch / "secrets.j2"
        template.write_text("")
        self.start_agent(libreswan={"ipsec_secret_template": str(template)})
        self.assertTrue(both.isdisjoint(self.manager.capabilities))
        self.assertIn("c1", self.apply(case.connection("c1", **_PPK)).refused)

    def test_what_it_would_confuse_is_refused(self):
        dynamic = {"peer_address": "0.0.0.0", "peer_id": "far.example"}
        outcome = self.apply(
            case.connection("c1", 1, **signed(), **dynamic),
            case.connection("c2", 2, **_PPK),
            case.connection("c3", 3, ike={"pfs": "group15"}),
            case.connection("c4", 4, **signed()),
            case.connection("c5", 5, **signed(crl="no CRL")),
            case.connection("c6", 6),
        )
        self.assertEqual({"c1", "c6"}, self.daemon.loaded())
        for id_, words in (
            ("c2", "a ppk, or neither"),
            ("c3", "the same IKE algorithms"),
            ("c4", "the same subject"),
            ("c5", "cannot be read"),
        ):
            self.assertIn(words, outcome.refused[id_])

    def test_two_cas_with_one_name_are_refused(self):
        own = _CA.issue("own.example")
        first, second = (
            case.connection(
                f"c{n}", n, **signed(own, ca=pki.authority("Same", _CA).chain)
            )
            for n in (1, 2)
        )
        self.assertIn("the same name", self.apply(first, second).refused["c2"])

    def test_only_a_change_to_what_is_revoked_restarts_it(self):
        own, gone = _CA.issue("own.example"), _CA.issue("gone.example")

        def launches(*crls):
            self.start_agent()
            self.apply(
                case.connection("plain"),
                *(
                    case.connection(f"c{n}", n, **signed(own, crl=crl))
                    for n, crl in enumerate(crls, 1)
                ),
            )
            self.skip(60)
            return self.daemon.launches

        self.assertEqual(1, launches())
        self.assertEqual(1, launches(None, _CA.crl(gone)))
        self.assertEqual(1, launches(_CA.crl(), _CA.crl(gone)))
        self.assertEqual(1, launches(None))
        self.assertEqual(2, launches(_CA.crl(own)))
        self.assertEqual(3, launches(None))

    def test_a_twin_with_a_ppk_does_not_borrow_the_sas_of_one_without(self):
        plain = case.connection("c1")
        self.settle(plain)
        outcome = self.settle(plain, case.connection("c2", **_PPK))
        self.assertEqual({"c1"}, outcome.up)
