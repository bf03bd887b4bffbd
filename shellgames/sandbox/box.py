"""One running sandbox, for one user of one session."""

import asyncio
import contextlib
from typing import Any

from shellgames.kernel.process import Process
from shellgames.sandbox.agent.limits import SandboxLimits
from shellgames.sandbox.changes import Changes
from shellgames.sandbox.drivers import Connection, SandboxError
from shellgames.sandbox.identity import disk_of, interfaces_of, sysinfo_of
from shellgames.sandbox.link import Link, Message
from shellgames.sandbox.mirror import Mirror
from shellgames.sandbox.processes import Processes
from shellgames.sandbox.settings import SandboxSettings
from shellgames.sandbox.sockets import Sockets
from shellgames.sandbox.streams import Streams

PATIENCE_S = 60
LAST_WRITES_S = 10
TICK_S = 0.1  # how often the session's writes are sent to programs that run
SILENT_TICKS = 600


class Box:
    def __init__(self, link: Link, first: Process, settings: SandboxSettings, owners: bool) -> None:
        files = first.files.acting_as(first.files.credentials)
        self.link = link
        self.streams = Streams(link)
        self.processes = Processes(
            link, self.streams, first, settings, lambda: self.mirror.send_changes()
        )
        process_of = self.processes.process_of
        self.mirror: Mirror = Mirror(link, files, process_of, owners=owners)
        Changes(link, self.mirror, process_of)
        Sockets(link, self.streams, process_of)
        self._first, self._silent_ticks = first, 0
        link.requests |= {
            "disk": self._disk,
            "sysinfo": self._sysinfo,
            "interfaces": self._interfaces,
        }
        link.notices["alive"] = self._heard
        self._flushed = asyncio.Event()
        link.notices["flushed"] = lambda _: self._flushed.set()
        link.on_break.append(self._flushed.set)
        limits = SandboxLimits(
            settings.memory_mb << 20,
            settings.cpu_seconds,
            settings.processes,
            files.tree.quota.inodes,
        )
        link.post(
            "setup",
            uid=files.credentials.uid,
            gid=files.credentials.gid,
            uptime_s=first.memory.machine.uptime_s,
            owners=owners,
            limits=limits._asdict(),
            root=self.mirror.describe(files.stat("/")),
        )
        link.spawn(self._follow_view(), metered=True)

    @classmethod
    async def enter(
        cls, connection: Connection, first: Process, settings: SandboxSettings
    ) -> "Box":
        """Give a blank sandbox to a process's user and view."""
        link = Link(connection, first.context)
        greeting: asyncio.Queue[Message | None] = asyncio.Queue()

        def greet(message: Message) -> None:
            del link.notices["ready"]
            greeting.put_nowait(message)

        link.notices["ready"] = greet
        link.on_break.append(lambda: greeting.put_nowait(None))
        try:
            async with asyncio.timeout(PATIENCE_S):
                if (ready := await greeting.get()) is None:
                    raise SandboxError(str(link.error))
        except BaseException as error:
            await link.close()
            if isinstance(error, TimeoutError):
                raise SandboxError("it did not answer") from None
            raise
        return cls(link, first, settings, ready.fields.get("owners") is True)

    async def close(self) -> None:
        """First take what the programs that still run have written."""
        if self.processes.alive:
            self.link.post("flush")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LAST_WRITES_S):
                    await self._flushed.wait()
        await self.link.close()

    async def _follow_view(self) -> None:
        while not self.link.error:
            await asyncio.sleep(TICK_S)
            if not self.processes.alive:
                self._silent_ticks = 0
            else:
                self.mirror.send_changes()
                self._silent_ticks += 1
                if self._silent_ticks > SILENT_TICKS:  # and so it enforces no limit
                    self.link.fail("it has stopped answering")

    def _heard(self, _message: Message) -> None:
        self._silent_ticks = 0

    async def _interfaces(self, _message: Message) -> dict[str, Any]:
        return {"interfaces": interfaces_of(self._first)}

    async def _sysinfo(self, message: Message) -> dict[str, Any]:
        return sysinfo_of(self.processes.process_of(message))

    async def _disk(self, message: Message) -> dict[str, Any]:
        return disk_of(self.processes.process_of(message), message.path())
