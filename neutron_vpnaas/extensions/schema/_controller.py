"""Neutron's controller, with one check of the policy for each project.

Neutron checks each row of a list, which is most of the list's cost. A rule
that reads nothing but a row's project gives all its rows the same answer.
"""

from collections.abc import Iterator
from collections.abc import Mapping
import contextlib
from typing import Any
from typing import NoReturn

from neutron import policy
from neutron.api.v2 import base
from neutron_lib.db import api as db_api


class Controller(base.Controller):
    @db_api.retry_db_errors
    def index(self, request: Any, **route: Any) -> Any:
        fields = request.GET.getall("fields")
        if not fields or "project_id" in fields:
            listed = self._items(request, do_authz=False)
            rows = listed[self._collection]
            projects = {row.get("project_id") for row in rows}
            if all(self._shows_all(request.context, p) for p in projects):
                return listed
        return super().index(request, **route)

    def _shows_all(self, context: Any, project_id: str | None) -> bool:
        """Say whether the rule passes each row of the project, unseen."""
        row, rule = _AnyRow(project_id), self._plugin_handlers[self.SHOW]
        with contextlib.suppress(_Unknown):
            return bool(
                project_id
                and policy.check(context, rule, row, False, self._collection)
                and not row.unknown
            )
        return False


class _Unknown(Exception):
    """A rule has asked for more of a row than its project."""


class _AnyRow(Mapping[str, Any]):
    def __init__(self, project_id: str | None) -> None:
        self._project_id = project_id
        # What was asked for. Copies share it, and a check may catch errors.
        self.unknown: list[str] = []

    def __getitem__(self, name: str) -> str | None:
        if name not in ("project_id", "tenant_id"):
            self._refuse(name)
        return self._project_id

    def __iter__(self) -> Iterator[str]:
        self._refuse("its fields")

    def __len__(self) -> int:
        self._refuse("its length")

    def __deepcopy__(self, memo: object) -> NoReturn:
        self._refuse("a copy")

    def _refuse(self, what: str) -> NoReturn:
        self.unknown.append(what)
        raise _Unknown(what)
