"""The router's sandbox route: starts a session's sandboxes, and runs programs in them."""

import asyncio
import contextlib
import fnmatch
import functools
import hashlib
import logging
import re
import signal
from collections import deque
from collections.abc import Coroutine

from shellgames.kernel.process import Process
from shellgames.memory.binaries import ELF_MAGIC
from shellgames.memory.files import Files
from shellgames.memory.inode import Credentials
from shellgames.posix.errors import Killed
from shellgames.programs.call import Call
from shellgames.router import Unavailable
from shellgames.sandbox.agent.layout import SOFTWARE
from shellgames.sandbox.box import Box, start_agent
from shellgames.sandbox.drivers import Driver, SandboxError
from shellgames.sandbox.likeness import Likeness, OwnSoftware, own_software
from shellgames.sandbox.relay import Relay
from shellgames.sandbox.settings import SandboxSettings
from shellgames.session.visit import Visit

IDLE_S = 60  # then a sandbox gives its slot to somebody else
BOXES_PER_SESSION = 2  # one a user
NAMED_FILES = 8
REMEMBERED_BUILDS = 1000
_COMPILERS = ("gcc", "gcc-*", "cc", "g++", "g++-*", "c++", "ld", "make")

logger = logging.getLogger(__name__)


class Sandboxes:
    """Implements `SandboxRoute`. With its first two arguments bound, it is a `MakeSandboxRoute`."""

    def __init__(
        self, driver: Driver, settings: SandboxSettings, visit: Visit | None = None
    ) -> None:
        self._driver = driver
        self._settings = settings
        self._boxes: dict[tuple[Credentials, str], Box] = {}
        self._users: dict[Box, int] = {}  # how many calls each is busy with
        self._built: deque[bytes] = deque(maxlen=REMEMBERED_BUILDS)  # digests of binaries
        self._one_start = asyncio.Lock()
        self._chores: set[asyncio.Task[None]] = set()
        self._idle_timer: asyncio.TimerHandle | None = None

    def wants(self, program: str) -> bool:
        return bool(_any_of(self._settings.programs).match(program))

    async def answer(self, call: Call) -> int:
        installed = call.process.executable
        paths = [installed] if installed.startswith(SOFTWARE) else []  # a copy holds no real code
        by_name = (f"/usr/bin/{name}" for name in (call.program, call.program.partition(".")[0]))
        return await self._run(call, [*paths, *by_name])

    async def answer_foreign(self, call: Call, path: str) -> int:
        digest = hashlib.sha256(bytes(call.files.stat(path).data)).digest()
        if not (self._settings.run_uploads or digest in self._built):
            raise Unavailable
        return await self._run(call, [call.files.real_path(path)])

    async def close(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        await asyncio.gather(*self._chores)  # killed programs' files are on their way back
        boxes, self._boxes = [*self._boxes.values()], {}
        await asyncio.gather(*(box.close() for box in boxes), *self._chores)

    async def _run(self, call: Call, paths: list[str]) -> int:
        named = await _prepare_named_files(call)
        box = await self._box_for(call.process, own_software(call.files, call.arguments))
        box.files.author = call.files.author
        self._users[box] = self._users.get(box, 0) + 1
        try:
            await box.send_files(named)
            async with asyncio.timeout(self._settings.wall_seconds):
                status = await Relay(call, box, paths).run()
        except TimeoutError:
            status = -signal.SIGKILL
        finally:
            # What a killed program wrote comes back too, so its death must not cancel this.
            returned = self._chore(self._take_back(box, call.program))
        await asyncio.shield(returned)
        if status < 0:
            raise Killed(-status)
        return status

    async def _take_back(self, box: Box, program: str) -> None:
        made = await box.fetch_files()
        if _any_of(_COMPILERS).match(program):
            binaries = (
                each.chunks for each in made if each.chunks and each.chunks[0][:4] == ELF_MAGIC
            )
            self._built.extend(hashlib.sha256(b"".join(each)).digest() for each in binaries)
        self._users[box] -= 1
        if not self._users[box]:
            del self._users[box]
        if self._boxes:
            if box.error:
                _tell_once(str(box.error))
            if self._idle_timer:
                self._idle_timer.cancel()
            self._idle_timer = asyncio.get_running_loop().call_later(IDLE_S, self._close_unused)

    async def _box_for(self, process: Process, software: OwnSoftware) -> Box:
        who, tree = process.files.credentials, process.memory.tree
        key = who, process.memory.machine.hostname
        async with self._one_start:
            box = self._boxes.get(key)
            if box and not box.error and (box in self._users or box.software.covers(software)):
                return box
            if box or len(self._boxes) >= BOXES_PER_SESSION:
                self._close_unused()
                await asyncio.gather(*map(asyncio.shield, self._chores))
            if key in self._boxes or len(self._boxes) >= BOXES_PER_SESSION:
                raise Unavailable
            likeness = Likeness.of(process, software)
            try:
                connection = await start_agent(self._driver, self._settings, tree.quota, likeness)
            except SandboxError as error:
                _tell_once(str(error))
                raise Unavailable from None
            files = Files(tree, who)
            files.umask = 0
            self._boxes[key] = Box(connection, files, software)
            return self._boxes[key]

    def _close_unused(self) -> None:
        for key in [key for key, box in self._boxes.items() if box not in self._users]:
            self._chore(self._boxes.pop(key).close())

    def _chore(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)
        return task


async def _prepare_named_files(call: Call) -> set[str]:
    """Open the files that the arguments name, which invents listed ones and logs bait."""
    named = set()
    for argument in call.arguments[:NAMED_FILES]:
        inode = call.files.probe(argument) if argument else None
        if inode and inode.is_file:
            with contextlib.suppress(OSError):
                (await call.process.open(argument)).release()
                named.add(call.files.real_path(argument))
    return named


@functools.cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


@functools.lru_cache(maxsize=64)
def _tell_once(cause: str) -> None:
    logger.warning("A sandbox failed: %a. Such programs go to the model meanwhile.", cause[:300])
