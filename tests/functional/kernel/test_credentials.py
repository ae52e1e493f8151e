"""Certificates, post-quantum keys and lost secrets, against real daemons."""

import itertools
import select
import socket
import time
from unittest import mock

from neutron_vpnaas import wire
from neutron_vpnaas.agent.daemons.strongswan import _plugins
from neutron_vpnaas.agent.daemons.strongswan.vici import _peer_certificates
from neutron_vpnaas.server.diagnostics import peer_config
from tests.functional import pki
from tests.functional import selection
from tests.functional.kernel import farends
from tests.functional.kernel import gateways
from tests.functional.kernel import guest
from tests.functional.kernel import network
from tests.functional.kernel import promise
from tests.functional.kernel import transit_bed
from tests.functional.kernel import tunnels
from tests.functional.kernel.promise import down
from tests.functional.kernel.promise import whole

_US = tunnels.GATEWAY[4]
_URL_PORT = 8080
_PPK = {"ppk": "thirty-two bytes that nobody guesses", "ppk_id": "ppk-1"}
_ANSWERS = {"initiator": "response-only"}
_ROLES = {"calls": {}, "answers": _ANSWERS}
_V1 = {"ike": {"ike_version": "v1"}}
_KEM = {"additional_key_exchange": "mlkem768"}


def signed(row, own, ca, crl=None):
    certificate = {
        "chain": own.chain,
        "private_key": own.private_key,
        "ca": ca.chain,
        "crl": crl,
    }
    return row | {"auth_mode": "certificate", "certificate": certificate}


def without_secrets(row):
    lost = {"secrets_lost": True, "psk": None, "ppk": None}
    if "certificate" in row:
        lost["certificate"] = row["certificate"] | {"private_key": None}
    return row | lost


def carried_but(code):
    return lambda seen: (
        (seen.status, seen.code) == ("ACTIVE", code) and not seen.lost
    )


class _Case(promise.PromiseTestCase):
    def setUp(self):
        super().setUp()
        self._slots = itertools.count()
        self.our_ca = pki.authority("Ours", pki.authority("Our root"))
        self.own = self.our_ca.issue(_US)
        self.ca = pki.authority("Theirs")

    def row(self, name, **more):
        slot = next(self._slots)
        return tunnels.connection(slot, id=f"{name}-{slot}", **more)

    def pair(self, name, issue=None, own=None, ca=None, revoke=None, **more):
        """Give our row and the far end's. `issue` takes the far end's id."""
        row = self.row(name, **more)
        holder = (issue or self.ca.issue)(row["peer_id"])
        if revoke is not None:
            revoke.append(holder)
        ours = signed(row, own or self.own, ca or self.ca)
        # The far end has only our root, so we must send the intermediate CA.
        return ours, signed(row, holder, self.our_ca.issuer)

    def dynamic(self, name, **more):
        ours, theirs = self.pair(name, peer_id=f"{name}.example", **more)
        return ours | _ANSWERS | {"peer_address": "0.0.0.0"}, theirs

    def check(self, *cases):
        """Each is our row, the far end's, and a judge of what is seen."""
        self.far.accept(*(theirs for _, theirs, _ in cases))
        self.want(*(ours for ours, _, _ in cases))
        answering = [
            (ours, theirs, judge)
            for ours, theirs, judge in cases
            if ours["initiator"] == "response-only"
            and not self.far.ike_sas(theirs)
        ]
        self.assert_settles(*((c[0], promise.saying()) for c in answering))
        self.far.initiate(*(theirs for _, theirs, _ in answering))
        self.assert_settles(*((c[0], c[2]) for c in cases), timeout=20)

    def diagnostics(self, row):
        connection = farends.as_model(row)
        found = self.agent.inspect(transit_bed.ROUTER, connection)
        return wire.write_diagnostics(connection, found)


class _Credentials:
    @property
    def is_vici(self):
        return self.daemon == "vici"

    def test_each_kind_of_key_works_and_no_url_is_fetched(self):
        where = tunnels.NEXT_HOP[4]
        web = self.enterContext(
            network.socket_at(
                farends.NAMESPACE, where, socket.SOCK_STREAM, _URL_PORT
            )
        )
        web.listen()
        url, lower = (
            f"http://{where}:{_URL_PORT}/",
            pki.authority("L", self.ca),
        )

        def issuing(kind, ca=self.ca):
            return lambda identity: ca.issue(identity, kind, url=url)

        def as_own(kind):
            name = f"{kind}.example"
            own = self.our_ca.issue(name, kind, url=url)
            return {"own": own, "local_id": name}

        rsa, edwards = as_own("rsa"), as_own("ed25519")
        if_edwards = whole if self.is_vici else down("RSA or ECDSA")
        if_mixed = whole if self.is_vici else down("another kind of key")
        cases = [
            (*self.pair("v1", issuing("rsa"), **rsa, **_V1), whole),
            (*self.pair("ed", issuing("ed25519"), **edwards), if_edwards),
            (*self.pair("below", issuing("ecdsa", lower)), whole),
            (*self.pair("lower", issuing("ecdsa", lower), ca=lower), whole),
        ]
        ours, theirs = self.pair("subjects", peer_id="far.example")
        subjects = {
            "local_id": f"O=Lab, CN={_US}",
            "peer_id": "O=Lab, CN=far.example",
        }
        cases.append((ours | subjects, theirs | subjects, whole))
        for role, more in _ROLES.items():
            cases += [
                (*self.pair(f"ec-{role}", issuing("ecdsa"), **more), whole),
                (
                    *self.pair(f"rsa-{role}", issuing("rsa"), **rsa, **more),
                    whole,
                ),
                (
                    *self.pair(f"ec-rsa-{role}", issuing("rsa"), **more),
                    if_mixed,
                ),
                (*self.pair(f"rsa-ec-{role}", **rsa, **more), whole),
                (*self.pair(f"ppk-{role}", **_PPK, **more), whole),
                (
                    row := self.row(f"psk-ppk-{role}", **_PPK, **more),
                    row,
                    whole,
                ),
            ]
        self.check(*cases)
        self.assertEqual([], select.select([web], (), (), 0)[0])
        self.assertIs(True, self.diagnostics(row)["ppk_used"])
        self.assertIs(False, self.diagnostics(cases[2][0])["ppk_used"])

    def test_nobody_else_gets_in_and_the_reason_says_why(self):
        namesake, stranger = map(pki.authority, ("Theirs", "Stranger"))
        lower, sibling = (pki.authority(n, self.ca) for n in ("One", "Two"))
        revoked, cases = [], []
        withdrawn = pki.authority("Withdrawn", self.ca)
        faults = {
            "stranger": ("CERTIFICATE_UNTRUSTED", stranger.issue, {}),
            "namesake": ("CERTIFICATE_UNTRUSTED", namesake.issue, {}),
            "our-ca": ("CERTIFICATE_UNTRUSTED", self.our_ca.issue, {}),
            "sibling": ("CERTIFICATE_UNTRUSTED", sibling.issue, {"ca": lower}),
            "revoked": ("CERTIFICATE_REVOKED", None, {"revoke": revoked}),
            "expired": (
                "CERTIFICATE_EXPIRED",
                lambda identity: self.ca.issue(identity, seconds=-60),
                {},
            ),
        }
        if self.is_vici:
            faults["below"] = ("CERTIFICATE_REVOKED", withdrawn.issue, {})
        for role, more in _ROLES.items():
            for name, (code, issue, how) in faults.items():
                pair = self.pair(f"{name}-{role}", issue, **how, **more)
                cases.append((*pair, down(code)))
            # The CA has issued this one, but to somebody else.
            ours, theirs = self.pair(
                f"who-{role}", peer_id=f"{role}.example", **more
            )
            wrong = ours | {"peer_id": f"not-{role}.example"}
            word = "identit" if more else "calls itself"
            cases.append((wrong, theirs, down(word)))
            ours, theirs = self.pair(f"shy-{role}", **more)
            theirs["far_ike"] = {"send_cert": "never"}
            cases.append((ours, theirs, down("has shown no certificate")))
            row = self.row(f"no-ppk-{role}", **more)
            # A far end that is called may not let on which key it lacks.
            cases.append((row | _PPK, row, down("PPK_MIS" if more else "ppk")))
            row = self.row(f"bad-ppk-{role}", **_PPK, **more)
            far = row | {"ppk": "another key of thirty-two bytes."}
            cases.append((row, far, down("ppk")))
        old = self.our_ca.issue("old.example", seconds=-60)
        pair = self.pair("own", own=old, local_id="old.example")
        cases.append((*pair, down("CERTIFICATE_EXPIRED", "Our own")))
        row = self.row("v1", **_PPK, **_V1)
        cases.append(
            (row, row | {"ppk": None, "ppk_id": None}, down("ike_version v2"))
        )
        crl = self.ca.crl(withdrawn, *revoked)
        for ours, _, _ in cases:
            ours.get("certificate", {})["crl"] = crl
        cases.insert(0, (*self.pair("good"), whole))
        # The daemon also gets the CAs that must let nobody else in.
        for ca in (namesake, stranger):
            judge = whole if self.is_vici else down("another root CA")
            cases.append((*self.pair("zz-other", ca.issue, ca=ca), judge))
        self.check(*cases)
        # The daemon itself has refused them, so none was in even for a moment.
        self.assertNotIn("must authenticate again", self.log())

    def test_renewal_loses_nothing_and_a_revoked_peer_is_out(self):
        bad = []
        pairs = [
            *(self.pair("calls"), self.pair("answers", **_ANSWERS)),
            self.dynamic("stays"),
            *(self.pair("out", revoke=bad), self.dynamic("gone", revoke=bad)),
        ]
        # pluto drops a half-open SA when another dynamic peer comes in.
        for count in (len(pairs) - 1, len(pairs)):
            self.check(*((*pair, whole) for pair in pairs[:count]))
        rows, theirs = zip(*pairs, strict=True)
        renewed = self.our_ca.issue(_US)
        rows = [signed(r, renewed, self.ca, self.ca.crl()) for r in rows]
        with self.streaming(*rows) as lost:
            self.want(*rows)
            time.sleep(3)
            self.assert_settles(*((row, whole) for row in rows))
        # As in any edit, the peer may use the new SA before we have it.
        self.assertLessEqual(max(lost.values()), 1)

        # The daemon's cache is empty now, and the next agent must still know.
        self.start_agent()
        self.assert_settles(*((row, whole) for row in rows))
        crl = self.ca.crl(*bad)
        rows = [signed(row, renewed, self.ca, crl) for row in rows]
        with self.streaming(*rows[:3]) as lost:
            self.want(*rows)
            self.assert_settles(*((r, down()) for r in rows[3:]), timeout=15)
        if self.is_vici:
            self.assertEqual({0}, set(lost.values()))
        # From now on the far end takes only the renewed certificate.
        self.far.revoke(self.our_ca, self.own)
        self.far.call_again(*theirs[:4])
        self.assert_settles(*((row, whole) for row in rows[:3]))
        self.far.call_again(theirs[4])
        self.assert_settles(*((r, down("_REVOKED")) for r in rows[3:]))

        rows = [signed(row, renewed, self.ca) for row in rows]
        self.want(*rows)
        self.assert_settles((rows[3], whole))

    def test_lost_secrets_end_no_tunnel(self):
        rows = [self.row("psk", **_V1), self.row("ppk", **_PPK)]
        pairs = [*zip(rows, rows, strict=True), self.pair("signs")]
        self.check(*((*pair, whole) for pair in pairs))
        rows, theirs = zip(*pairs, strict=True)
        lost = list(map(without_secrets, rows))
        kept = [(row, carried_but("SECRET_UNAVAILABLE")) for row in lost]
        new, never = self.row("new"), self.row("never")
        self.far.accept(new, never)
        spis = set().union(*map(self.far.spis, rows))
        self.want(*lost)
        self.assert_settles(*kept)
        self.start_agent()
        self.want(*lost, new, without_secrets(never))
        self.assert_settles((new, whole), (never, down("SECRET_UNAVAILABLE")))
        self.assert_settles(*kept)
        self.assertEqual(spis, set().union(*map(self.far.spis, rows)))
        # The daemon still has the secrets, so the far end can come back.
        self.far.call_again(*theirs)
        self.assert_settles(*kept)
        self.want(*rows)
        self.assert_settles(*((row, whole) for row in rows))

        # An edit that takes access away holds even without the secrets.
        self.want(*lost)
        self.assert_settles(*kept)
        self.start_agent()
        edited = [row | {"peer_id": "@other"} for row in lost]
        self.want(*edited)
        self.assert_settles(*((row, down()) for row in edited), timeout=15)


class _OnlyVici:
    def test_peer_config_serves_a_certificate_and_a_ppk(self):
        row = self.row("files", **_PPK)
        theirs, name = self.ca.issue(row["peer_id"]), row["id"][:8]
        row = signed(row, self.own, self.ca)
        own = theirs.chain.removesuffix(self.ca.chain)
        self.far.add_hosts(row)
        self.far.load(
            [peer_config.render(farends.as_model(row))],
            [
                (f"x509/openstack-{name}.pem", own),
                (f"x509ca/openstack-{name}-ca.pem", self.our_ca.issuer.chain),
                ("private/key.pem", theirs.private_key),
            ],
        )
        self.want(row)
        self.assert_settles((row, whole), timeout=20)
        self.assertTrue(self.diagnostics(row)["ppk_used"])

    def test_only_the_certificate_that_a_peer_has_shown_counts(self):
        first, second = [], []
        row, theirs = self.dynamic("renews", revoke=first)
        with mock.patch.object(_peer_certificates, "_RECENT", 0):
            self.check((row, theirs, whole))
            second.append(self.ca.issue(row["peer_id"]))
            theirs = signed(theirs, second[0], self.our_ca.issuer)
            self.far.accept(theirs)
            self.far.call_again(theirs)
            time.sleep(1)
            self.assert_settles((row, whole))
        self.far.rekey_ike(theirs)
        with self.streaming(row) as lost:
            self.want(signed(row, self.own, self.ca, self.ca.crl(*first)))
            time.sleep(2)
        self.assertEqual({0}, set(lost.values()))
        self.want(signed(row, self.own, self.ca, self.ca.crl(*second)))
        self.assert_settles((row, down("CERTIFICATE_REVOKED")), timeout=10)

    def test_an_expiry_or_another_ca_ends_a_tunnel_that_is_up(self):
        def short_lived(identity):
            return self.ca.issue(identity, seconds=10)

        pairs = [self.dynamic("moves"), self.pair("ages", short_lived)]
        self.check(*((*pair, whole) for pair in pairs))
        (moves, _), (ages, _) = pairs
        moves = signed(moves, self.own, pki.authority("Theirs"))
        self.want(moves, ages)
        self.assert_settles((moves, down("CERTIFICATE_UNTRUSTED")), timeout=10)
        time.sleep(8)
        self.agent.wake(transit_bed.ROUTER)
        self.assert_settles((ages, down("CERTIFICATE_EXPIRED")), timeout=10)

    def test_older_daemon_restarts_once_for_its_first_certificate(self):
        plain = self.row("plain")
        with mock.patch.object(_plugins, "with_optional", str):
            self.check((plain, plain, whole))
        cases = [(plain, plain, whole)]
        for name in ("first", "second"):
            self.start_agent()
            cases.append((*self.pair(name), whole))
            self.check(*cases)
            self.assertEqual(2, self.log().count("started charon"))

    def test_ml_kem_is_refused(self):
        row = self.row("kem", ike=_KEM)
        self.want(row)
        self.assert_settles((row, down("UNSUPPORTED", "additional_key_ex")))


_SLOW = "Daemons are slow to start in user-mode Linux."


@selection.long(_SLOW)
@guest.in_guest
class Vici12Test(_Credentials, _OnlyVici, _Case):
    daemon = "vici"


@selection.long(_SLOW)
@selection.ci(
    "These guard who gets in, and that a renewal loses no packet.",
    "test_nobody_else_gets_in_and_the_reason_says_why",
    "test_renewal_loses_nothing_and_a_revoked_peer_is_out",
    "test_lost_secrets_end_no_tunnel",
    "test_peer_config_serves_a_certificate_and_a_ppk",
)
@guest.in_guest
class Vici13Test(_Credentials, _OnlyVici, _Case):
    daemon, release = "vici", 13


@selection.long(_SLOW)
@guest.in_guest
class Libreswan12Test(_Credentials, _Case):
    daemon = "libreswan"


@selection.long(_SLOW)
@selection.ci(
    "It guards who gets in.",
    "test_nobody_else_gets_in_and_the_reason_says_why",
)
@guest.in_guest
class Libreswan13Test(_Credentials, _Case):
    daemon, release = "libreswan", 13


@selection.ci("It needs a guest of its own.")
@guest.in_guest
class MlKemTest(_Case):
    daemon, release = "vici", guest.TESTING

    def test_it_is_agreed_or_the_tunnel_stays_down(self):
        cases = []
        for role, more in _ROLES.items():
            row = self.row(f"both-{role}", ike=_KEM, ipsec=_KEM, **more)
            cases.append((row, row, whole))
            # Upstream's connections also offer the daemon's own proposals.
            far = self.row(f"none-{role}", strict=False, **more)
            ours = gateways.differing(far, {"ikepolicy": _KEM})
            cases.append((ours, far, down("IKE_PROPOSAL", "mlkem768")))
            far = self.row(f"ike-only-{role}", ike=_KEM, **more)
            ours = gateways.differing(far, {"ipsecpolicy": _KEM})
            cases.append((ours, far, promise.saying("IPSEC_PROP", "mlkem768")))
        kem = {"additional_key_exchange": "mlkem1024"}
        everything = self.pair("all", ike=kem, **_PPK)
        self.check(*cases, (*everything, whole))
        found = self.diagnostics(row)
        self.assertEqual("mlkem768", found["additional_key_exchange"])
        self.assertIn("ML_KEM_768", found["ipsec_sas"][0]["algorithms"])
        found = self.diagnostics(everything[0])
        self.assertEqual(
            ("mlkem1024", True),
            (found["additional_key_exchange"], found["ppk_used"]),
        )

    def test_asking_for_it_ends_a_tunnel_that_lacks_it(self):
        row = self.row("plain")
        self.check((row, row, whole))
        self.want(gateways.differing(row, {"ikepolicy": _KEM}))
        self.assert_settles((row, down("IKE_PROPOSAL_MISMATCH")), timeout=15)
