"""The named code blocks of the manual, so that a lab can follow them."""

import re
import textwrap

from tools.lab import errors
from tools.lab import venvs


def block(name: str, page: str = "install") -> str:
    """Give the block's text. Commands come without their prompt."""
    text = (venvs.CHECKOUT / "docs" / f"{page}.rst").read_text()
    found = re.search(rf"   :name: {name}\n\n((?:   .*\n|\n)+)", text)
    if not found:
        raise errors.LabError(f"docs/{page}.rst has no block named {name}")
    return re.sub(r"(?m)^\$ ", "", textwrap.dedent(found[1])).strip() + "\n"
