"""Sandboxes on this machine. A blank one is the same for every view, so one can wait ready."""

import asyncio
import contextlib
from dataclasses import dataclass

from shellgames.sandbox.drivers import Connection, Jail, SandboxError, try_out
from shellgames.sandbox.drivers.slots import take_slot
from shellgames.sandbox.runtime import packed_agent
from shellgames.sandbox.settings import SandboxSettings

START_S = 60
RESTOCK_S = 2  # so that the next spare's start does not slow the program that took this one

_spares: dict[tuple[Jail, int], asyncio.Task["_Started"] | None] = {}  # of this process


@dataclass(frozen=True)
class LocalDriver:
    jail: Jail
    settings: SandboxSettings

    @property
    def name(self) -> str:
        return self.jail.name

    async def start(self, disk_bytes: int, source: str) -> Connection:
        with take_slot(self.settings, source) as slot:
            spare, started = _spares.get((self.jail, disk_bytes)), None
            if spare:
                _spares[self.jail, disk_bytes] = None
                asyncio.get_running_loop().call_later(RESTOCK_S, self.keep_spare, disk_bytes)
                with contextlib.suppress(SandboxError):
                    started = await spare
            started = started or await _start(self.jail, disk_bytes)
            started.slot = slot.pop_all()
            return started

    async def check(self, disk_bytes: int) -> None:
        await try_out(await _start(self.jail, disk_bytes))

    def keep_spare(self, disk_bytes: int) -> None:
        if not _spares.get((self.jail, disk_bytes)):
            spare = _spares[self.jail, disk_bytes] = asyncio.create_task(
                _start(self.jail, disk_bytes)
            )
            spare.add_done_callback(lambda _: spare.cancelled() or spare.exception())


class _Started:
    """A connection whose first bytes have been waited for."""

    def __init__(self, connection: Connection, greeting: bytes) -> None:
        self.slot = contextlib.ExitStack()
        self.send = connection.send
        self._connection, self._greeting = connection, greeting

    async def receive(self) -> bytes:
        greeting, self._greeting = self._greeting, b""
        return greeting or await self._connection.receive()

    async def close(self) -> None:
        with self.slot:
            await self._connection.close()


async def _start(jail: Jail, disk_bytes: int) -> _Started:
    connection = await jail.spawn(disk_bytes)
    try:
        async with asyncio.timeout(START_S):
            await connection.send(packed_agent())
            return _Started(connection, await connection.receive())
    except BaseException as error:
        await connection.close()
        if isinstance(error, TimeoutError):
            raise SandboxError(f"it did not start within {START_S} s") from None
        raise
