"""PostgreSQL as the store's database, for gateways that share their visitors' views."""

import asyncio
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from shellgames.settings import OperatorError
from ssh_gateway.store.database import Result, Rows, StoreError, Transaction

CONNECTIONS = 4
_SET_UP_LOCK = 0x5348474D  # any number that other users of the database do not lock
_TIMEOUTS = {"connect_timeout": 3, "tcp_user_timeout": 10_000}


class PostgreSQL:
    shared = True

    def __init__(self, address: str) -> None:
        try:
            self._options: dict[str, Any] = _TIMEOUTS | conninfo_to_dict(address)
        except psycopg.Error:
            raise OperatorError(
                "store.postgresql is malformed; write postgresql://USER@HOST/DATABASE"
            ) from None
        if "password" in self._options:
            raise OperatorError("store.postgresql holds a password; put that in PGPASSWORD")
        self.name = address
        self._threads = ThreadPoolExecutor(CONNECTIONS, thread_name_prefix="store")
        self._connections: dict[int, psycopg.Connection] = {}  # by thread

    async def transact(self, work: Callable[[Transaction], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._transact, work)

    def exclude_others(self, transaction: Transaction) -> None:
        transaction.execute("SELECT pg_advisory_xact_lock(?)", [_SET_UP_LOCK])

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown)
        for connection in self._connections.values():
            connection.close()

    def _transact(self, work: Callable[[Transaction], Result]) -> Result:
        thread = threading.get_ident()
        try:
            if thread not in self._connections or self._connections[thread].closed:
                self._connections[thread] = psycopg.connect(autocommit=True, **self._options)
            with self._connections[thread].transaction():
                return work(_Dialect(self._connections[thread]))
        except psycopg.Error as error:
            raise StoreError(str(error).strip().partition("\n")[0]) from error


class _Dialect:
    """The store marks parameters as SQLite does."""

    def __init__(self, connection: psycopg.Connection) -> None:
        self._connection = connection

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Rows:
        return self._connection.execute(sql.replace("?", "%s").encode(), parameters, binary=True)

    def executemany(self, sql: str, parameters: Iterable[Sequence[Any]], /) -> None:
        if rows := [*parameters]:
            self._connection.cursor().executemany(sql.replace("?", "%s").encode(), rows)
