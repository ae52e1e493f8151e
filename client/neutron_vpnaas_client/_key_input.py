"""Getting a key from anywhere but the command line."""

import codecs
import getpass
import secrets

from osc_lib import exceptions

from neutron_vpnaas_client import _files

_GENERATED_BYTES = 24


def generate(size: int = _GENERATED_BYTES) -> str:
    return secrets.token_hex(size)


def ask() -> str:
    try:
        key, again = getpass.getpass("New key: "), getpass.getpass("Again: ")
    except EOFError:
        raise exceptions.CommandError("No key. Nothing changed.") from None
    if key != again:
        raise exceptions.CommandError("The two keys differ. Nothing changed.")
    return key


def read(name: str, verbatim: bool = False, what: str = "a key") -> str:
    data = _files.read(name, what)
    # A key is too short for its encoding to be guessed.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        # An editor's byte order mark and line ends are no part of the key.
        key = data.decode("utf-16" if is_wide else "utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise _files.unreadable(name, what, "it is not UTF-8 text") from None
    return key if verbatim else _without_doubt(key)


def _without_doubt(text: str) -> str:
    """Refuse what an editor or a shell may have added to the key."""
    key = text.lstrip("\r\n")
    if "\0" in key:
        doubt = "has NUL bytes, as UTF-16 has. Save it as UTF-8"
    elif "\n" in key or "\r" in key:
        doubt = "has more than one line. Remove the others"
    elif key != key.strip():
        doubt = "begins or ends with a space. Remove it"
    else:
        return key
    raise exceptions.CommandError(
        f"The key {doubt}, or give --verbatim if it is meant. Nothing changed."
    )
