"""The routers and far ends of the packet-path test for route-based VPNs.

The first three peers are route-based, and the last is policy-based.
"""

import dataclasses
import random

from tests.functional.paths import model
from tests.functional.paths import proof
from tests.functional.paths import routers
from tests.functional.paths.routers import A6
from tests.functional.paths.routers import B6
from tests.functional.paths.routers import A
from tests.functional.paths.routers import B
from tests.functional.paths.routers import C
from tools.lab import routed

BGP, STATIC_ROUTES, BGP_V6, POLICY_BASED = range(routers.PEERS)
# These have the router's own subnets, and the network of the tunnels' ends.
_ANNOUNCED = {
    BGP: ("0.0.0.0/0", "10.9.1.0/24", "10.10.1.0/24", A, C, "172.24.4.0/24"),
    BGP_V6: ("::/0", "fd00:9:1::/64", B6),
}


def plan(number, address, cloud_address):
    """Give the settings of that peer's far end."""
    version = 6 if number == BGP_V6 else 4
    (tunnel,) = routed.tunnels_at([address], version, slot=number)
    return routed.Plan(
        cloud_address,
        [dataclasses.replace(tunnel, key=proof.KEY)],
        _ANNOUNCED.get(number, ()),
        None if number == STATIC_ROUTES else routed.Bgp(),
        cloud_cidrs=(A, B),
    )


def _connection(number, local, peer, state=model.UP):
    return model.Connection(
        local, peer, state, number != POLICY_BASED, _ANNOUNCED.get(number)
    )


def _router(*connections, floating_ips=(A,)):
    """Each connection is given by the arguments of _connection."""
    given = {each[0]: _connection(*each) for each in connections}
    return model.Router(
        tuple(map(given.get, range(routers.PEERS))),
        routers.ROUTED,
        frozenset(floating_ips),
    )


_BRANCH = BGP, (A,), ("10.9.0.0/16", "10.10.1.0/24")
# With ESP in user space, a route-based tunnel must be alone on its router.
_ALONE = (
    _router(_BRANCH, floating_ips=(A, B)),
    _router((*_BRANCH, model.WRONG_KEY)),
    _router((BGP, (B,), ("0.0.0.0/0",))),
    _router((BGP, (B,), ("0.0.0.0/0",), model.DISABLED)),
    _router((BGP_V6, (A6,), ("fd00::/8",))),
    _router((STATIC_ROUTES, (A, B), ("10.9.0.0/16", "172.24.0.0/16", C))),
    _router((STATIC_ROUTES, (A, B), ("10.9.0.0/16",), model.UNREADABLE)),
)
_TOGETHER = (
    _router(
        _BRANCH,
        (STATIC_ROUTES, (A, B), ("10.9.1.0/25", "203.0.113.0/24")),
        (BGP_V6, (A6,), ("::/0",)),
        (POLICY_BASED, (A, B), ("10.99.0.0/16",)),
    ),
    _router(
        (BGP, (A, B), ("0.0.0.0/0",)),
        (STATIC_ROUTES, (A,), ("10.9.1.0/25",), model.WRONG_KEY),
        (BGP_V6, (A6,), ("::/0",), model.UNREADABLE),
    ),
)


def alone(seed, random_rounds):
    """Yield as routers.sequence does, with one connection at a time."""
    yield from ((router, router == _ALONE[0]) for router in _ALONE)
    chance = random.Random(seed)
    for _ in range(random_rounds):
        number = chance.choice((BGP, BGP, STATIC_ROUTES, BGP_V6))
        subnets = (A6, B6) if number == BGP_V6 else (A, B)
        local, peer = (
            tuple(chance.sample(pool, chance.randint(1, 2)))
            for pool in (subnets, routers.PEER_CIDRS[subnets])
        )
        connection = number, local, peer, routers.random_state(chance)
        yield _router(connection), chance.random() < 0.3
    yield routers.EMPTY, False


def together(seed, random_rounds):
    """Yield routers that need XFRM interfaces, and then any random rounds."""
    yield from ((router, router == _TOGETHER[0]) for router in _TOGETHER)
    if random_rounds:
        yield from alone(seed, random_rounds)
