"""A column for a short list or an object, which is stored as JSON text."""

import json
from typing import Any

import sqlalchemy as sa


class JsonText(sa.TypeDecorator[Any]):
    """An empty value is stored as NULL, and a list is read as a tuple."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(
        self, value: Any, dialect: sa.Dialect
    ) -> str | None:
        return json.dumps(value) if value else None

    def process_result_value(
        self, value: str | None, dialect: sa.Dialect
    ) -> Any:
        found = json.loads(value) if value else None
        return tuple(found) if isinstance(found, list) else found
