"""What the store needs from a SQL database, and SQLite as that database."""

import asyncio
import functools
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")
BUSY_TIMEOUT_S = 10  # a backup may be reading


class StoreError(Exception):
    """The database refused, because its disk is full, say. The transaction left no trace."""


class Rows(Protocol):
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...


class Transaction(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Rows: ...
    def executemany(self, sql: str, parameters: Iterable[Sequence[Any]], /) -> object: ...


class Database(Protocol):
    name: str  # for the operator
    shared: bool  # with other gateways

    async def transact(self, work: Callable[[Transaction], Result]) -> Result:
        """Run `work` in one transaction, off the event loop, or raise `StoreError`."""

    def exclude_others(self, transaction: Transaction) -> None:
        """Keep other gateways that call this waiting, until the transaction ends."""

    async def compact(self) -> None:
        """Overwrite what has been deleted."""

    async def close(self) -> None: ...


class SQLite:
    shared = False

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="store")
        self._connection: sqlite3.Connection | None = None

    async def transact(self, work: Callable[[Transaction], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._transact, work)

    def exclude_others(self, transaction: Transaction) -> None:
        pass  # every transaction does

    async def compact(self) -> None:
        def work() -> None:
            try:
                connection = self._connection = self._connection or self._connect()
                connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
            except sqlite3.Error as error:
                raise StoreError(str(error)) from error

        await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def close(self) -> None:
        if self._connection:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._connection.close)
        self._thread.shutdown()

    def _transact(self, work: Callable[[Transaction], Result]) -> Result:
        try:
            connection = self._connection = self._connection or self._connect()
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                return work(connection)
        except (sqlite3.Error, OSError) as error:
            raise StoreError(str(error)) from error

    def _connect(self) -> sqlite3.Connection:
        self._path.touch(mode=0o600)  # it holds the farm's secret
        connection = sqlite3.connect(self._path, BUSY_TIMEOUT_S, isolation_level=None)
        # Otherwise one damaged row would fail every query that meets it.
        connection.text_factory = functools.partial(str, encoding="utf-8", errors="replace")
        connection.execute("PRAGMA journal_mode = WAL")
        # A commit outlasts a killed process. A power cut may lose the last few, but never tears.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA foreign_keys = ON")
        return connection
