"""Negotiate every algorithm with every daemon, and write the manual's table.

Each value is tried with each far end that has it, as initiator and as
responder. A value that the agent refuses must give ERROR.
"""

import collections
import itertools
import sys

from neutron_vpnaas.ike import libreswan as libreswan_words
from neutron_vpnaas.ike import strongswan as strongswan_words
from tests.functional.kernel import farends
from tests.functional.kernel import guest
from tests.functional.kernel import transit_bed
from tests.functional.kernel import tunnels
from tools.lab import lab
from tools.lab import venvs

_TABLE = venvs.CHECKOUT / "docs/algorithm-table.csv"
_DAEMONS = ("vici", "stroke", "libreswan")
_FAR_ENDS = {"vici": farends.StrongSwan, "libreswan": farends.Libreswan}
_MODES = ["", "-ctr"] + [
    f"-{mode}-{tag}" for mode in ("gcm", "ccm") for tag in (8, 12, 16)
]
_VALUES = {
    "encryption_algorithm": ["3des"]
    + [f"aes-{bits}{mode}" for mode in _MODES for bits in (128, 192, 256)],
    "auth_algorithm": [
        *("sha1", "sha256", "sha384", "sha512", "aes-xcbc", "aes-cmac")
    ],
    "pfs": [f"group{number}" for number in (2, 5, *range(14, 32))],
}
_VERSIONS = ("v1", "v2")
_PLACES = ("IKE", "ESP", "AH")
# Debian builds Libreswan without these, which only the daemon can tell.
_NOT_BUILT = ("group2", "group22", "group23", "group24")


def _row(slot, version, settings):
    """`settings` has a value for each (place, field)."""
    policies = collections.defaultdict(dict)
    for (place, field), value in settings.items():
        policies["ike" if place == "IKE" else "ipsec"][field] = value
        if place == "AH":
            policies["ipsec"]["transform_protocol"] = "ah"
    policies["ike"]["ike_version"] = version
    return tunnels.connection(slot, **policies)


def _runs(daemon, version, place, field, value):
    connection = farends.as_model(_row(0, version, {(place, field): value}))
    if daemon != "libreswan":
        return not strongswan_words.refusal(connection, False)
    return not libreswan_words.refusal(connection) and value not in _NOT_BUILT


def _cells():
    for place, field in itertools.product(_PLACES, _VALUES):
        if place != "AH" or field == "auth_algorithm":
            yield from ((place, field, value) for value in _VALUES[field])


def _cover(daemon, far, version):
    """Settings that use each common value, and in which each has an effect."""
    queues = collections.defaultdict(list)
    for place, field, value in _cells():
        if all(_runs(d, version, place, field, value) for d in (daemon, far)):
            queues[place, field].append(value)
    hashes = queues.pop(("AH", "auth_algorithm"))
    # The first ciphers need a hash, and there are more of those than hashes.
    rows = itertools.zip_longest(*queues.values())
    return [
        {key: value for key, value in zip(queues, row, strict=True) if value}
        for row in rows
    ] + [{("AH", "auth_algorithm"): value} for value in hashes]


class _Round(transit_bed.TransitTestCase):
    def __init__(self, daemon, far, version, failures):
        super().__init__()
        self.daemon, self._far, self._version = daemon, far, version
        self._failures = failures

    def runTest(self):
        self.start_far_end(_FAR_ENDS[self._far])
        self.start_agent()
        cases = _cover(self.daemon, self._far, self._version) * 2
        rows = [_row(n, self._version, case) for n, case in enumerate(cases)]
        for row in rows[len(rows) // 2 :]:
            row["initiator"] = "response-only"
        failed = self.bring_up(*rows, timeout=240)
        self._failures += [
            f"{self.daemon} against {self._far}, {self._version}, "
            f"{row['initiator']}: {case}"
            for row, case in zip(rows, cases, strict=True)
            if row["id"] in failed
        ]
        refused = [
            {(place, field): value}
            for place, field, value in _cells()
            if not _runs(self.daemon, self._version, place, field, value)
        ]
        if refused and self._far == "vici":
            more = [
                _row(slot, self._version, case)
                for slot, case in enumerate(refused, start=len(rows))
            ]
            self.want(*rows, *more)
            self.wait_for("ERROR", *more, timeout=120)


def _in_guest():
    guest.log_to_output()
    failures = []
    for combination in itertools.product(_DAEMONS, _FAR_ENDS, _VERSIONS):
        result = _Round(*combination, failures).run()
        failures += [text for _, text in result.errors + result.failures]
        print("==", *combination, len(failures), "failures", flush=True)
    guest.save(failures)


def _table():
    columns = list(itertools.product(("vici", "libreswan"), _VERSIONS))
    grouped = collections.defaultdict(list)
    for field, values in _VALUES.items():
        for value in values:
            cells = tuple(
                " ".join(
                    place
                    for place, *cell in _cells()
                    if cell == [field, value]
                    and _runs(daemon, version, place, field, value)
                )
                or "none"
                for daemon, version in columns
            )
            grouped[field, cells].append(f"``{value}``")
    return "".join(
        ",".join([" ".join(values), *cells]) + "\n"
        for (_, cells), values in grouped.items()
    )


def _on_host():
    with lab.Lab() as owner:
        results = guest.run_everywhere(owner, __spec__.name, timeout=5400)
        failures = [
            f"Debian {release}: {failure}"
            for release, found in results.items()
            for failure in found
        ]
        if failures:
            owner.keep_logs()
            sys.exit("\n".join(failures))
    _TABLE.write_text(_table())
    print(f"All as in {_TABLE}")


if __name__ == "__main__":
    _in_guest() if guest.IS_GUEST else _on_host()
