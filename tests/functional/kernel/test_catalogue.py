"""The status is true with each kind of gateway, and each wrong setting."""

import itertools
import threading

from tests.functional import selection
from tests.functional.kernel import farends
from tests.functional.kernel import gateways
from tests.functional.kernel import guest
from tests.functional.kernel import promise
from tests.functional.kernel import tunnels
from tools.lab import waiting

_WEAKER = {"encryption_algorithm": "aes-128"}
# The far end's wrong setting, and a word that the reason must have.
_FAULTS = {
    "key": ({"psk": "another"}, "key"),
    "its-id": ({"peer_id": "@far"}, "identit"),
    "our-id": ({"local_id": "@near"}, "identit"),
    "ike": ({"ikepolicy": _WEAKER}, "IKE_PROPOSAL_MISMATCH"),
    "version": ({}, "IKE_PROPOSAL_MISMATCH"),
    "esp": ({"ipsecpolicy": _WEAKER}, "IPSEC_PROPOSAL_MISMATCH"),
    "pfs": ({"ipsecpolicy": gateways.NO_PFS}, "IPSEC_PROPOSAL_MISMATCH"),
    "nets": ({"far_children": [(["10.7.0.0/24"],) * 2]}, "SUBNET_MISMATCH"),
}


def _pairing(slot, gateway, version, fault=None):
    name = "-".join(filter(None, (gateway.__name__, version, fault)))
    row = tunnels.connection(
        slot,
        subnets=2,
        ike={"ike_version": version},
        id=name.replace("_", "-"),
    )
    if fault:
        row["local_cidrs"] = row["local_cidrs"][:1]
    pairing = gateway(row)
    changes = dict(_FAULTS[fault][0]) if fault else {}
    if fault == "version":
        changes["ikepolicy"] = {
            "ike_version": {"v1": "v2", "v2": "v1"}[version]
        }
    if fault == "pfs" and gateway is gateways.no_pfs:
        changes["ipsecpolicy"] = {"pfs": "group14"}
    pairing.theirs = gateways.differing(pairing.theirs, changes)
    return pairing


class _Catalogue:
    def test_right_settings(self):
        cases = itertools.product(gateways.CATALOGUE, ("v1", "v2"))
        pairings = [_pairing(slot, *case) for slot, case in enumerate(cases)]
        self.run_all(pairings)
        judged = [(row, self.judge(p)) for p in pairings for row in p.ours]
        self.assert_settles(*judged, timeout=90)
        for pairing in pairings:
            if len(pairing.ours) > 1:
                self.assertEqual(1, len(self.far.ike_sas(pairing.theirs)))
        self.outlast_timers(pairings)
        self.change_nat_ports(pairings)
        self.assert_settles(*judged, timeout=90)

    def test_each_wrong_setting_with_ikev1(self):
        self.check_faults("v1")

    def test_each_wrong_setting_with_ikev2(self):
        self.check_faults("v2")

    def judge(self, pairing):
        (row, *_) = pairing.ours
        is_v1 = row["ikepolicy"]["ike_version"] == "v1"
        if pairing.keeps_one_sa and (is_v1 or self.daemon == "libreswan"):
            return promise.saying("only one IPsec SA")
        if not pairing.narrows:
            return promise.whole
        if self.daemon == "libreswan" and not is_v1:
            return promise.down("SUBNET_MISMATCH", "narrowed")
        if pairing.lacks or self.daemon != "vici":
            upper = gateways.halves(row["peer_cidrs"][0])[1]
            return promise.partly("narrowed", f"{upper} to 10.1.0.0/24")
        return promise.whole

    def check_faults(self, version):
        cases = list(itertools.product(gateways.CATALOGUE, _FAULTS))
        if (self.daemon, self.release, version) == ("libreswan", 12, "v1"):
            # The manual lists this as a limit of Libreswan 4.
            cases.remove((gateways.behind_nat, "nets"))
        pairings = [
            _pairing(slot, gateway, version, fault)
            for slot, (gateway, fault) in enumerate(cases)
        ]
        self.run_all(pairings)
        self.assert_settles(
            *(
                (row, promise.down(_FAULTS[fault][1]))
                for pairing, (_, fault) in zip(pairings, cases, strict=True)
                for row in pairing.ours
            ),
            timeout=90,
        )

    def run_all(self, pairings):
        self.far.accept(*(each.theirs for each in pairings))
        ours = [row for each in pairings for row in each.ours]
        self.want(*ours)
        self.assert_settles(
            *((row, lambda seen: seen.status or seen.code) for row in ours),
            timeout=180,
        )
        self.far.initiate(*(each.theirs for each in pairings if each.calls))
        stop = threading.Event()
        rows = [each.theirs for each in pairings if each.keeps_one_sa]
        closer = threading.Thread(target=self.keep_one_sa, args=(rows, stop))
        closer.start()
        self.addCleanup(closer.join)
        self.addCleanup(stop.set)

    def keep_one_sa(self, rows, stop):
        while not stop.wait(0.5):
            for row in rows:
                self.far.close_older_children(row)

    def outlast_timers(self, pairings):
        """Send nothing until each gateway has done what it does by itself."""
        rows = [each.theirs for each in pairings]

        def short_lived():
            ike_sas = {
                sa["initiator-spi"]
                for row in rows
                if row["id"].startswith("reauthenticating")
                for sa in self.far.ike_sas(row)
            }
            return ike_sas | {
                state.spi
                for row in rows
                if row["id"].startswith("idle-closing")
                for state in self.far_states(row)
            }

        old = short_lived()
        self.assertGreater(len(old), 4)
        waiting.wait_until(lambda: not old & short_lived(), "new SAs", 90, 2)

    def change_nat_ports(self, pairings):
        behind = [p for p in pairings if "private_address" in p.theirs]
        farends.change_nat_ports(*(each.theirs for each in behind))
        if self.daemon == "libreswan":
            # pluto cannot follow. Only release 5 notices, and only with IKEv2.
            if self.release == 13:
                (row,) = behind[-1].ours
                self.assert_settles((row, promise.down("new port")))
            self.far.call_again(*(each.theirs for each in behind))


@selection.long("It takes minutes in user-mode Linux.")
@guest.in_guest
class Vici12Test(_Catalogue, promise.PromiseTestCase):
    daemon = "vici"


@selection.long("It takes minutes in user-mode Linux.")
@selection.ci("This one is quick.", "test_each_wrong_setting_with_ikev2")
@guest.in_guest
class Vici13Test(_Catalogue, promise.PromiseTestCase):
    daemon, release = "vici", 13


@selection.long("It takes minutes in user-mode Linux.")
@guest.in_guest
class Libreswan12Test(_Catalogue, promise.PromiseTestCase):
    daemon = "libreswan"


@selection.long("It takes minutes in user-mode Linux.")
@guest.in_guest
class Libreswan13Test(_Catalogue, promise.PromiseTestCase):
    daemon, release = "libreswan", 13
