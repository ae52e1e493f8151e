"""Neutron's retry on deadlocks and lost connections, with types kept."""

from collections.abc import Callable
from typing import ParamSpec
from typing import TypeVar
from typing import cast

from neutron_lib.db import api as db_api

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def retried(
    function: Callable[_Arguments, _Result],
) -> Callable[_Arguments, _Result]:
    """For a function with a `context` that opens its own transaction."""
    wrapped = db_api.retry_if_session_inactive()(function)
    return cast(Callable[_Arguments, _Result], wrapped)
