"""The steps of the packet-path test, whichever lab it runs in.

Each VM probes every target all the time. Listeners behind each peer, on the
external network and in each subnet say where the probes end.
"""

import collections
import functools
import os
import time

from tests.functional.paths import model
from tests.functional.paths import routers
from tools.lab import venvs
from tools.lab import waiting

KEY = "the lab's key"
SEED = int(os.environ.get("PATH_SEED", "1"))
PROBES = (
    "/usr/bin/python3",
    "-IS",
    f"{venvs.SOURCE}/tools/lab/guest/probes.py",
)
# A far end takes whichever subnets it is offered.
FAR_END = f"""
connections {{
  cloud {{
    version = 2
    proposals = aes256-sha256-modp2048
    local {{
      auth = psk
      id = ADDRESS
    }}
    remote {{
      auth = psk
    }}
    children {{
      any {{
        local_ts = 0.0.0.0/0, ::/0
        remote_ts = 0.0.0.0/0, ::/0
        esp_proposals = aes256-sha256-modp2048
      }}
    }}
  }}
}}
secrets {{
  ike-cloud {{
    secret = "{KEY}"
  }}
}}
"""
# A probe that has not been heard this long after it was sent is dropped.
_FLIGHT = 0.5


class Proof:
    """A test case inherits this, and supplies the lab.

    It has `is_ovn`, `vms` (an address by subnet), `start_probe(place,
    *arguments)`, which returns a function that reads the program's output,
    `change(before, after)`, `kill_daemon()` and `ping(subnet, target)`.
    """

    # The seconds that a change may take to show.
    patience = 60
    sequence = staticmethod(routers.sequence)

    def prove(self, random_rounds):
        self._rule = model.Rule(routers.SUBNETS, self.is_ovn)
        self._start_probes()
        before, self._old_routes = routers.EMPTY, set()
        self._settle(before, before, time.monotonic())
        for after, kills in self.sequence(SEED, random_rounds):
            since = time.monotonic()
            self.change(before, after)
            self._settle(before, after, since)
            if kills:
                since = time.monotonic()
                self.kill_daemon()
                self._settle(after, after, since)
            self._check_replies(after)
            self._old_routes.add(before.routes)
            before = after

    def _start_probes(self):
        places = [
            *map(model.at_peer, range(routers.PEERS)),
            *map(model.in_subnet, routers.SUBNETS),
        ]
        self._listeners = {p: self.start_probe(p, "listen") for p in places}
        self._listeners[model.PLAIN] = self.start_probe(
            model.PLAIN, "overhear"
        )
        self._senders, self._probes = {}, []
        for subnet in routers.SOURCES:
            source = self.vms[subnet]
            targets = [
                target
                for target in (*routers.TARGETS, *self.vms.values())
                if (":" in target) == (":" in source) and target != source
            ]
            self._probes += [(source, target) for target in targets]
            self._senders[source] = self.start_probe(
                model.in_subnet(subnet), "send", source, *targets
            )

    def _settle(self, before, after, since):
        """Wait for the right endings. None may be wrong on the way there."""
        story = f"\nSeed {SEED}.\nBefore: {before}\nAfter: {after}"
        final = {p: self._rule.endings(after, *p) for p in self._probes}
        between = functools.cache(
            functools.partial(
                self._rule.endings_between,
                *(before, after),
                old_routes=self._old_routes,
            )
        )
        deadline, good_rounds = time.monotonic() + self.patience, 0
        while good_rounds < 3:
            time.sleep(_FLIGHT)
            seen = self._endings(since)
            leaks = {
                f"{source} to {target} ended {place}"
                for (_, source, target, _), places in seen.items()
                for place in places - between(source, target)
            }
            self.assertEqual([], sorted(leaks), story)
            newest = {source: sent for sent, source, _, _ in sorted(seen)}
            wrong = [
                f"{source} to {target} ({kind}) ended {sorted(places)}, "
                f"not {sorted(final[source, target])}"
                for (sent, source, target, kind), places in seen.items()
                if sent == newest[source] and places - final[source, target]
            ]
            is_right = newest.keys() == self._senders.keys() and not wrong
            good_rounds = good_rounds + 1 if is_right else 0
            if time.monotonic() > deadline and not is_right:
                self.fail("\n".join([*wrong, story]))

    def _endings(self, since):
        """Give the places of each probe that has had time to arrive."""
        until = time.monotonic() - _FLIGHT
        heard = collections.defaultdict(set)
        for place, read in self._listeners.items():
            for line in _whole_lines(read())[1:]:
                sent, *rest = line.split()
                heard[float(sent), *rest].add(place)
        rounds = {
            source: [float(line) for line in _whole_lines(read())]
            for source, read in self._senders.items()
        }
        return {
            key: heard[key] or {model.DROPPED}
            for source, target in self._probes
            for sent in rounds[source]
            if since <= sent <= until
            for key in ((sent, source, target, k) for k in ("new", "lasting"))
        }

    def _check_replies(self, router):
        """Each tunnel also carries the answers."""
        peers = set(map(model.at_peer, range(routers.PEERS)))
        for subnet in routers.SOURCES:
            reached = {}
            for source, target in self._probes:
                if (
                    source == self.vms[subnet]
                    and target in routers.BEHIND_PEERS
                ):
                    places = self._rule.endings(router, source, target)
                    if places <= peers:
                        reached[min(places)] = target
            for target in reached.values():
                waiting.wait_until(
                    functools.partial(self.ping, subnet, target),
                    f"a reply from {target} to {subnet} on {router}",
                )


def rounds(usual):
    """Give the number of random rounds of a long run."""
    return int(os.environ.get("PATH_ROUNDS", usual))


def _whole_lines(text):
    return text.split("\n")[:-1]
