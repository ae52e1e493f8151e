"""Checks that keep root from touching links and namespaces of others."""

import re

from neutron_vpnaas import privileged


def require(name: str, *prefixes: str) -> None:
    """Refuse a name that has none of these prefixes.

    Names also go into paths and into the input of commands, so the rest may
    hold only letters, digits, hyphens and underscores.
    """
    if not (name.startswith(prefixes) and re.fullmatch(r"[\w-]+", name, re.A)):
        raise privileged.Error(
            f"refusing to touch {name!r}, which is not a plain name that "
            f"starts with {' or '.join(prefixes)}"
        )
