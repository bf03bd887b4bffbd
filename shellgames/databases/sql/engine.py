"""The rows, in an SQLite database that lives in memory for the length of one statement.

A visitor never writes SQLite's SQL or its bytes: we parse their statement, and write our own. The
authorizer is a second wall. It admits no `ATTACH`, `PRAGMA` or unlisted function, which are the
ways in which SQLite could reach a file. `Meter` bounds time and memory, and the limits below bound
what one step of SQLite can do between two looks at the meter.
"""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import psutil

from shellgames.databases.sql.catalog import Column, Row, Table, Value, is_integer, is_numeric
from shellgames.databases.sql.results import SqlError
from shellgames.posix.text import decode

DATA_BYTES = 8 << 20  # of one server in one view
VALUE_BYTES = 256 << 10
RESULT_BYTES = 16 << 20
COLUMNS = 128
NATIVE_FUNCTIONS = frozenset(
    {"count", "sum", "min", "max", "avg", "coalesce", "ifnull", "nullif", "abs", "like"}
    | {"row_number", "rank", "dense_rank", "ntile", "lag", "lead", "first_value", "last_value"}
)
_PAGE_BYTES = 4096
_STEPS = 200  # of SQLite's machine, between two looks at the meter
_LIMITS = {
    sqlite3.SQLITE_LIMIT_ATTACHED: 0,
    sqlite3.SQLITE_LIMIT_LENGTH: VALUE_BYTES,
    sqlite3.SQLITE_LIMIT_COLUMN: COLUMNS,
    sqlite3.SQLITE_LIMIT_EXPR_DEPTH: 100,
    sqlite3.SQLITE_LIMIT_COMPOUND_SELECT: 64,
    sqlite3.SQLITE_LIMIT_VDBE_OP: 50_000,
    sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH: 256,
}
_ON_ROWS = {
    *(sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE),
    *(sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE),
}


class Exhausted(Exception):
    """A statement has used up its time or memory, or was cancelled."""


class Meter:
    """What one try at a statement may use. It counts the thread that first checks it."""

    def __init__(self, seconds: float, memory_bytes: int = 64 << 20) -> None:
        self.seconds, self.used_s = seconds, 0.0
        self._memory_bytes = memory_bytes
        self._started: float | None = None
        self._next_weighing_s = 0.001
        self._ceiling = 0

    def cancel(self) -> None:
        self.seconds = -1

    def check(self) -> None:
        now = time.thread_time()
        if self._started is None:
            self._started = now
        self.used_s = now - self._started
        if self.used_s >= self._next_weighing_s:
            # SQLite's own limit on its heap would bind every database of the process.
            self._next_weighing_s = self.used_s + 0.002
            resident = psutil.Process().memory_info().rss
            self._ceiling = self._ceiling or resident + self._memory_bytes
            if resident > self._ceiling:
                self.cancel()
        if self.used_s > self.seconds:
            raise Exhausted


def quote(name: str) -> str:
    """Quote with backticks: SQLite takes an unknown name in double quotes for a string."""
    return "`" + name.replace("`", "``") + "`"


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


class Engine:
    def __init__(self, rows: bytes, meter: Meter, *, ignores_case: bool) -> None:
        self.meter = meter
        self._collation = " COLLATE NOCASE" * ignores_case
        self._raised: Exception | None = None
        self._functions = {*NATIVE_FUNCTIONS}
        self._is_trusted = True
        self._connection = connection = sqlite3.connect(":memory:", isolation_level=None)
        if rows:
            connection.deserialize(rows)
        connection.text_factory = decode
        connection.execute("PRAGMA temp_store = MEMORY")
        connection.execute(f"PRAGMA max_page_count = {DATA_BYTES // _PAGE_BYTES}")
        for limit, value in _LIMITS.items():
            connection.setlimit(limit, value)
        connection.set_authorizer(self._authorize)
        connection.set_progress_handler(self._guarded(lambda: None), _STEPS)

    def close(self) -> None:
        self._connection.close()

    def serialize(self) -> bytes:
        return self._connection.serialize() if self.own("PRAGMA page_count")[0][0] else b""

    def define(self, name: str, function: Callable[..., Value]) -> None:
        self._functions.add(name)
        self._connection.create_function(name, -1, self._guarded(function))

    def define_aggregate(self, name: str, aggregate: type) -> None:
        self._functions.add(name)
        self._connection.create_aggregate(name, -1, aggregate)

    def own(self, sql: str, parameters: Sequence[Value] = ()) -> list[Row]:
        """Run SQL in which nothing but quoted names is a visitor's."""
        with self._reporting():
            return self._connection.execute(sql, parameters).fetchall()

    def run(self, sql: str, parameters: Sequence[Value] = ()) -> tuple[list[str], list[Row]]:
        """Run the translation of a visitor's statement, and return its headings and rows."""
        rows, size, self._is_trusted = [], 0, False
        try:
            with self._reporting():
                cursor = self._connection.execute(sql, parameters)
                for row in cursor:
                    rows.append(row)
                    size += sum(32 + (len(v) if isinstance(v, str | bytes) else 0) for v in row)
                    if size > RESULT_BYTES:
                        raise Exhausted
        finally:
            self._is_trusted = True
        return [each[0] for each in cursor.description or ()], rows

    def rows_of(self, table: Table) -> list[Row]:
        return self.own(f"SELECT * FROM {quote(table.full_name)} NOT INDEXED")

    def count(self, table: Table) -> int:
        return len(self.own(f"SELECT 1 FROM {quote(table.full_name)}"))

    def create(self, table: Table) -> None:
        parts = [f"{quote(column.name)} {self._declaration(column)}" for column in table.columns]
        for key in table.keys:
            if key.kind == "foreign":
                parent = f"{quote(f'{table.database}.{key.parent}')} ({listed(key.parent_columns)})"
                parts.append(
                    f"FOREIGN KEY ({listed(key.columns)}) REFERENCES {parent}{key.actions}"
                )
            elif key.kind != "index":
                kind = "PRIMARY KEY" if key.kind == "primary" else "UNIQUE"
                parts.append(f"{kind} ({listed(key.columns)})")
        self.own(f"CREATE TABLE {quote(table.full_name)} ({', '.join(parts)})")
        for number, key in enumerate(table.keys_of("foreign")):
            index = quote(f"index {number} of {table.full_name}")
            self.own(f"CREATE INDEX {index} ON {quote(table.full_name)} ({listed(key.columns)})")

    def fill(self, table: Table, rows: Iterable[Sequence[Value]]) -> None:
        marks = ", ".join("?" * len(table.columns))
        with self._reporting():
            self._connection.execute("SAVEPOINT filling")
            self._connection.executemany(
                f"INSERT INTO {quote(table.full_name)} VALUES ({marks})", rows
            )
            self._connection.execute("RELEASE filling")

    def drop(self, table: Table) -> None:
        self.own(f"DROP TABLE IF EXISTS {quote(table.full_name)}")

    def _declaration(self, column: Column) -> str:
        if is_integer(column.type) or column.type == "boolean":
            kind = "INTEGER"
        else:
            kind = "REAL" if is_numeric(column.type) else f"TEXT{self._collation}"
        return kind if column.nullable else f"{kind} NOT NULL"

    def _authorize(self, action: int, first: str | None, second: str | None, *_: object) -> int:
        if action == sqlite3.SQLITE_FUNCTION:
            allowed = (second or "").lower() in self._functions
        else:
            allowed = action in _ON_ROWS and not (first or "").startswith("sqlite_")
        return sqlite3.SQLITE_OK if allowed or self._is_trusted else sqlite3.SQLITE_DENY

    def _guarded(self, function: Callable[..., Value]) -> Callable[..., Any]:
        """SQLite swallows what a callback raises, so keep it for `_reporting`."""

        def call(*arguments: Value) -> Value:
            try:
                self.meter.check()
                return function(*arguments)
            except Exception as error:
                self._raised = error
                raise

        return call

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raised, self._raised = self._raised, None
            if raised:
                raise raised from None
            name = getattr(error, "sqlite_errorname", "")
            kind = {"SQLITE_FULL": "full", "SQLITE_TOOBIG": "too_long"}.get(name, "engine")
            raise SqlError(kind, cause=str(error)) from None
        except MemoryError:  # how SQLite reports a program that is too long
            raise Exhausted from None
        except (UnicodeError, OverflowError):
            raise SqlError("engine", cause="") from None
