"""Read one value of a request body.

Each function returns the value to store, or raises ValueError with the
reason. Text comes back as typed, less surrounding spaces, because
Terraform plans a change whenever a reply differs from its input.
"""

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Mapping
import ipaddress
import re
import reprlib
from typing import Any
import unicodedata
import uuid

from oslo_utils import strutils

from neutron_vpnaas import model
from neutron_vpnaas.ike import limits
from neutron_vpnaas.model import _key_ids

Parser = Callable[[Any], Any]
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

MAX_TEXT = 255
# IKEv2 counts the traffic selectors of one side in a single byte.
MAX_LIST = 255
_MAX_ADDRESS = 64
# RFC 6793 and RFC 7300 keep these from use.
_RESERVED_ASNS = (23456, 65535)

# These stand for a peer that may have any address, of these IP versions.
ANY_PEER = {"%any": (4, 6), "%any6": (6,)}

_PLAIN_IDENTITY = re.compile(r"@*[\w.:/-][\w.@:/+-]*", re.ASCII)
_HOST_NAME = re.compile(r"(?:[\w-]{1,63}\.)*([\w-]{1,63})\.?", re.ASCII)
# Resolvers read a name that ends like this as a shortened IPv4 address.
_NUMBER = re.compile(r"\d+|0x[0-9a-f]*", re.IGNORECASE)


def _shown(value: object) -> str:
    return reprlib.repr(value)


def _string(value: object) -> str:
    """Check what holds for all text. The reason never quotes the value."""
    if not isinstance(value, str):
        raise ValueError("it must be a string")
    if len(value) > MAX_TEXT:
        raise ValueError(f"it is longer than {MAX_TEXT} characters")
    if any(unicodedata.category(char) == "Cs" for char in value):
        raise ValueError("it is not valid Unicode")
    return value


def _printable(value: object, *, also: str = "") -> str:
    text = _string(value)
    for char in text:
        if unicodedata.category(char) == "Cc" and char not in also:
            raise ValueError(f"it holds the control character {char!r}")
    return text


def _filled(text: str) -> str:
    if not text:
        raise ValueError("it is empty")
    return text


def line(value: object) -> str:
    return _printable(value)


def paragraph(value: object) -> str:
    return _printable(value, also="\t\r\n")


def word(value: object) -> str:
    return _filled(line(value).strip(" "))


def key(value: object) -> str:
    return _filled(_string(value))


def post_quantum_key(value: object) -> str:
    # RFC 8784 asks for 256 bits.
    if len(text := key(value)) < 32:
        raise ValueError("it is shorter than 32 characters")
    return text


def post_quantum_key_id(value: object) -> str:
    if why := limits.ppk_id_refusal(text := word(value)):
        raise ValueError(why)
    return text


def document(most_kib: int) -> Parser:
    """The text of a file. The reason never quotes it."""

    def parse(value: object) -> str:
        if not isinstance(value, str):
            raise ValueError("it must be a string")
        if len(value) > most_kib * 1024:
            raise ValueError(f"it is larger than {most_kib} KiB")
        return _filled(value)

    return parse


def boolean(value: object) -> bool:
    try:
        return strutils.bool_from_string(value, strict=True)
    except ValueError:
        raise ValueError(f"{_shown(value)} is not true or false") from None


def object_id(value: object) -> str:
    text = word(value)
    try:
        return str(uuid.UUID(text))
    except ValueError:
        raise ValueError(f"{_shown(text)} is not a valid UUID") from None


def identity(value: object) -> str:
    text = word(value)
    if (
        _PLAIN_IDENTITY.fullmatch(text)
        or model.DISTINGUISHED_NAME.fullmatch(text)
        or _key_ids.read(text)
    ):
        return text
    raise ValueError(
        f"{_shown(text)} is not an address, a name, user@host, a key id such "
        "as keyid:branch7 or keyid:#0a0b, or a distinguished name such as "
        "'O=Example, CN=gateway'"
    )


def is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    # A zone such as %eth0 means nothing on another machine.
    return "%" not in text


def address(value: object) -> str:
    text = word(value)
    if not is_address(text) or len(text) > _MAX_ADDRESS:
        hint = ", without a prefix length" if "/" in text else ""
        raise ValueError(f"{_shown(text)} is not a single IP address{hint}")
    return text


def as_number(value: object) -> int:
    if isinstance(value, str):
        value = re.sub(r"(?i)^ *AS", "", value)
    number: int = integer(1, 2**32 - 2)(value)
    if number in _RESERVED_ASNS:
        raise ValueError(f"{number} is a reserved AS number")
    return number


def host(value: object) -> str:
    text = word(value)
    if is_address(text) or text.lower() in ANY_PEER:
        return text
    try:
        name = _HOST_NAME.fullmatch(text.encode("idna").decode())
    except UnicodeError:
        name = None
    if not name or _NUMBER.fullmatch(name[1]):
        raise ValueError(
            f"{_shown(text)} is not an IP address or DNS name; "
            "for a peer whose address changes, use 0.0.0.0"
        )
    return text


def network(text: str) -> Network:
    """The network that a CIDR names, without its host bits."""
    start, slash, _ = text.partition("/")
    if slash and is_address(start) and len(text) <= 64:
        try:
            return ipaddress.ip_network(text, strict=False)
        except ValueError:
            pass
    raise ValueError(f"{_shown(text)} is not a CIDR such as 10.0.0.0/24")


def new_network(text: str) -> Network:
    """Like network(), but refuse a mask that can be read in two ways."""
    parsed = network(text)
    start, _, mask = text.partition("/")
    # As wildcard masks, these two mean the opposite of what they do here.
    if mask in ("0.0.0.0", "255.255.255.255") and (
        (mask == "0.0.0.0") != (start == "0.0.0.0")
    ):
        raise ValueError(
            f"{_shown(text)} may mean one address or all of them; write "
            f"{start}/32 or 0.0.0.0/0"
        )
    return parsed


def words(value: object) -> list[str]:
    """A list of strings. The CLI sends a single one bare."""
    if value is None:
        return []
    items = value if isinstance(value, list) else [value]
    if len(items) > MAX_LIST:
        raise ValueError(f"it has more than {MAX_LIST} entries")
    return [word(str(item) if type(item) is int else item) for item in items]


def cidrs(value: object) -> list[str]:
    texts = words(value)
    seen = set()
    for text in texts:
        parsed = new_network(text)
        # The table's key ignores case.
        if text.lower() in seen:
            raise ValueError(f"{parsed} is listed twice")
        seen.add(text.lower())
    return texts


def integer(lowest: int, highest: int) -> Parser:
    def parse(value: object) -> int:
        if (
            isinstance(value, str) and re.fullmatch(r" *\d{1,20} *", value)
        ) or (isinstance(value, float) and value.is_integer()):
            value = int(value)
        if type(value) is not int or not lowest <= value <= highest:
            raise ValueError(
                f"{_shown(value)} is not a whole number from {lowest} to "
                f"{highest}"
            )
        return value

    return parse


def unconverted(parser: Parser) -> Parser:
    """Check a string, but leave it to the plugin to convert."""

    def parse(value: object) -> Any:
        parsed = parser(value)
        return value if isinstance(value, str) else parsed

    return parse


def one_of(choices: Collection[str]) -> Parser:
    def parse(value: object) -> str:
        text = word(value).lower()
        if text not in choices:
            raise ValueError(
                f"{_shown(value)} is not one of {', '.join(choices)}"
            )
        return text

    return parse


def optional(parser: Parser, absent: str | None = None) -> Parser:
    """Read null and the empty string as `absent`."""
    return lambda value: absent if value in (None, "") else parser(value)


def record(parts: Mapping[str, Parser], **aliases: str) -> Parser:
    """An object with some of the given keys, or their other spellings."""

    def parse(value: object) -> dict[str, Any]:
        if value is None:
            return {}
        if not isinstance(value, dict):
            raise ValueError("it must be an object")
        parsed = {}
        for typed, item in value.items():
            name = aliases.get(typed) or str(typed)
            if name not in parts:
                raise ValueError(
                    f"{_shown(typed)} is not one of {', '.join(parts)}"
                )
            if name in parsed:
                raise ValueError(f"{name} is given twice")
            try:
                parsed[name] = parts[name](item)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        return parsed

    return parse


def whole_records(parts: Mapping[str, Parser], most: int) -> Parser:
    """A list of objects, each of which has all the given keys."""
    return records(parts, most, required=parts)


def records(
    parts: Mapping[str, Parser], most: int, required: Collection[str]
) -> Parser:
    """A list of objects, each of which has at least the required keys."""
    read = record(parts)

    def parse(value: object) -> list[dict[str, Any]]:
        if value is None:
            return []
        items = value if isinstance(value, list) else [value]
        if len(items) > most:
            raise ValueError(f"it has more than {most} entries")
        parsed = []
        for number, item in enumerate(items, 1):
            try:
                fields = read(item)
                if absent := [n for n in required if n not in fields]:
                    raise ValueError(f"it lacks {' and '.join(absent)}")
            except ValueError as error:
                raise ValueError(f"entry {number}: {error}") from None
            parsed.append({n: fields[n] for n in parts if n in fields})
        return parsed

    return parse
