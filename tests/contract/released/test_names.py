"""Every public name of the release still imports, and takes its old calls."""

import importlib
import inspect
import pathlib
import sys
import unittest
from unittest import mock

from tests.contract.released import pinned

_CLIENT = pathlib.Path(__file__).parents[3] / "client"
_Parameter = inspect.Parameter
_POSITIONAL = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)


def _signature(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None"))


def inner_signature(function):
    """Look through privsep's entry points and oslo.messaging's decorator."""
    # The first set __wrapped__, which inspect follows. The second does not.
    if getattr(function, "__module__", "") == "oslo_messaging.rpc.server":
        function = inspect.getclosurevars(function).nonlocals["func"]
    return inspect.signature(function)


def _names(signature, *kinds):
    return [p.name for p in signature.parameters.values() if p.kind in kinds]


def _broken_call(old, new):
    """Say how a call that fits `old` could go wrong with `new`, if it can."""
    before, now = _names(old, *_POSITIONAL), _names(new, *_POSITIONAL)
    # A new positional parameter would take a value from *args.
    if not _names(old, _Parameter.VAR_POSITIONAL):
        now = now[: len(before)]
    if before != now:
        return "the positional parameters differ"
    for name, was in old.parameters.items():
        if was.kind in _VARIADIC:
            if not _names(new, was.kind):
                return f"{was} is gone"
        elif name not in _names(new, was.kind, was.POSITIONAL_OR_KEYWORD):
            return f"{name} cannot be passed as before"
    for name, each in new.parameters.items():
        if each.default is each.empty and each.kind not in _VARIADIC:
            was = old.parameters.get(name)
            if was is None or was.default is not was.empty:
                return f"{name} needs a default"
    return None


def _problem(module, entry):
    """An entry is a dotted name, with parameters if it can be called."""
    path, is_callable, parameters = entry.removesuffix(")").partition("(")
    *owners, name = path.split(".")
    owner = module
    for each in owners:
        owner = getattr(owner, each, None)
    if not hasattr(owner, name):
        # A field without a default is only an annotation of its class.
        classes = getattr(owner, "__mro__", ())
        is_field = any(name in inspect.get_annotations(c) for c in classes)
        return None if is_field and not is_callable else "it is gone"
    found = getattr(owner, name)
    if not is_callable:
        return "it is now a function" if inspect.isfunction(found) else None
    if not callable(found):
        return "it cannot be called"
    return _broken_call(_signature(parameters), inner_signature(found))


class NamesTest(unittest.TestCase):
    maxDiff = None

    def test_released_names_import_and_take_their_old_calls(self):
        self.enterContext(
            mock.patch.object(sys, "path", [str(_CLIENT), *sys.path])
        )
        problems = []
        # Each later list has only what its release added or changed.
        lists = [file.read_text() for file in pinned.FOLDER.glob("names*.txt")]
        for line in "".join(lists).splitlines():
            if not line.startswith(" "):
                path, module = line, importlib.import_module(line)
            elif why := _problem(module, line.strip()):
                problems.append(f"{path}.{line.strip()}: {why}")
        self.assertEqual([], problems)

    def test_additions_with_defaults_break_no_call(self):
        for old, new in (
            ("a", "a, b=1, *, c=2"),
            ("a, b", "a, b=1, **more"),
            ("a, *, b", "a, b"),
            ("*args, **kwargs", "*values, c=1, **fields"),
        ):
            with self.subTest(old=old, new=new):
                why = _broken_call(_signature(old), _signature(new))
                self.assertIsNone(why)

    def test_other_changes_break_a_call(self):
        for old, new in (
            ("a, b", "b, a"),
            ("a", "renamed"),
            ("a", "a, b"),
            ("a", "a, *, b"),
            ("a", "a, /"),
            ("a", "*, a"),
            ("a", "*args, **kwargs"),
            ("a=1", "a"),
            ("*, a=1", "**kwargs"),
            ("*args", "a=1, *args"),
            ("a, **kwargs", "a"),
        ):
            with self.subTest(old=old, new=new):
                why = _broken_call(_signature(old), _signature(new))
                self.assertIsNotNone(why)
