"""How secrets are encrypted in the database.

The rest of the server works on opened rows, which have each secret in clear
under its own name, and no column that begins with `encrypted_`.

Upstream's servers need a value in `psk`, and would use a fixed marker as a
real key. So an encrypted key leaves its token's digest there. Any other value
has been written by such a server since, and is the key.
"""

from collections.abc import Collection
from collections.abc import Mapping
import dataclasses
import functools
import hashlib
import secrets
from typing import Any

from cryptography import fernet
from oslo_config import cfg

from neutron_vpnaas import exceptions
from neutron_vpnaas.db import _previous_keys
from neutron_vpnaas.db import _tunnels

Row = Mapping[str, Any]

_KEY_COLUMNS = ("psk", *_tunnels.ROTATION)
_ENCRYPTED = (
    *("encrypted_ppk", "encrypted_psk", "encrypted_previous_psk"),
    *("second_encrypted_psk", "second_encrypted_previous_psk"),
)


@dataclasses.dataclass(frozen=True)
class Lost:
    """A secret that none of the keys decrypts. Storing it keeps its token."""

    token: str = dataclasses.field(repr=False)


def check_options() -> None:
    """Raise a ValueError that names what is wrong, and quotes no key."""
    if not _cipher() and cfg.CONF.vpnaas.encrypt_pre_shared_keys:
        raise ValueError(
            "[vpnaas] encrypt_pre_shared_keys needs [vpnaas] secret_keys"
        )


def encrypt(field: str, secret: str | Lost) -> str:
    if isinstance(secret, Lost):
        return secret.token
    if not (cipher := _cipher()):
        raise exceptions.VPNSecretKeysMissing(field=field)
    return cipher.encrypt(secret.encode()).decode()


def decrypt(token: str) -> str | Lost:
    cipher = _cipher()
    try:
        return cipher.decrypt(token).decode() if cipher else Lost(token)
    except fernet.InvalidToken:
        return Lost(token)


def known(secret: str | Lost | None) -> str | None:
    return None if isinstance(secret, Lost) else secret


def opened(stored: Row) -> dict[str, Any]:
    """Open the columns of a connection."""
    row = dict(stored)
    tokens = [row.pop(name) for name in _ENCRYPTED]
    row["ppk"] = tokens[0] and decrypt(tokens[0])
    for prefix in _tunnels.PREFIXES if any(tokens) else ():
        psk, digest = f"{prefix}psk", f"{prefix}rotation_digest"
        token = stored[f"{prefix}encrypted_psk"]
        if token and stored[psk] == _stand_in(token):
            row[psk] = decrypt(token)
            if stored[digest] == _previous_keys.digest(row["id"], stored[psk]):
                row[digest] = _previous_keys.digest(row["id"], row[psk])
        if token := stored[f"{prefix}encrypted_previous_psk"]:
            row[f"{prefix}previous_psk"] = decrypt(token)
    if row["auth_mode"] == "certificate":
        row["psk"] = None
    return row


def columns(
    row: Row, changed: Collection[str], encrypt_psk: bool | None = None
) -> dict[str, Any]:
    """Give the columns that store some fields of an opened connection."""
    if encrypt_psk is None:
        encrypt_psk = bool(cfg.CONF.vpnaas.encrypt_pre_shared_keys)
    values = {name: row[name] for name in changed if name != "ppk"}
    if "ppk" in changed:
        values["encrypted_ppk"] = row["ppk"] and encrypt("ppk", row["ppk"])
    for number, prefix in enumerate(_tunnels.PREFIXES, 1):
        if any(prefix + name in changed for name in _KEY_COLUMNS):
            own = {name: row.get(prefix + name) for name in _KEY_COLUMNS}
            stored = _key_columns(row.get("id"), own, encrypt_psk)
            values |= _tunnels.prefixed(number, stored)
    if "psk" in values and values["psk"] is None:
        values["psk"] = secrets.token_hex(32)
    return values


def _key_columns(
    connection_id: str | None, tunnel: Row, encrypt_psk: bool
) -> dict[str, Any]:
    values = dict(tunnel)
    if not _previous_keys.expiry({**tunnel, "id": connection_id}):
        values |= _previous_keys.NONE
    for name in ("psk", "previous_psk"):
        values[f"encrypted_{name}"] = None
        if values[name] and (encrypt_psk or isinstance(values[name], Lost)):
            token = values[f"encrypted_{name}"] = encrypt(name, values[name])
            values[name] = _stand_in(token) if name == "psk" else None
    if values["rotation_digest"]:
        # A digest of the key itself would let its reader try guesses.
        values["rotation_digest"] = _previous_keys.digest(
            connection_id, values["psk"]
        )
    return values


def _stand_in(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _cipher() -> fernet.MultiFernet | None:
    return _cipher_of(tuple(cfg.CONF.vpnaas.secret_keys))


@functools.lru_cache(maxsize=1)
def _cipher_of(keys: tuple[str, ...]) -> fernet.MultiFernet | None:
    ciphers = []
    for number, key in enumerate(keys, 1):
        try:
            ciphers.append(fernet.Fernet(key))
        except ValueError:
            raise ValueError(
                f"entry {number} of [vpnaas] secret_keys is not a Fernet key, "
                "which is 32 bytes in URL-safe base64"
            ) from None
    return fernet.MultiFernet(ciphers) if ciphers else None
