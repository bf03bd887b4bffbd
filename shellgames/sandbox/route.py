"""The router's sandbox route: starts a session's sandboxes, and runs programs in them."""

import asyncio
import fnmatch
import functools
import ipaddress
import logging
import re
import signal
from dataclasses import dataclass

from shellgames.kernel.process import Process
from shellgames.memory.binaries import identify
from shellgames.memory.inode import Credentials
from shellgames.memory.tree import Quota
from shellgames.personas.content import program_origin
from shellgames.posix.errors import Killed
from shellgames.programs.call import Call
from shellgames.router import Unavailable, router_of
from shellgames.sandbox.agent.nodes import SOFTWARE_BYTES
from shellgames.sandbox.box import Box
from shellgames.sandbox.drivers import Driver, SandboxError
from shellgames.sandbox.relay import Relay
from shellgames.sandbox.settings import SandboxSettings
from shellgames.session.visit import Visit

IDLE_S = 60  # then a sandbox gives its slot to somebody else
BOXES_PER_SESSION = 3  # one a user
HEADER_BYTES = 1 << 15
# What a program links to, or is called, if it works on a device or talks to a daemon.
_NEEDS_MORE = re.compile(
    rb"\0lib(blkid|ext2fs|udev|kmod|pci|usb|dbus|systemd-(shared|core)|mnl|xtables|nftables)[-.]"
)
_CLIENTS = ("docker", "podman", "kubectl", "containerd", "ctr", "logrotate")
_RUNNABLE = re.compile(rb"#!|\x7fELF\x02.{13}\x3e\0", re.DOTALL)  # a script, or code for x86-64

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SandboxRoutes:
    """The `MakeSandboxRoute` of a farm."""

    driver: Driver
    settings: SandboxSettings

    def __call__(self, visit: Visit) -> "Sandboxes | None":
        # A port that is forwarded to loopback brings strangers, whom the operator never chose.
        if self.settings.driver == "auto" and not ipaddress.ip_network(visit.source).is_loopback:
            return None
        return Sandboxes(self.driver, self.settings, visit.source)

    def prepare(self, quota: Quota) -> None:
        self.driver.keep_spare(disk_bytes_for(quota))


class Sandboxes:
    """Implements `SandboxRoute`."""

    def __init__(self, driver: Driver, settings: SandboxSettings, source: str) -> None:
        self._driver, self._settings, self._source = driver, settings, source
        self._boxes: dict[Credentials, Box] = {}
        self._one_start = asyncio.Lock()
        self._closing: set[asyncio.Task[None]] = set()
        self._idle_timer: asyncio.TimerHandle | None = None

    def wants(self, process: Process, program: str, path: str) -> bool:
        if not _any_of(self._settings.programs).match(program):
            return False
        if not (head := _real_header(process, path)):
            return False
        needs_more = program in _CLIENTS or _NEEDS_MORE.search(head)
        return not (needs_more and router_of(process).model)

    def allows(self, process: Process, shasum: str) -> bool:
        machine = process.memory.machine
        is_native = machine.architecture == "x86_64"
        return is_native and (self._settings.run_uploads or machine.has_built(shasum))

    async def answer(self, call: Call) -> int:
        if not _real_header(call.process, call.process.executable):
            raise Unavailable
        return await self.answer_foreign(call, call.process.executable)

    async def answer_foreign(self, call: Call, path: str) -> int:
        box = await self._box_for(call.process)
        try:
            async with asyncio.timeout(self._settings.wall_seconds):
                status = await Relay(call, box, call.files.real_path(path)).run()
        except TimeoutError:
            status = -signal.SIGKILL
        finally:
            if box.link.error and self._boxes:
                _tell_once(str(box.link.error))
        if status < 0:
            raise Killed(-status)
        return status

    async def close(self) -> None:
        boxes, self._boxes = [*self._boxes.values()], {}
        await asyncio.gather(*(box.close() for box in boxes), *self._closing)
        if self._idle_timer:
            self._idle_timer.cancel()

    async def _box_for(self, process: Process) -> Box:
        who = process.files.credentials
        async with self._one_start:
            box = self._boxes.get(who)
            if box and not box.link.error:
                return box
            if box or len(self._boxes) >= BOXES_PER_SESSION:
                self._close_unused()
                await asyncio.gather(*map(asyncio.shield, self._closing))
            if len(self._boxes) >= BOXES_PER_SESSION:
                raise Unavailable
            try:
                disk_bytes = disk_bytes_for(process.memory.tree.quota)
                connection = await self._driver.start(disk_bytes, self._source)
                box = self._boxes[who] = await Box.enter(connection, process, self._settings)
            except SandboxError as error:
                _tell_once(str(error))
                raise Unavailable from None
            box.processes.on_empty = self._note_idle
            self._note_idle()
            return box

    def _note_idle(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        wait_s = 0 if any(box.link.error for box in self._boxes.values()) else IDLE_S
        self._idle_timer = asyncio.get_running_loop().call_later(wait_s, self._close_unused)

    def _close_unused(self) -> None:
        for who in [who for who, box in self._boxes.items() if not box.processes.alive]:
            task = asyncio.create_task(self._boxes.pop(who).close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)


def disk_bytes_for(quota: Quota) -> int:
    return quota.bytes + SOFTWARE_BYTES


def _real_header(process: Process, path: str) -> bytes:
    """Return the start of an installed program, unless its bytes are made up or cannot run here."""
    if process.memory.machine.architecture != "x86_64":
        return b""
    inode = process.files.probe(path)
    if not (inode and inode.is_file and program_origin(process.memory, inode)) or inode.is_made_up:
        return b""
    head = process.memory.tree.read(inode, 0, HEADER_BYTES)
    is_made_up = not inode.listed and identify(inode.data)
    return head if _RUNNABLE.match(head) and not is_made_up else b""


@functools.cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


@functools.lru_cache(maxsize=64)
def _tell_once(cause: str) -> None:
    logger.warning("A sandbox failed: %a. Such programs go to the model meanwhile.", cause[:300])
