"""The arguments that several commands take, and the types of their values."""

import argparse
from collections.abc import Iterable
import ipaddress
from typing import Any

from neutron_vpnaas_client import _rest

PROPOSAL = "<encryption>,<authentication>,<pfs>"
PROPOSAL_FIELDS = ("encryption_algorithm", "auth_algorithm", "pfs")
KEY_EXCHANGES = ("mlkem512", "mlkem768", "mlkem1024")
BGP_FIELDS = (
    *("local_asn", "peer_asn", "hold_time", "max_prefixes"),
    *("bfd", "multipath"),
)


def add_connection(parser: Any) -> Any:
    parser.add_argument(
        "connection",
        metavar="<connection>",
        help="IPsec site connection (name or ID)",
    )
    return parser


def add_connections(parser: Any) -> Any:
    parser.add_argument(
        "connections",
        metavar="<connection>",
        nargs="*",
        help="Only these (name or ID)",
    )
    return parser


def add_verbatim(parser: Any) -> None:
    parser.add_argument(
        "--verbatim",
        action="store_true",
        help="Keep a key file's spaces, inner line breaks and NUL bytes",
    )


def add_bgp(parser: Any, fields: Iterable[str] = BGP_FIELDS) -> None:
    number = {"metavar": "<number>", "type": int}
    an_asn = {"metavar": "<asn>", "type": asn}
    switch = {"action": argparse.BooleanOptionalAction}
    options: dict[str, tuple[dict[str, Any], str]] = {
        "local_asn": (an_asn, "This cloud's AS number"),
        "peer_asn": (an_asn, "The far end's AS number"),
        "hold_time": (number, "BGP's hold time, in seconds"),
        "max_prefixes": (number, "The most prefixes to learn on a tunnel"),
        "bfd": (switch, "Notice a silent tunnel within a second, by BFD"),
        "multipath": (switch, "Use both tunnels for routes that are as good"),
    }
    for field in fields:
        kind, text = options[field]
        parser.add_argument(f"--{field.replace('_', '-')}", help=text, **kind)


def given(args: argparse.Namespace, fields: Iterable[str]) -> _rest.Resource:
    """Give the values of those options that the user has set."""
    values = {field: getattr(args, field, None) for field in fields}
    return {name: value for name, value in values.items() if value is not None}


def proposal(text: str) -> dict[str, str]:
    words = text.lower().replace(",", " ").split()
    if len(words) != len(PROPOSAL_FIELDS):
        raise argparse.ArgumentTypeError(
            f"'{text}' is not three algorithms, such as aes-128,sha256,group14"
        )
    return dict(zip(PROPOSAL_FIELDS, words, strict=True))


def key_exchange(text: str) -> str:
    """Read mlkem768, or the standard's spelling ML-KEM-768."""
    return text.strip().lower().replace("-", "").replace("_", "")


def asn(text: str) -> int:
    """Read 65001, AS65001, or the dotted form of a large one, as in 1.10."""
    high, dot, low = text.strip().upper().removeprefix("AS").partition(".")
    if dot and not 0 <= int(low) < 2**16:
        raise ValueError(text)
    return int(high) * 2**16 + int(low) if dot else int(high)


def address(text: str) -> str:
    """Read an inside address, which clouds show with a prefix length."""
    return str(ipaddress.ip_interface(text.strip()).ip)
