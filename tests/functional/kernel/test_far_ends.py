"""PFS, identities, dynamic peers and clashes, as users' gateways have them."""

import itertools

from neutron_vpnaas import wire
from tests.functional import selection
from tests.functional.kernel import gateways
from tests.functional.kernel import guest
from tests.functional.kernel import promise
from tests.functional.kernel import transit_bed
from tests.functional.kernel import tunnels
from tests.functional.kernel.promise import down
from tests.functional.kernel.promise import saying
from tests.functional.kernel.promise import whole
from tools.lab import waiting

V1 = {"ike_version": "v1"}
ANSWERS = {"initiator": "response-only"}
BRANCH7 = f"@#{b'branch7'.hex()}"


class _FarEnds:
    def start(self, *ends):
        """Take pairs of our row and the far end's, which calls if we don't."""
        self.far.accept(*(theirs for _, theirs in ends))
        self.want(*(ours for ours, _ in ends))
        answering = [e for e in ends if e[0]["initiator"] == "response-only"]
        self.assert_settles(*((ours, saying()) for ours, _ in answering))
        self.far.initiate(*(theirs for _, theirs in answering))

    def diagnose(self, row):
        # The first packets may have taken an SA that was rekeyed since.
        self.look(row)
        connection = self.agent.running(transit_bed.ROUTER, row["id"])
        found = self.agent.inspect(transit_bed.ROUTER, connection)
        return wire.write_diagnostics(connection, found)

    def test_pfs_mismatch_shows_at_once_and_ends_with_its_correction(self):
        groups = [("group14", "none"), ("group14", "group15")]
        groups.append(("none", "group14"))
        ends = []
        for slot, ((own, other), role) in enumerate(
            itertools.product(groups, ({}, ANSWERS))
        ):
            row = tunnels.connection(slot, ipsec={"pfs": own}, **role)
            changes = {"ipsecpolicy": {"pfs": other}}
            ends.append((row, gateways.differing(row, changes)))
        rows = [ours for ours, _ in ends]
        self.start(*ends)
        mismatch = down("IPSEC_PROPOSAL_MISMATCH", "disagree about PFS")
        self.assert_settles(*((row, mismatch) for row in rows), timeout=30)
        self.assertNotIn("ACTIVE", self.server.history)
        self.far.accept(*rows)
        self.far.initiate(*rows[1::2])
        self.assert_settles(*((row, whole) for row in rows))

    def test_identities_and_what_the_peer_has_sent(self):
        def ends(slot, ours, theirs=None, **more):
            row = tunnels.connection(slot, **more) | ours
            return row, row | (theirs or {})

        def logged(words):
            """pluto does not log what an IKEv2 caller has sent."""
            return () if self.daemon == "libreswan" else (words,)

        address = tunnels.connection(5)["peer_address"]
        as_name = f"@{tunnels.connection(3)['peer_address']}"
        working = [
            ends(0, {"peer_id": BRANCH7, "local_id": "@#00ff"}),
            ends(1, {"peer_id": "@#0102"}, ike=V1),
            ends(2, {"peer_id": "@#c0ffee"}, **ANSWERS),
            ends(3, {"peer_id": as_name}),
        ]
        key_id = f"@#{b'branch8'.hex()}"
        other_subnet = {"local_cidrs": ["10.7.0.0/24"]}
        failing = [
            (
                ends(
                    4, {"peer_id": "@branch8"}, {"peer_id": key_id}, **ANSWERS
                ),
                down("the name 'branch8'", *logged("the key id 'branch8'")),
            ),
            (
                ends(5, {}, {"peer_id": f"@{address}"}, **ANSWERS),
                down(
                    f"the address '{address}'",
                    *logged(f"the name '{address}'"),
                ),
            ),
            (
                ends(6, {}, {"peer_id": "a@far.example"}, ike=V1, **ANSWERS),
                down("the e-mail address 'a@far.example'"),
            ),
            (
                ends(7, {}, other_subnet, ike=V1, **ANSWERS),
                down("asked for 10.8.7.0/24 as its own and 10.7.0.0/24"),
            ),
            (
                ends(8, {}, {"peer_address": "172.24.4.99"}, **ANSWERS),
                down("WAITING_FOR_PEER", "come from 172.24.4.99"),
            ),
            (
                ends(9, {}, other_subnet, **ANSWERS),
                down(
                    "SUBNET_MISMATCH",
                    *logged(
                        "asked for 10.8.9.0/24 as its own and 10.7.0.0/24"
                    ),
                ),
            ),
        ]
        self.start(*working, *(both for both, _ in failing))
        self.assert_settles(
            *((ours, whole) for ours, _ in working),
            *((ours, judge) for (ours, _), judge in failing),
        )

    def test_dynamic_peers_share_a_router_and_change_their_addresses(self):
        def ends(slot, **more):
            row = tunnels.connection(
                slot, peer_id=f"@branch{slot}", psk=f"key {slot}", **more
            )
            return row | {"peer_address": "0.0.0.0"}, row

        fixed = tunnels.connection(9)
        first, second, old = ends(0), ends(1, **ANSWERS), ends(2, ike=V1)
        (second_old, _), (wrong, caller) = ends(3, ike=V1), ends(4)
        rows = [fixed, first[0], second[0], old[0]]
        self.far.accept(
            fixed, first[1], second[1], old[1], caller | {"psk": "x"}
        )
        self.want(*rows, wrong)
        self.assert_settles((wrong, down("no fixed address")))
        # pluto 5 drops the other half-open calls when one of them succeeds.
        for ours, theirs in (first, second, old):
            self.far.initiate(theirs)
            self.assert_settles((ours, whole))
        self.far.initiate(caller)
        self.assert_settles(
            *((row, whole) for row in rows),
            (wrong, down("AUTHENTICATION_FAILED")),
        )
        self.want(*rows, second_old)
        self.assert_settles((second_old, down("UNSUPPORTED", "need IKEv2")))
        moved = [
            theirs | {"peer_address": f"172.24.4.{90 + number}"}
            for number, (_, theirs) in enumerate((first, old))
        ]
        self.far.vanish(first[1], old[1])
        self.far.accept(*moved)
        self.far.initiate(*moved)
        self.assert_settles(*((row, whole) for row in rows))
        for row, far in ((first[0], moved[0]), (second[0], second[1])):
            found = self.diagnose(row)
            self.assertEqual(far["peer_address"], found["peer_address"])

    def test_connections_to_one_gateway_share_an_ike_sa_or_name_the_clash(
        self,
    ):
        def ends(slot, **more):
            row = tunnels.connection(slot, subnets=2, **more)
            row["local_cidrs"] = row["local_cidrs"][:1]
            pairing = gateways.one_ike_sa(row)
            return *pairing.ours, pairing.theirs

        first, stricter, far = ends(0)
        *called, caller = ends(1, **ANSWERS)
        one, other, rival = ends(2)
        other = gateways.differing(other, {"ikepolicy": {"pfs": "group15"}})
        both = ["aes256-sha256-modp2048", "aes256-sha256-modp3072"]
        rival["far_ike"] = rival["far_ike"] | {"proposals": both}
        self.far.accept(far, caller, rival)
        self.want(first, *called)
        self.assert_settles((first, whole), (called[0], saying()))
        self.far.initiate(caller)
        self.want(first, stricter, *called, one, other)
        self.assert_settles(
            *((row, whole) for row in (first, stricter, *called))
        )
        # pluto shares an IKE SA whatever the second one's algorithms are.
        if self.daemon != "libreswan":
            self.assert_settles(
                (one, saying("CONNECTION_CLASH", other["id"])),
                (other, saying("CONNECTION_CLASH", one["id"])),
                timeout=90,
            )
        self.want(first, *called, one)
        self.assert_settles(*((row, whole) for row in (first, *called, one)))
        waiting.wait_until(
            lambda: (
                [len(self.far.ike_sas(r)) for r in (far, caller)] == [1, 1]
            ),
            "one IKE SA for each gateway",
        )

    def test_same_subnets_behind_two_peers(self):
        """Two tunnels to one site, and two partners with one private /24."""
        older, partner = tunnels.connection(0), tunnels.connection(2)
        newer = tunnels.connection(1, peer_cidrs=older["peer_cidrs"])
        other_partner = tunnels.connection(
            3,
            ike=V1,
            peer_cidrs=partner["peer_cidrs"],
            local_cidrs=tunnels.LOCAL_CIDRS[4][1:],
        )
        if (self.daemon, self.release) == ("libreswan", 12):
            # Libreswan 4 routes a peer CIDR to one peer only.
            other_partner["peer_cidrs"] = ["10.8.3.0/24"]
        rows = [older, partner, other_partner]
        self.far.accept(newer)
        self.start(*zip(rows, rows, strict=True))
        self.assert_settles(*((row, whole) for row in rows))
        for row in (partner, other_partner):
            self.assertGreater(self.diagnose(row)["packets_out"], 0)
        self.want(*rows, newer)
        # pluto keeps the first SA for a pair, and charon uses the last.
        is_first = self.daemon == "libreswan"
        used, spare = (older, newer) if is_first else (newer, older)
        self.assert_settles(
            (used, whole), (spare, saying("DUPLICATE_SUBNETS", used["id"]))
        )
        self.assertGreater(self.diagnose(used)["packets_out"], 0)
        self.far.refuse(used)
        self.want(older, newer, partner)
        self.assert_settles((spare, whole), (partner, whole))

    def test_packets_around_the_mtu_and_far_above_it(self):
        row = tunnels.connection()
        self.start((row, row))
        self.assert_settles((row, whole))
        for size in (1300, 1380, 1400, 1420, 1440, 1472, 1473, 3000, 8000):
            # The first packet may only teach its sender the path's MTU.
            waiting.wait_until(
                lambda size=size: (
                    not self.look(row, size=size)[row["id"]].lost
                ),
                f"datagrams of {size} bytes",
                timeout=10,
            )


@selection.long("Daemons are slow to start in user-mode Linux.")
@guest.in_guest
class Vici12Test(_FarEnds, promise.PromiseTestCase):
    daemon = "vici"


@selection.long("Daemons are slow to start in user-mode Linux.")
@guest.in_guest
class Vici13Test(_FarEnds, promise.PromiseTestCase):
    daemon, release = "vici", 13


@selection.long("Daemons are slow to start in user-mode Linux.")
@guest.in_guest
class Stroke12Test(_FarEnds, promise.PromiseTestCase):
    daemon = "stroke"


@selection.long("Daemons are slow to start in user-mode Linux.")
@guest.in_guest
class Libreswan12Test(_FarEnds, promise.PromiseTestCase):
    daemon = "libreswan"


@selection.long("Daemons are slow to start in user-mode Linux.")
@guest.in_guest
class Libreswan13Test(_FarEnds, promise.PromiseTestCase):
    daemon, release = "libreswan", 13
