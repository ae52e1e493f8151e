"""The routers that the packet-path test goes through, one after another."""

import dataclasses
import random

from tests.functional.paths import model
from tests.functional.paths.model import Connection

PEERS = 4
A, B, C = (f"10.60.{number}.0/24" for number in range(3))
A6, B6 = "fd00:60::/64", "fd00:60:1::/64"
# Each has a VM. The one in C sends nothing, and is the next hop of routes.
SUBNETS = (A, B, C, A6, B6)
SOURCES = (A, B, A6, B6)
APPLIANCE = model.in_subnet(C)

# Every far end has these addresses, and so one in each peer CIDR.
BEHIND_PEERS = (
    *("10.9.1.5", "10.9.1.200", "10.9.2.5", "10.9.3.5", "10.10.1.5"),
    *("10.99.0.5", "10.60.2.250", "203.0.113.5"),
    *("fd00:9:1::5", "fd00:9:2::5", "2001:db8:99::5"),
)
# The first two are the external network's own gateway.
TARGETS = (
    *("172.24.4.1", "2001:db8:e::1"),
    *(address for address in BEHIND_PEERS if address != "10.60.2.250"),
)
PEER_CIDRS = {
    (A, B): (
        *("0.0.0.0/0", "0.0.0.0/1", "128.0.0.0/1", "10.0.0.0/8"),
        *("10.9.0.0/16", "10.9.1.0/24", "10.9.1.0/25", "10.9.2.0/24"),
        *("10.10.1.0/24", "172.24.0.0/16", "203.0.113.0/24", C),
    ),
    (A6, B6): ("::/0", "fd00::/8", "fd00:9::/32", "fd00:9:1::/64"),
}
# They do not overlap, as a distributed router ignores those to the outside.
_ROUTES = ("10.9.1.0/25", "10.9.2.0/24", "10.10.0.0/15", "fd00:9:1::/80")

EMPTY = model.Router((None,) * PEERS)

_EVERYTHING = Connection((A,), ("0.0.0.0/0",))
_EVERYTHING_V6 = Connection((A6,), ("::/0",))
_BRANCH = Connection((A, B), ("10.9.1.0/24", "10.10.1.0/24"))
ROUTED = frozenset(
    {
        ("10.9.1.0/25", model.PLAIN),
        ("10.9.2.0/24", APPLIANCE),
        ("10.10.0.0/15", APPLIANCE),
    }
)


def _in_state(connection, state):
    return dataclasses.replace(connection, state=state)


# These cover each clause of the rule, whatever the seed brings.
CHOSEN = (
    model.Router(
        (
            _EVERYTHING,
            _BRANCH,
            _EVERYTHING_V6,
            Connection((A6,), ("fd00:9:1::/64",), model.WRONG_KEY),
        ),
        ROUTED,
        frozenset({A, B}),
    ),
    model.Router(
        (
            _EVERYTHING,
            _in_state(_BRANCH, model.WRONG_KEY),
            _in_state(_EVERYTHING_V6, model.DISABLED),
            Connection((A,), ("10.9.2.0/24",), model.DISABLED),
        ),
        ROUTED,
        frozenset({A}),
    ),
    model.Router(
        (
            Connection((A, B), ("10.9.0.0/16", "172.24.0.0/16")),
            _in_state(_BRANCH, model.UNREADABLE),
            Connection((A,), ("10.9.2.0/24", C)),
            Connection((A,), ("10.9.2.0/24", C), model.WRONG_KEY),
        ),
        frozenset({("10.9.2.0/24", model.PLAIN)}),
        frozenset({B}),
    ),
)


def sequence(seed, random_rounds):
    """Yield each router, and whether to kill its daemon once it is built."""
    yield from zip(CHOSEN, (False, True, False), strict=True)
    chance, router = random.Random(seed), CHOSEN[-1]
    for _ in range(random_rounds):
        router = _changed(chance, router)
        yield router, chance.random() < 0.3
    yield EMPTY, False


def _changed(chance, router):
    routes = {
        (cidr, chance.choice([model.PLAIN, APPLIANCE]))
        for cidr in chance.sample(_ROUTES, chance.randint(0, 3))
    }
    return model.Router(
        tuple(_next(chance, each) for each in router.connections),
        frozenset(
            (cidr, model.PLAIN if ":" in cidr else via)
            for cidr, via in sorted(routes)
        ),
        frozenset(chance.sample((A, B), chance.randint(0, 2))),
    )


def random_state(chance):
    return chance.choices(
        (model.UP, model.WRONG_KEY, model.DISABLED, model.UNREADABLE),
        weights=(5, 2, 1, 1),
    )[0]


def _next(chance, connection):
    state = random_state(chance)
    roll = chance.random()
    if roll < 0.15:
        return None
    if connection and roll < 0.55:
        return _in_state(connection, state) if roll < 0.35 else connection
    (subnets,) = chance.choices(list(PEER_CIDRS), weights=(3, 1))
    local, peer = (
        tuple(chance.sample(pool, chance.randint(1, 2)))
        for pool in (subnets, PEER_CIDRS[subnets])
    )
    return Connection(local, peer, state)
