"""The code blocks of the manual, so that labs and tests can follow them."""

from collections.abc import Mapping
import dataclasses
import functools
import re
import shlex
import textwrap

from tools.lab import errors
from tools.lab import venvs

_PAGES = ("*.rst", "client/*.rst", "docs/*.rst")
_BLOCK = re.compile(
    r"^(?P<indent> *)\.\. code-block:: (?P<language>\w+)\n"
    r"(?: *:name: (?P<name>\S+)\n)?"
    r"(?P<text>(?:(?P=indent) .*\n|\n)+)",
    re.MULTILINE,
)


@dataclasses.dataclass(frozen=True)
class Block:
    # The page's path within the checkout.
    page: str
    language: str
    name: str | None
    # Commands come without their prompt.
    text: str


@functools.cache
def blocks() -> tuple[Block, ...]:
    return tuple(
        Block(
            str(page.relative_to(venvs.CHECKOUT)),
            found["language"],
            found["name"],
            _without_prompts(found["text"]),
        )
        for pattern in _PAGES
        for page in sorted(venvs.CHECKOUT.glob(pattern))
        for found in _BLOCK.finditer(page.read_text())
    )


def block(name: str, values: Mapping[str, str] | None = None) -> str:
    """Give the block's text, with `values` in place of its example values."""
    found = [each.text for each in blocks() if each.name == name]
    if len(found) != 1:
        raise errors.LabError(f"{len(found)} blocks have the name {name}")
    if not values:
        return found[0]
    examples = "|".join(map(re.escape, values))
    return re.sub(examples, lambda example: values[example[0]], found[0])


def commands(
    name: str, values: Mapping[str, str] | None = None
) -> list[list[str]]:
    """Give the words of each command in the block."""
    lines = block(name, values).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True) for line in lines]


def arguments(
    name: str, *program: str, values: Mapping[str, str] | None = None
) -> list[list[str]]:
    """Give what follows `program` in each command. All must begin with it."""
    found = commands(name, values)
    if any(tuple(words[: len(program)]) != program for words in found):
        raise errors.LabError(f"A command of {name} is not {program}")
    return [words[len(program) :] for words in found]


def _without_prompts(text: str) -> str:
    return re.sub(r"(?m)^\$ ", "", textwrap.dedent(text)).strip() + "\n"
