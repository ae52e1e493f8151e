"""A text column that survives the connection's character set.

Most deployments connect with charset=utf8, which MySQL takes to mean three
bytes a character at most: it refuses longer ones on the way in, and turns
them into question marks on the way out. So the text travels as hex digits.
"""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql


class _Unprintable(str):
    """Database errors print their parameters, and end up in the log."""

    def __repr__(self) -> str:
        return "'***'"


class ExactText(sa.TypeDecorator[str]):
    """A MySQL VARCHAR that holds any Unicode text and compares it exactly."""

    impl = mysql.VARCHAR
    cache_ok = True

    def __init__(self, length: int) -> None:
        super().__init__(length, charset="utf8mb4", collation="utf8mb4_bin")

    def process_bind_param(
        self, value: str | None, dialect: sa.Dialect
    ) -> str | None:
        return None if value is None else _Unprintable(value.encode().hex())

    def bind_expression(
        self, bindparam: sa.BindParameter[str]
    ) -> sa.ColumnElement[str]:
        return sa.func.unhex(bindparam, type_=self)

    def column_expression(
        self, column: sa.ColumnElement[str]
    ) -> sa.ColumnElement[str]:
        return sa.func.hex(column, type_=self)

    def process_result_value(
        self, value: Any, dialect: sa.Dialect
    ) -> str | None:
        return None if value is None else bytes.fromhex(value).decode()
