"""Columns for a short list or an object, which are stored as JSON text."""

import json
from typing import Any

import sqlalchemy as sa


class JsonText(sa.TypeDecorator[tuple[Any, ...]]):
    """An empty list is stored as NULL."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(
        self, value: Any, dialect: sa.Dialect
    ) -> str | None:
        return json.dumps(value) if value else None

    def process_result_value(
        self, value: str | None, dialect: sa.Dialect
    ) -> tuple[Any, ...] | None:
        return tuple(json.loads(value)) if value else None


class JsonObject(sa.TypeDecorator[dict[str, Any]]):
    """An empty object is stored as NULL."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(
        self, value: Any, dialect: sa.Dialect
    ) -> str | None:
        return json.dumps(value) if value else None

    def process_result_value(
        self, value: str | None, dialect: sa.Dialect
    ) -> dict[str, Any] | None:
        return dict(json.loads(value)) if value else None
