"""Request bodies with repeated, overlapping and oddly written values."""

import itertools

from tests.functional.api import case

_TEXTS = (
    *("", " ", "a b", " a ", "a\tb", "a\nb", "a\x00b", "é", "\N{KEY}"),
    *("x" * 255, "x" * 256, None, 7),
)
_BOOLEANS = (True, False, "true", "FALSE", "1", 0, "yes", None)
_NUMBERS = (0, 1, 59, 60, 67, 68, "1400", " 1400", 1400.0, 1400.5, 65536, -1)
_LIFETIMES = (
    *(None, {}, {"units": "seconds"}, {"units": "kilobytes", "value": 600}),
    *({"value": value} for value in (*_NUMBERS, 2**31 - 1, 2**31)),
)
_IDENTITIES = (
    *("203.0.113.9", "2001:DB8::9", "gw.example.", "@gw", "a@b", "a+b@c"),
    *("CN=gw", "C=CH, O=A & B", "O=Müller", "keyid:branch7", "@#0a", "#0a"),
    *("@[branch7]", "%any", "*", "*.example", "my office", '"gw"', "gw_1"),
    *("10.0.0.0/8", "gw:1", "gw(1)", "", " gw ", "é", None),
)
_ADDRESSES = (
    *("203.0.113.9", " 203.0.113.9", "2001:DB8::9", "0.0.0.0", "::", "%any"),
    *(
        "203.0.113.09",
        "203.0.113",
        "3405803785",
        "203.0.113.9/32",
        "localhost",
    ),
    *("fe80::1%eth0", "::ffff:203.0.113.9", "127.0.0.1", "224.0.0.1", ""),
)
_CIDRS = (
    *("10.2.0.0/24", "10.2.0.5/24", "10.2.0.0/25", "10.2.0.0/16", "10.2.0.1"),
    *("10.2.0.0/255.255.255.0", "10.2.0.0/0.0.0.255", "10.2.0.0/0.0.0.0"),
    *("10.2.0.0/024", "10.2/16", "010.2.0.0/24", " 10.2.0.0/24", "0.0.0.0/0"),
    *("10.1.0.0/24", "10.1.1.0/24", "10.1.0.0/16", "10.1.1.128/25"),
    *("169.254.0.0/24", "fd00:2::/64", "FD00:2::/64", "fd00:2:0::/64", "::/0"),
)
_CIDR_LISTS = (
    *([], None, "10.2.0.0/24"),
    *([cidr] for cidr in _CIDRS),
    *([first, cidr] for first in ("10.2.0.0/24",) for cidr in _CIDRS),
    *(["fd00:2::/64", cidr] for cidr in _CIDRS[-4:]),
    [f"10.3.{n // 2}.{n % 2 * 128}/25" for n in range(256)],
)
_DPDS = (
    *(None, {}, {"action": "HOLD"}, {"action": "disabled", "interval": 0}),
    *({"interval": value} for value in (0, "5", 120, 121, 5.5)),
    {"action": "disabled", "interval": 0, "timeout": 0},
    {"timeout": 2**31},
)
_LABELS = {"name": _TEXTS, "description": _TEXTS}
_POLICY = _LABELS | {
    "auth_algorithm": ("sha1", "SHA256", "aes-xcbc", "aes-cmac", ""),
    "encryption_algorithm": (
        "3des",
        "AES-256",
        "aes-128-ctr",
        "aes-128-ccm-8",
    ),
    "pfs": ("group2", "Group14", "group31", "none", "", None),
    "lifetime": _LIFETIMES,
}
_VALUES = {
    case.IKE_POLICIES: _POLICY
    | {
        "ike_version": ("v1", "V2", 2),
        "phase1_negotiation_mode": ("main", "aggressive", "Main"),
    },
    case.IPSEC_POLICIES: _POLICY
    | {
        "transform_protocol": ("esp", "ah", "ah-esp"),
        "encapsulation_mode": ("tunnel", "transport"),
    },
    case.SERVICES: _LABELS
    | {
        "admin_state_up": _BOOLEANS,
        "subnet_id": (None, ""),
        "flavor_id": ("",),
    },
    case.GROUPS: _LABELS | {"endpoints": _CIDR_LISTS},
    case.CONNECTIONS: _LABELS
    | {
        "admin_state_up": _BOOLEANS,
        "psk": _TEXTS,
        "mtu": _NUMBERS,
        "dpd": _DPDS,
        "initiator": ("response-only", "Bi-Directional"),
        "peer_id": _IDENTITIES,
        "local_id": _IDENTITIES[::3],
        "peer_address": _ADDRESSES,
        "peer_cidrs": _CIDR_LISTS,
    },
}


def single_fields():
    """Give each collection, field and value. The rest is to be valid."""
    for collection, by_field in _VALUES.items():
        for field, values in by_field.items():
            for value in values:
                yield collection, field, value


def groups(subnet_ids):
    """Give the type and the endpoints of groups that hold no CIDRs."""
    first, second = subnet_ids
    spellings = (first, second, first.upper(), first.replace("-", ""))
    for kind in ("subnet", "network", "router"):
        yield from ((kind, [first, other]) for other in spellings)
    yield from (("vlan", each) for each in ([1], ["1", "01"], ["1-5", "3"]))


def policy_pairs():
    """Give the fields of an IKE and an IPsec policy, for a connection."""
    ike = (
        {},
        {"encryption_algorithm": "aes-128-gcm-16"},
        {"ike_version": "v2"},
    )
    ipsec = (
        *({}, {"encapsulation_mode": "transport"}),
        *({"transform_protocol": each} for each in ("ah", "ah-esp")),
    )
    return itertools.product(ike, ipsec)


# How a second connection differs from the first.
SECOND_CONNECTIONS = (
    {},
    {"name": "twin"},
    {"psk": "another"},
    {"peer_id": "other"},
    {"peer_address": "203.0.113.10"},
    {"peer_cidrs": ["10.2.0.0/16"]},
    {"peer_cidrs": ["10.2.0.0/24", "10.3.0.0/24"]},
)
