"""What SAs carry of a connection's subnets, checked address by address."""

import dataclasses
import ipaddress
import itertools
import unittest

import hypothesis
from hypothesis import strategies as st

from neutron_vpnaas.model import _coverage
from tests.unit.agent import fakes

_NETWORKS = st.builds(
    lambda host, length: ipaddress.ip_network((host, length), strict=False),
    st.integers(0, 15),
    st.integers(28, 32),
)
_SIDES = st.lists(_NETWORKS, min_size=1, max_size=3, unique=True).map(tuple)


@dataclasses.dataclass(frozen=True)
class Sa:
    local: tuple
    peer: tuple
    has_ports: bool = False


def addresses(local, peer):
    sides = (itertools.chain(*side) for side in (local, peer))
    return set(itertools.product(*sides))


class CoverageTest(unittest.TestCase):
    @fakes.seeded
    @hypothesis.given(
        _SIDES, _SIDES, st.lists(st.builds(Sa, _SIDES, _SIDES, st.booleans()))
    )
    def test_missing_is_exactly_what_no_sa_carries(self, local, peer, sas):
        shortfall = _coverage.Coverage(local, peer).shortfall(sas)
        carried = (
            addresses(sa.local, sa.peer) for sa in sas if not sa.has_ports
        )
        missing = (addresses([near], [far]) for near, far in shortfall.missing)
        self.assertEqual(
            addresses(local, peer).difference(*carried), set().union(*missing)
        )
        for near, far in itertools.product(local, peer):
            own = addresses([near], [far])
            has_sa = any(own & addresses(sa.local, sa.peer) for sa in sas)
            self.assertEqual(has_sa, (near, far) not in shortfall.absent)

    def test_rest_of_the_internet_is_named_in_few_parts(self):
        local, anywhere, agreed = (
            (ipaddress.ip_network(cidr),)
            for cidr in ("fd00:1::/64", "::/0", "fd00:9::/64")
        )
        shortfall = _coverage.Coverage(local, anywhere).shortfall(
            [Sa(local, agreed)]
        )
        self.assertEqual(64, len(shortfall.missing))
