"""Identities of the type key id, which are bytes and need not be text."""

import re

_HEXADECIMAL = re.compile(
    r"(?:keyid:|@)?#(?:0x)?((?:[0-9a-f]{2}:?)+)", re.IGNORECASE
)
# These are strongSwan's spelling and Libreswan's.
_TEXT = re.compile(r"keyid:([^#].*)|@\[(.+)\]", re.IGNORECASE)


def read(typed: str) -> str | None:
    """Give the bytes in hexadecimal, or None if this is no key id."""
    if found := _HEXADECIMAL.fullmatch(typed):
        return found[1].replace(":", "").lower()
    if found := _TEXT.fullmatch(typed):
        return (found[1] or found[2]).encode().hex()
    return None


def legible(hexadecimal: str) -> str:
    """Give what follows `keyid:` in the API: its text, if it has one."""
    text = bytes.fromhex(hexadecimal).decode("latin-1")
    is_text = text.isascii() and text.isprintable() and text[0] != "#"
    return text if is_text else f"#{hexadecimal}"
