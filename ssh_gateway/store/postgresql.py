"""PostgreSQL as the store's database, for gateways that share their visitors' views."""

import asyncio
import contextlib
import os
import socket
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from shellgames.errors import OperatorError
from ssh_gateway.store.database import Result, Rows, StoreError, Transaction

CONNECTIONS = 4
_SET_UP_LOCK = 0x5348474D  # any number that other users of the database do not lock
RECONNECT_S = 0.5
SLOW_S = 2.0
_TIMEOUTS = {
    "connect_timeout": 3,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,  # or a server that vanishes in mid-answer is awaited for hours
    "keepalives_interval": 1,
}
# A gateway that freezes in a transaction must not keep its visitors' views locked.
_END_IF_FROZEN = "SET idle_in_transaction_session_timeout = '10s'"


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
        self._outage = ""  # why the server cannot be reached
        self._overdue: set[object] = set()  # transactions
        self._watching: asyncio.Task[None] | None = None

    async def transact(self, work: Callable[[Transaction], Result]) -> Result:
        """In an outage this fails at once, so that no command waits for a connection's timeout."""
        loop = asyncio.get_running_loop()
        result = loop.run_in_executor(self._threads, self._transact, work)
        doubt = loop.call_later(SLOW_S, self._doubt_server, result)
        try:
            return await result
        finally:
            doubt.cancel()
            self._overdue.discard(result)
            if self._outage:
                self._doubt_server()

    def exclude_others(self, transaction: Transaction) -> None:
        transaction.execute("SELECT pg_advisory_xact_lock(?)", [_SET_UP_LOCK])

    async def compact(self) -> None:
        pass  # the server's autovacuum does it

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        self._outage = "it has been closed"
        self._cut_connections()
        await asyncio.to_thread(self._threads.shutdown)
        for connection in self._connections.values():
            connection.close()

    def _doubt_server(self, *overdue: object) -> None:
        self._overdue.update(overdue)
        self._watching = self._watching or asyncio.create_task(self._watch_server())

    async def _watch_server(self) -> None:
        """A new connection tells a frozen server from a long transaction, and sees a recovery."""
        while self._outage or self._overdue:
            with contextlib.suppress(psycopg.Error):
                try:
                    await (await psycopg.AsyncConnection.connect(**self._options)).close()
                    self._outage = ""
                except psycopg.errors.ConnectionTimeout:
                    self._outage = "the server does not answer"
                    self._cut_connections()
            await asyncio.sleep(RECONNECT_S)
        self._watching = None

    def _cut_connections(self) -> None:
        """Wake the threads that wait for the server, which rolls their transactions back."""
        for connection in [*self._connections.values()]:
            with (
                contextlib.suppress(psycopg.Error, OSError),
                socket.socket(fileno=os.dup(connection.fileno())) as duplicate,
            ):
                duplicate.shutdown(socket.SHUT_RDWR)

    def _transact(self, work: Callable[[Transaction], Result]) -> Result:
        try:
            # A connection from before the server's restart, or a deadlock, fails only once.
            with contextlib.suppress(psycopg.OperationalError):
                return self._attempt(work)
            return self._attempt(work)
        except psycopg.Error as error:
            raise StoreError(_cause(error)) from error

    def _attempt(self, work: Callable[[Transaction], Result]) -> Result:
        if self._outage:
            raise StoreError(self._outage)
        connection = self._connections.get(threading.get_ident())
        if connection is None or connection.closed:
            connection = self._connect()
        with connection.transaction():
            return work(_Dialect(connection))

    def _connect(self) -> psycopg.Connection:
        try:
            connection = psycopg.connect(autocommit=True, **self._options)
        except psycopg.OperationalError as error:
            self._outage = _cause(error)
            raise
        self._connections[threading.get_ident()] = connection
        connection.execute(_END_IF_FROZEN)
        return connection


def _cause(error: psycopg.Error) -> str:
    return str(error).strip().partition("\n")[0]


class _Dialect:
    """The store marks parameters as SQLite does."""

    def __init__(self, connection: psycopg.Connection) -> None:
        self._connection = connection

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Rows:
        return self._connection.execute(sql.replace("?", "%s").encode(), parameters, binary=True)

    def executemany(self, sql: str, parameters: Iterable[Sequence[Any]], /) -> None:
        if rows := [*parameters]:
            self._connection.cursor().executemany(sql.replace("?", "%s").encode(), rows)
