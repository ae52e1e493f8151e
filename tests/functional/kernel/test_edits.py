"""Edits under traffic, with the two ends changed one after the other."""

import contextlib
import itertools
import time

from tests.functional import selection
from tests.functional.kernel import gateways
from tests.functional.kernel import guest
from tests.functional.kernel import promise
from tests.functional.kernel import transit_bed
from tests.functional.kernel import tunnels
from tests.functional.kernel.promise import down
from tests.functional.kernel.promise import whole
from tools.lab import waiting

_NEW_KEY = "the bed's second key"
_WEAKER = {"encryption_algorithm": "aes-128"}
# The peer refuses these until it has them too.
_NEGOTIATED = {
    "ike": {"ikepolicy": _WEAKER},
    "esp": {"ipsecpolicy": _WEAKER},
    "pfs": {"ipsecpolicy": {"pfs": "group15"}},
    "both": {"ikepolicy": {"pfs": "group15"}, "ipsecpolicy": _WEAKER},
    "key": {"psk": _NEW_KEY},
}
_TIMERS = {
    "ike-life": {"ikepolicy": {"lifetime_value": 7200}},
    "esp-life": {"ipsecpolicy": {"lifetime_value": 7200}},
    "dpd": {"dpd_interval": 10},
    "timeout": {"dpd_timeout": 90},
}
_KINDS = {
    "v2": {},
    "v1": {"ike": {"ike_version": "v1"}},
    "answers": {"initiator": "response-only"},
}


def _edited(row, changes):
    new = gateways.differing(row, changes)
    return _rotated(row) if "psk" in changes else new


def _rotated(row, grace_period=3600):
    return row | {
        "psk": _NEW_KEY,
        "previous_psk": row["psk"],
        "previous_psk_expires_at": time.time() + grace_period,
    }


def pending(seen):
    is_pending = (seen.status, seen.code) == ("ACTIVE", "CHANGE_PENDING")
    return is_pending and not seen.lost


class _Edits:
    @property
    def is_seamless(self):
        return self.daemon == "vici"

    def start(self, *rows):
        self.far.accept(*rows)
        self.want(*rows)
        answering = [r for r in rows if r["initiator"] == "response-only"]
        self.assert_settles(*((row, promise.saying()) for row in answering))
        self.far.initiate(*answering)
        self.assert_settles(*((row, whole) for row in rows))

    @contextlib.contextmanager
    def losing_at_most(self, limit, rows, always=False):
        """IKEv1 and the other daemons may lose more, unless `always`."""
        with self.streaming(*rows) as lost:
            yield
        bound = [
            row["id"]
            for row in rows
            if always
            or (self.is_seamless and row["ikepolicy"]["ike_version"] == "v2")
        ]
        self.assertEqual({}, {k: lost[k] for k in bound if lost[k] > limit})

    def rows(self, edits, kinds=_KINDS, **more):
        cases = itertools.product(edits, kinds)
        return [
            (
                tunnels.connection(
                    slot, id=f"{name}-{kind}", **_KINDS[kind], **more
                ),
                edits[name],
            )
            for slot, (name, kind) in enumerate(cases, 1)
        ]

    def check_edits(self, cases, ours_first):
        bystander = tunnels.connection(0)
        old = [row for row, _ in cases]
        new = [_edited(*case) for case in cases]
        self.start(bystander, *old)
        before = set().union(*map(self.far.spis, old))

        def has_old_sas(row):
            # With IKEv1, a new IKE SA takes over the IPsec SAs of the old one.
            is_v2 = row["ikepolicy"]["ike_version"] == "v2"
            has_two = self.is_seamless and len(self.far.ike_sas(row)) > 1
            return is_v2 and (before & self.far.spis(row) or has_two)

        with (
            self.losing_at_most(0, [bystander], always=True),
            self.losing_at_most(1, old),
        ):
            if ours_first:
                self.want(bystander, *new)
                self.assert_waits(new)
            self.far.accept(*new)
            self.want(bystander, *new)
            if not self.is_seamless:
                # Until the edit is applied, the old tunnels look whole.
                rotated = [row for row in new if "previous_psk" in row]
                self.assert_settles(*((row, pending) for row in rotated))
            self.call_until_up(*zip(new, new, strict=True))
            self.assert_settles(*((row, whole) for row in new))
            waiting.wait_until(
                lambda: not any(map(has_old_sas, new)), "the old SAs to end"
            )

    def assert_waits(self, rows):
        refused = [
            r for r in rows if r["id"].rpartition("-")[0] in _NEGOTIATED
        ]
        if not self.is_seamless:
            refused = [row for row in refused if "previous_psk" in row]
        self.assert_settles(*((row, pending) for row in refused))
        # Neither a new agent nor further attempts may end the old SAs.
        self.start_agent()
        time.sleep(4)
        self.assert_settles(*((row, pending) for row in refused))

    def call_until_up(self, *ends):
        """Take pairs of our row and the far end's, which keeps calling.

        Without old SAs, these daemons wait for that after most edits.
        """

        def all_up():
            found = self.look(*(ours for ours, _ in ends))
            late = [far for ours, far in ends if not whole(found[ours["id"]])]
            self.far.call_again(*late)
            return not late

        if not self.is_seamless:
            waiting.wait_until(all_up, "the tunnels", timeout=120, interval=8)

    def test_our_end_first(self):
        edits = _NEGOTIATED | _TIMERS
        if not self.is_seamless:
            edits = {name: edits[name] for name in ("both", "key", "dpd")}
        self.check_edits(self.rows(edits), ours_first=True)

    def test_far_end_first(self):
        self.check_edits(self.rows(_NEGOTIATED), ours_first=False)

    def test_subnets_come_and_go(self):
        rows = [
            row for row, _ in self.rows({"nets": {}}, ["v2", "v1"], subnets=2)
        ]
        fewer = [row | {"peer_cidrs": row["peer_cidrs"][:1]} for row in rows]
        least = [r | {"local_cidrs": r["local_cidrs"][:1]} for r in fewer]
        self.start(*fewer)
        with self.losing_at_most(0, least):
            for wanted in (rows, least, rows):
                self.far.accept(*wanted)
                self.want(*wanted)
                self.assert_settles(*((row, whole) for row in wanted))
                self.assert_carries_only(rows, wanted)
                self.start_agent()
                self.assert_carries_only(rows, wanted)

    def assert_carries_only(self, rows, wanted):
        corners = set().union(*map(promise.corners, wanted))

        def carried():
            found = self.look(*rows).values()
            return set().union(*(seen.carried for seen in found))

        waiting.wait_until(lambda: carried() == corners, "only those subnets")

    def test_what_takes_access_away_does_not_wait(self):
        edits = {
            "key": {"psk": _NEW_KEY},
            "id": {"peer_id": "@other"},
            "local": {"local_id": "@other"},
            "off": {"admin_state_up": False},
            "reset": {},
        }
        cases = self.rows(edits, ["v2", "v1"])
        self.start(*(row for row, _ in cases))
        cases = [
            (gateways.differing(row, _NEGOTIATED["esp"]), changes)
            for row, changes in cases
        ]
        self.want(*(row for row, _ in cases))
        judge = pending if self.is_seamless else down()
        self.assert_settles(*((row, judge) for row, _ in cases))
        new = [row | changes for row, changes in cases]
        self.want(*new)
        for row in new[-2:]:
            self.agent.reset(transit_bed.ROUTER, row["id"])
        self.assert_settles(*((row, down()) for row in new), timeout=15)

    def test_either_key_works_after_a_crash_until_the_time_is_over(self):
        cases = self.rows({"old": {}, "new": {}, "late": {}}, ["v2", "v1"])
        old = [row for row, _ in cases]
        self.start(*old)
        rows = list(map(_rotated, old))
        self.want(*rows)
        self.assert_settles(*((row, pending) for row in rows))
        self.agent.remove(transit_bed.ROUTER, timeout=30)
        self.far.accept(*rows[2:4])
        self.start_agent()
        self.assert_settles(
            *((row, whole) for row in rows[2:4]),
            *((row, pending) for row in rows[:2] + rows[4:]),
        )
        late = [_rotated(row, grace_period=3) for row in old[4:]]
        self.want(*rows[:4], *late)
        self.assert_settles(*((row, down()) for row in late))

    def test_twin_takes_over(self):
        edits = {
            "mtu": {"mtu": 1400},
            "lax": {"dpd_interval": 60},
            "strict": {"dpd_interval": 10},
            "key": {"psk": _NEW_KEY},
        }
        cases = self.rows(edits)
        old = [row for row, _ in cases]
        twins = [
            row | changes | {"id": f"twin-{row['id']}"}
            for row, changes in cases
        ]
        rekeyed = [twin for twin in twins if twin["psk"] == _NEW_KEY]
        self.start(*old)
        with self.losing_at_most(0, old[-len(rekeyed) :], always=True):
            self.want(*old, *rekeyed)
            self.assert_settles(
                *((row, whole) for row in old),
                *((twin, promise.not_active) for twin in rekeyed),
            )
            time.sleep(5)
        with self.losing_at_most(1, old):
            theirs = [row | changes for row, changes in cases]
            self.far.accept(*theirs)
            self.want(*old, *twins)
            ends = list(zip(twins, theirs, strict=True))
            self.call_until_up(*ends[-len(rekeyed) :])
            self.wait_for("ACTIVE", *twins)
            self.want(*twins)
            time.sleep(2)
            self.call_until_up(*ends)
            self.assert_settles(*((twin, whole) for twin in twins))

    def test_additional_proposals_in_both_roles(self):
        more = [
            {
                "encryption_algorithm": cipher,
                "auth_algorithm": "sha512",
                "pfs": "group14",
            }
            for cipher in ("aes-192", "aes-128")
        ]
        cases = self.rows({"more": {}})
        theirs = [
            gateways.differing(
                row, {"ikepolicy": more[1], "ipsecpolicy": more[0]}
            )
            for row, _ in cases
        ]
        offer = {"additional_proposals": more}
        ours = [
            gateways.differing(row, {"ikepolicy": offer, "ipsecpolicy": offer})
            for row, _ in cases
        ]
        self.far.accept(*theirs)
        self.want(*ours)
        self.assert_settles((ours[-1], promise.saying()))
        self.far.initiate(theirs[-1])
        self.assert_settles(*((row, whole) for row in ours))


@selection.long("Daemons are slow to start in user-mode Linux.")
@guest.in_guest
class Vici12Test(_Edits, promise.PromiseTestCase):
    daemon = "vici"


@selection.long("Daemons are slow to start in user-mode Linux.")
@selection.ci(
    "These guard the promise that an edit loses no packet.",
    "test_our_end_first",
    "test_subnets_come_and_go",
    "test_what_takes_access_away_does_not_wait",
)
@guest.in_guest
class Vici13Test(_Edits, promise.PromiseTestCase):
    daemon, release = "vici", 13


@selection.long("Daemons are slow to start in user-mode Linux.")
@guest.in_guest
class Stroke12Test(_Edits, promise.PromiseTestCase):
    daemon = "stroke"


@selection.long("Daemons are slow to start in user-mode Linux.")
@guest.in_guest
class Libreswan13Test(_Edits, promise.PromiseTestCase):
    daemon, release = "libreswan", 13
