"""A catalogue of far ends that behave as common gateways do.

Each is a plain strongSwan that imitates one habit, and not a vendor's device.
A gateway turns one of our connections into the rows that each end gets.
"""

import dataclasses
import ipaddress
import itertools

from tests.functional.kernel import tunnels

NO_PFS = {"pfs": "none"}


@dataclasses.dataclass
class Pairing:
    ours: list
    theirs: dict
    # Whether the far end initiates too.
    calls: bool = False
    # Whether it closes an IPsec SA as soon as there is a newer one.
    keeps_one_sa: bool = False
    # Whether it has smaller subnets than we have.
    narrows: bool = False
    # The subnets of ours that it does not have at all.
    lacks: tuple = ()


def differing(row, changes):
    """Copy a row. The changes to a policy are merged into it."""
    return row | {
        name: row[name] | value if isinstance(value, dict) else value
        for name, value in changes.items()
    }


def halves(cidr):
    return [str(half) for half in ipaddress.ip_network(cidr).subnets()]


def phase_2_entries(row, own_cidrs=None):
    own_cidrs = own_cidrs or row["peer_cidrs"]
    pairs = itertools.product(own_cidrs, row["local_cidrs"])
    return row | {"far_children": [([own], [ours]) for own, ours in pairs]}


def one_ike_sa(row):
    """Each of its subnets is a connection of ours, with timers of its own."""
    first, second = ([cidr] for cidr in row["peer_cidrs"])
    timers = {"dpd_interval": 20, "ikepolicy": {"lifetime_value": 7200}}
    other = {"id": f"{row['id']}-2", "peer_cidrs": second}
    return Pairing(
        [row | {"peer_cidrs": first}, differing(row, timers | other)],
        phase_2_entries(row) | {"far_ike": {"unique": "replace"}},
    )


def phase_2_per_pair(row):
    return Pairing([row], phase_2_entries(row))


def single_sa(row):
    children = [(row["peer_cidrs"], row["local_cidrs"])]
    return Pairing([row], row | {"far_children": children}, keeps_one_sa=True)


def narrowing(row):
    """It has all of our subnet, in three entries."""
    row = row | {"peer_cidrs": row["peer_cidrs"][:1]}
    lower, upper = halves(row["peer_cidrs"][0])
    theirs = phase_2_entries(row, [lower, *halves(upper)])
    return Pairing([row], theirs, narrows=True)


def wrong_mask(row):
    row = row | {"peer_cidrs": row["peer_cidrs"][:1]}
    lower, upper = halves(row["peer_cidrs"][0])
    theirs = phase_2_entries(row, [lower])
    return Pairing([row], theirs, narrows=True, lacks=(upper,))


def no_pfs(row):
    row = differing(row, {"ipsecpolicy": NO_PFS})
    return Pairing([row], phase_2_entries(row))


def reauthenticating(row):
    timers = {"reauth_time": 25, "rekey_time": 0, "over_time": 10}
    theirs = phase_2_entries(row) | {"far_ike": timers | {"rand_time": 0}}
    return Pairing([row], theirs, calls=True)


def idle_closing(row):
    theirs = phase_2_entries(row) | {"far_child": {"inactivity": 15}}
    return Pairing([row], theirs)


def behind_nat(row):
    row = tunnels.behind_nat(row)
    theirs = phase_2_entries(row) | {"far_ike": {"dpd_delay": 2}}
    return Pairing([row | {"initiator": "response-only"}], theirs, calls=True)


CATALOGUE = (
    *(one_ike_sa, phase_2_per_pair, single_sa, narrowing, wrong_mask),
    *(no_pfs, reauthenticating, idle_closing, behind_nat),
)
