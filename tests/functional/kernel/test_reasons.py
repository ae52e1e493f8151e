"""Each daemon says why a tunnel is down, and describes one that is up."""

import contextlib
import itertools

from neutron_vpnaas import wire
from neutron_vpnaas.server.diagnostics import peer_config
from tests.functional import selection
from tests.functional.kernel import farends
from tests.functional.kernel import guest
from tests.functional.kernel import network
from tests.functional.kernel import test_daemons
from tests.functional.kernel import transit_bed
from tests.functional.kernel import tunnels
from tools.lab import errors
from tools.lab import waiting

_WEAKER = {"encryption_algorithm": "aes-128"}
# A word that the reason must have, the code that says it outright, and how the
# far end's settings differ from ours.
_FAULTS = {
    "key": ("key", "AUTHENTICATION_FAILED", {"psk": "another"}),
    "its-id": ("identit", "IDENTITY_MISMATCH", {"peer_id": "@far{}"}),
    "our-id": ("identit", "IDENTITY_MISMATCH", {"local_id": "@near"}),
    "ike": ("IKE", "IKE_PROPOSAL_MISMATCH", {"ikepolicy": _WEAKER}),
    "esp": ("IPsec", "IPSEC_PROPOSAL_MISMATCH", {"ipsecpolicy": _WEAKER}),
    "nets": ("subnets", "SUBNET_MISMATCH", {"local_cidrs": ["10.7.0.0/24"]}),
}


def _differing(row, changes):
    far = dict(row)
    for name, value in changes.items():
        if isinstance(value, dict):
            value = row[name] | value
        far[name] = value.format(row["id"]) if name == "peer_id" else value
    return far


class _Reasons:
    def wait_for_reasons(self, is_right):
        """`is_right` has a judge of the reason for each connection's id."""

        def wrong():
            found = {id: self.server.reasons.get(id) for id in is_right}
            return {
                id: reason and f"{reason.code}: {reason.detail[:40]}"
                for id, reason in found.items()
                if not (reason and is_right[id](reason))
            }

        with contextlib.suppress(errors.TimedOut):
            waiting.wait_until(lambda: not wrong(), "reasons", 40, 0.5)
        self.assertFalse(wrong())

    def wait_for_code(self, code, *rows):
        self.wait_for_reasons(
            {row["id"]: lambda each: each.code == code for row in rows}
        )

    def check_mismatches(self, far_end):
        self.start_far_end(far_end)
        self.start_agent()
        ours, theirs, judges = [], [], {}
        for slot, (fault, version, role) in enumerate(
            itertools.product(_FAULTS, ("v1", "v2"), ("calls", "answers"))
        ):
            word, code, changes = _FAULTS[fault]
            row = tunnels.connection(
                slot,
                ike={"ike_version": version},
                id=f"{fault}-{version}-{role}",
            )
            if role == "answers":
                row["initiator"] = "response-only"
            ours.append(row)
            theirs.append(_differing(row, changes))
            is_vague = row["id"] in self.vague(far_end)
            judges[row["id"]] = (
                (lambda each, word=word: word in each.detail)
                if is_vague
                else (lambda each, code=code: each.code == code)
            )
        if self.daemon == "libreswan" and far_end is farends.StrongSwan:
            # pluto ignores this refusal, and holds the SA until DPD ends it.
            del judges["our-id-v2-answers"]
        self.far.accept(*theirs)
        self.want(*ours)
        self.wait_for_code("WAITING_FOR_PEER", *ours[1::2])
        self.far.initiate(*theirs[1::2])
        self.wait_for_reasons(judges)

    def vague(self, far_end):
        """Where the far end does not let on, the sentence names the cause."""
        ids = {"its-id-v2-calls", "our-id-v1-calls", "our-id-v2-calls"}
        if far_end is farends.Libreswan:
            ids.add("key-v1-calls")
        return ids

    def test_mismatches_with_strongswan(self):
        self.check_mismatches(farends.StrongSwan)

    def test_mismatches_with_libreswan(self):
        self.check_mismatches(farends.Libreswan)

    def test_silence_gaps_diagnostics_and_reset(self):
        self.start_far_end()
        self.start_agent()
        row, partial = (tunnels.connection(n, subnets=2) for n in (0, 1))
        silent = [
            tunnels.connection(2),
            tunnels.connection(3, ike=test_daemons.V1),
            tunnels.behind_nat(tunnels.connection(4)),
        ]
        network.shell("iptables -A INPUT -p udp --dport 4500 -j DROP", "far")
        half = partial | {"peer_cidrs": partial["peer_cidrs"][:1]}
        self.far.accept(row, half, silent[2])
        self.want(row, partial, *silent)
        self.assert_carries(row)
        self.wait_for_code("PEER_UNREACHABLE", *silent)
        self.assertIn("at first", self.server.reasons["slot-4"].detail)
        self.wait_for_code("PARTIALLY_UP", partial)
        self.assertIn(
            "10.9.1.0/24 to 10.1.0.0/24", self.server.reasons["slot-1"].detail
        )
        self.assertIsNone(self.server.reasons["slot-0"])
        self.check_diagnostics(row, partial)
        before = {state.spi for state in self.far_states(row)}
        with self.no_gap(half):
            self.agent.reset(transit_bed.ROUTER, row["id"])
            waiting.wait_until(
                lambda: before.isdisjoint(s.spi for s in self.far_states(row)),
                "the old SAs to go",
            )
            self.assert_carries(row)
        network.shell("iptables -A INPUT -p udp --dport 500 -j DROP", "far")
        self.agent.reset(transit_bed.ROUTER, row["id"])
        self.wait_for_code("NEGOTIATING", row)

    def test_connections_to_one_peer_are_told_apart(self):
        self.start_far_end()
        self.start_agent()
        first = tunnels.connection()
        second, nets, esp = (
            tunnels.to_peer_of(first, tunnels.connection(slot))
            for slot in (1, 2, 3)
        )
        weaker = _differing(esp, _FAULTS["esp"][2])
        self.far.add_hosts(first, second)
        self.far.load(
            peer_config.render(farends.as_model(row | {"id": row["id"][::-1]}))
            for row in (first, second, weaker)
        )
        self.want(first)
        self.assert_carries(first)
        self.want(first, second, nets, esp)
        self.assert_carries(second)
        self.wait_for_reasons(
            {
                nets["id"]: lambda each: each.code == "SUBNET_MISMATCH",
                esp["id"]: lambda each: each.code == "IPSEC_PROPOSAL_MISMATCH",
            }
        )
        self.assertNotIn("IPsec SA is est", str(self.diagnose(nets)["events"]))
        self.want(first, second)
        # The first packets may have taken an SA that was rekeyed since.
        for _ in range(3):
            self.assert_carries(first, second)
        before = self.diagnose(first)["packets_out"]
        self.assertGreater(before, 0)
        both = self.far.spis()
        with self.no_gap(second):
            self.agent.reset(transit_bed.ROUTER, first["id"])
            waiting.wait_until(
                lambda: self.diagnose(first)["packets_out"] < before,
                "the old SA to go",
            )
            self.assert_carries(first, second)
        kept = both & self.far.spis()
        self.assertEqual((2, 1), (len(both), len(kept)))

    def diagnose(self, row):
        connection = self.agent.running(transit_bed.ROUTER, row["id"])
        found = self.agent.inspect(transit_bed.ROUTER, connection)
        return wire.write_diagnostics(connection, found)

    def check_diagnostics(self, row, partial):
        before = self.diagnose(row)
        flow = self.flows(row)[0]
        self.assertEqual([flow.source] * 3, [flow.answered() for _ in "123"])
        found = self.diagnose(row)
        for way in ("in", "out"):
            packets, size = f"packets_{way}", f"bytes_{way}"
            self.assertEqual(before[packets] + 3, found[packets])
            self.assertGreater(found[size], before[size])
        self.assertRegex(found["ike_algorithms"], "AES_CBC_256.*MODP_?2048")
        for sa in found["ipsec_sas"]:
            self.assertRegex(sa["algorithms"], "AES_CBC_256.*SHA2_256")
        self.assertIs(False, found["nat_traversal"])
        self.assertIn(found["uptime"], range(300))
        self.assertIn(found["next_rekey"], range(2400, 3600))
        self.assertIn("An IPsec SA is established", str(found["events"]))
        self.assertNotIn("does not answer", str(found["events"]))
        for each, states in ((row, "UUUU"), (partial, "UDUD")):
            pairs = self.diagnose(each)["subnet_pairs"]
            self.assertEqual(states, "".join(p["state"][0] for p in pairs))


class _PeerConfig:
    def check_files(self, far_end):
        self.start_far_end(far_end)
        self.start_agent()
        rows = test_daemons.sample(test_daemons.SAMPLE, first_initiates=True)
        for slot, row in enumerate(rows):
            # The files are named after the start of the id.
            row["id"] = f"{slot}-files"
            row["initiator"] = "bi-directional"
        # A real far end has one address to call from, and this one has many.
        caller = rows[1]
        caller["initiator"] = "response-only"
        self.far.add_hosts(*rows)
        source = f"dev eth0 src {caller['peer_address']}"
        network.ip(f"route add {tunnels.GATEWAY[4]} {source}", "far")
        self.want(*rows)
        self.wait_for_code("WAITING_FOR_PEER", caller)
        self.far.load(peer_config.render(farends.as_model(r)) for r in rows)
        self.assert_carries(*rows)

    def test_peer_config_for_strongswan(self):
        self.check_files(farends.StrongSwan)

    def test_peer_config_for_libreswan(self):
        self.check_files(farends.Libreswan)


@selection.long("Daemons are slow to start in user-mode Linux.")
@guest.in_guest
class Vici12Test(_Reasons, _PeerConfig, transit_bed.TransitTestCase):
    daemon = "vici"


@selection.long("Daemons are slow to start in user-mode Linux.")
@guest.in_guest
class Vici13Test(_Reasons, _PeerConfig, transit_bed.TransitTestCase):
    daemon, release = "vici", 13


@selection.long("Daemons are slow to start in user-mode Linux.")
@guest.in_guest
class Stroke12Test(_Reasons, transit_bed.TransitTestCase):
    daemon = "stroke"


@selection.long("Daemons are slow to start in user-mode Linux.")
@guest.in_guest
class Stroke13Test(_Reasons, transit_bed.TransitTestCase):
    daemon, release = "stroke", 13


@selection.long("Daemons are slow to start in user-mode Linux.")
@guest.in_guest
class Libreswan12Test(_Reasons, transit_bed.TransitTestCase):
    daemon = "libreswan"


@selection.long("Daemons are slow to start in user-mode Linux.")
@selection.ci(
    "No other test in CI reads Libreswan's reasons.",
    "test_mismatches_with_strongswan",
)
@guest.in_guest
class Libreswan13Test(_Reasons, transit_bed.TransitTestCase):
    daemon, release = "libreswan", 13
