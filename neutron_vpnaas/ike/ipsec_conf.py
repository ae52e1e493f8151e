"""What strongSwan and Libreswan spell alike."""

import re

from neutron_vpnaas import model

# In ipsec.secrets, a colon at the end of a word ends the identities.
_NAME = re.compile(r"[\w.:/-][\w.:/@-]*(?<!:)", re.ASCII)
_EMAIL = re.compile(r"[\w.-]+@[\w./@-]*", re.ASCII)


def identity(of: model.Identity) -> str | None:
    """Spell an identity for ipsec.conf, or give None if it needs escapes."""
    text = of.text
    if of.kind == "address":
        return f"{text}0" if text.endswith(":") else text
    if of.kind == "dn":
        return f'"{text}"'
    if of.kind == "keyid":
        # Outside quotes, the # would start a comment.
        return f'"@#{text}"'
    if of.kind == "email" and _EMAIL.fullmatch(text):
        return text
    if _NAME.fullmatch(text):
        return f"@@{text}" if of.kind == "email" else f"@{text}"
    return None
