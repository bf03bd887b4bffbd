"""What a statement gives back: rows as text, or an error."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shellgames.databases.sql.catalog import Column, Value, is_numeric, scale_of
from shellgames.posix.text import decode

_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?")


class SqlError(Exception):
    """`kind` names a message in the dialect's table, and `fields` fill it in."""

    def __init__(self, kind: str, **fields: object) -> None:
        super().__init__(kind)
        self.kind, self.fields = kind, fields


class ServerError(Exception):
    """An error in the server's words. `position` counts characters of the statement."""

    def __init__(self, message: str, code: str = "", position: int | None = None) -> None:
        super().__init__(message, code, position)
        self.message, self.code, self.position = message, code, position


class Place(NamedTuple):
    """Something of the decoy's that a statement reads or writes."""

    kind: str  # "file", "directory", "program", or "client" for the client's own input or output
    name: str = ""


@dataclass
class Result:
    tag: str = ""  # PostgreSQL's name for what was done
    columns: Sequence[Column] = ()
    rows: list[list[str | None]] = field(default_factory=list)
    affected: int = 0
    remark: str = ""  # MariaDB's second line, or PostgreSQL's notice
    output: tuple[Place, bytes] | None = None
    title: str = ""  # of a listing in psql; without columns, a complaint that there is none
    footer: Sequence[str] | None = None  # in place of the count of rows


def shown(value: Value, type_name: str = "text") -> str | None:
    if value is None or isinstance(value, bytes):
        return value if value is None else decode(value)
    if isinstance(value, str):
        is_zoned = type_name == "timestamp with time zone" and _TIMESTAMP.fullmatch(value)
        return f"{value}+00" if is_zoned else value
    if type_name == "boolean":
        return "t" if value else "f"
    if scale := scale_of(type_name):
        return f"{value:.{scale}f}"
    return str(value).removesuffix(".0")


def result_of(columns: Sequence[Column], rows: Iterable[Sequence[Value]], tag: str = "") -> Result:
    types = [column.type for column in columns]
    return Result(tag, columns, [[*map(shown, row, types)] for row in rows])


def columns_of(names: str | Sequence[str]) -> list[Column]:
    """Declare columns briefly, as in "name size:int"."""
    parts = [each.partition(":") for each in (names.split() if isinstance(names, str) else names)]
    return [Column(name=name, type=kind or "text", nullable=False) for name, _, kind in parts]


def aligned_right(column: Column) -> bool:
    return is_numeric(column.type)
