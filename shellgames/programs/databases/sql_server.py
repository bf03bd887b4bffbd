"""One connection to an SQL server: it runs statements within the visitor's share, on their view.

A statement first gets a few milliseconds on the event loop, which nearly all of them need. A slow
one starts again in a thread, so that other sessions go on, and its time is charged afterwards.
"""

import asyncio
import contextlib
import copy
import errno
import importlib
import os
import re
import sys
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar, TypeVar

from shellgames.databases.sql.engine import DATA_BYTES, Exhausted, Meter
from shellgames.databases.sql.execution import Client, Dialect, Execution, Facts, Needs
from shellgames.databases.sql.results import Place, Result, ServerError, SqlError
from shellgames.databases.sql.writing import QUERIES_MODULE
from shellgames.events import DatabaseQuery, MachineChanged
from shellgames.kernel.opening import note_reading
from shellgames.kernel.streams import Buffer
from shellgames.memory.databases import Stored
from shellgames.memory.inode import os_error
from shellgames.memory.memory import Memory
from shellgames.personas.seeding import facts_of
from shellgames.personas.templates import seeded
from shellgames.posix.text import encode
from shellgames.programs.network.daemon import Daemon

INLINE_S = 0.02
STATEMENT_S = 5.0
INPUTS = 8  # files and programs that one statement may read
LOGGED_CHARACTERS = 4096
_TRANSACTION = re.compile(r"(?i)(begin|start|commit|end|rollback|abort)(\s+(work|transaction))?")
_threads = ThreadPoolExecutor(2, "sql")
_locks: weakref.WeakKeyDictionary[Memory, asyncio.Lock] = weakref.WeakKeyDictionary()
T = TypeVar("T")


class WantsInput(Exception):
    """The statement reads a file of the client's, or its standard input if there is no name."""


class SqlServer(Daemon):
    dialect: ClassVar[Dialect]
    client = Client("")
    _draft: Stored | None = None  # what an open transaction sees
    _begun_from: Stored | None = None
    _is_aborted = False

    async def execute(self, sql: str, client_input: bytes | None = None) -> Result:
        """Run a statement, or raise `ServerError` or `WantsInput`."""
        await self.load_parser()
        try:
            if control := _TRANSACTION.fullmatch(sql):
                result = self._control(control[1].upper())
            else:
                result = await self.perform(lambda run: self._run(run, sql), client_input)
                await self._deliver(result)
        except ServerError as error:
            self._is_aborted = self._draft is not None and not self.dialect.syntax.mysql
            self.log(sql, error.message)
            raise
        self.log(sql)
        return result

    async def load_parser(self) -> None:
        """That takes a quarter of a second, which other sessions should not wait for."""
        if not hasattr(sys.modules.get(QUERIES_MODULE), "execute"):
            await asyncio.to_thread(importlib.import_module, QUERIES_MODULE)

    async def state(self) -> tuple[Client, str]:
        """Return what the connection is, and psql's mark for its transaction."""
        return self.client, "!" if self._is_aborted else "*" * (self._draft is not None)

    def log(self, sql: str, error: str | None = None) -> None:
        who = (self.dialect.name, self.client.user, self.client.database)
        self.process.emit(DatabaseQuery(*who, sql[:LOGGED_CHARACTERS], error))

    def settings(self) -> Mapping[str, str]:
        return {}

    def facts(self) -> Facts:
        return facts_of(self.process.memory.machine, self.dialect)._replace(
            settings=self.settings()
        )

    def refusal(self, kind: str, **fields: object) -> ServerError:
        run = Execution(self.dialect, Stored(), self.client, self.facts(), Meter(1))
        with contextlib.closing(run.engine):
            return run.worded(SqlError(kind, **fields))

    async def perform(self, job: Callable[[Execution], T], client_input: bytes | None = None) -> T:
        """Do a job on the server's state, and keep what it changed."""
        memory, inputs = self.process.memory, dict[Place, bytes | OSError]()
        while True:
            try:
                async with _locks.setdefault(memory, asyncio.Lock()):
                    run, outcome, state = await self._attempt(job, inputs)
                    if state and self._draft:
                        self._draft = state
                    elif state:
                        memory.databases.put(self.dialect.name, state)
                break
            except Needs as needs:
                if len(inputs) >= INPUTS:
                    raise self.refusal("too_deep") from None
                inputs[needs.place] = await self._fetch(needs.place, client_input)
        self.client = run.client
        for name, change in run.changes:
            self.process.emit(MachineChanged("database", name, change))
        await asyncio.sleep(run.sleep_s)
        return outcome

    def _run(self, run: Execution, sql: str) -> Result:
        if self._is_aborted:
            raise SqlError("aborted")
        return run.run(sql)

    def _current(self) -> Stored:
        memory = self.process.memory
        return memory.databases.get(self.dialect.name) or seeded(memory.machine, self.dialect.name)

    async def _attempt(
        self, job: Callable[[Execution], T], inputs: Mapping[Place, bytes | OSError]
    ) -> tuple[Execution, T, Stored | None]:
        if not self.service_state.running:
            raise self.refusal("gone")
        stored, facts, budget = self._draft or self._current(), self.facts(), self.process.budget

        def attempt(meter: Meter) -> tuple[Execution, T, Stored | None]:
            run = Execution(self.dialect, stored, copy.deepcopy(self.client), facts, meter, inputs)
            with contextlib.closing(run.engine):
                try:
                    return run, job(run), run.stored() if run.is_changed else None
                except SqlError as error:
                    raise run.worded(error) from None

        await budget.checkpoint()
        memory_bytes = self.process.context.limits.memory_bytes
        with contextlib.suppress(Exhausted):
            return attempt(Meter(INLINE_S, memory_bytes))
        await budget.checkpoint()
        meter = Meter(min(STATEMENT_S, budget.left_s), memory_bytes)
        try:
            return await asyncio.wrap_future(_threads.submit(attempt, meter))
        except Exhausted:
            raise self.refusal("timeout") from None
        finally:
            meter.cancel()
            budget.left_s -= meter.used_s
            if share := self.process.context.account.share:
                share.charge(meter.used_s)

    def _control(self, verb: str) -> Result:
        if verb in ("BEGIN", "START"):
            if self._draft is None:
                self._draft = self._begun_from = self._current()
            return Result("BEGIN")
        commits = verb in ("COMMIT", "END") and not self._is_aborted
        if commits and self._draft and self._draft is not self._begun_from:
            self.process.memory.databases.put(self.dialect.name, self._draft)
        self._draft, self._is_aborted = None, False
        return Result("COMMIT" if commits else "ROLLBACK")

    async def _fetch(self, place: Place, client_input: bytes | None) -> bytes | OSError:
        files = self.process.files
        if place.kind == "client":
            if client_input is None:
                raise WantsInput(place.name)
            return client_input
        try:
            if place.kind == "program":
                return await self._run_program(place.name, b"")
            if place.kind == "directory":
                return encode("\0".join(files.list(place.name)))
            if (inode := files.stat(place.name)).size > DATA_BYTES:
                raise os_error(errno.EFBIG)
            content = files.read(place.name)
        except OSError as error:
            return error
        note_reading(self.process, place.name, inode)
        return content

    async def _deliver(self, result: Result) -> None:
        if not result.output or result.output[0].kind == "client":
            return
        (place, data), result.output = result.output, None
        files = self.process.files
        try:
            if place.kind == "program":
                await self._run_program(place.name, data)
            else:
                if self.dialect.syntax.mysql:
                    files.open(place.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
                files.write(place.name, data)
        except OSError as error:
            kind = "file_exists" if error.errno == errno.EEXIST else "cannot_write"
            fields = {"path": place.name, "code": error.errno, "reason": error.strerror}
            raise self.refusal("program" if place.kind == "program" else kind, **fields) from None

    async def _run_program(self, command: str, data: bytes) -> bytes:
        """A status other than 0 is raised as the `errno` of an `OSError`."""
        output = Buffer(limit=DATA_BYTES)
        if status := await self.run_shell(command, Buffer(data), output):
            raise OSError(int(status), "failed")
        return bytes(output.written)
