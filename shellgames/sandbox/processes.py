"""The sandbox's processes in the session's table, and the programs that the session runs for them.

Each has a `Process` here, which gives it its pid, shows in `ps` and passes signals on. When it
executes a program that is the session's to answer, that same `Process` runs it.
"""

import asyncio
import contextlib
import errno
import posixpath
import shlex
import signal
from collections.abc import Callable
from typing import Any

from shellgames.events import CommandInput
from shellgames.kernel.process import Process, Signalled
from shellgames.kernel.processes import process_table, send_signal
from shellgames.kernel.stopping import STOP_SIGNALS
from shellgames.memory.inode import Credentials, os_error
from shellgames.posix.text import decode
from shellgames.router import router_of
from shellgames.sandbox.link import Link, Message
from shellgames.sandbox.settings import SandboxSettings
from shellgames.sandbox.streams import RemoteStream, Streams
from shellgames.sandbox.terminal import RemoteTerminal

PASSED_DESCRIPTORS = 16
REMEMBERED_ENDS = 64  # a file that one process opened may be written by its child
WIDEST_COLUMNS = 4096
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGWINCH)
_SHELLS = ("sh", "bash", "dash")


class Member:
    """One process of the sandbox."""

    def __init__(self, link: Link, process: Process) -> None:
        self.id = next(link.ids)
        self.process = process
        self.inbox: asyncio.Queue[Message] = asyncio.Queue(8)  # for a relay, if it has one
        self.is_relayed = False
        self.call: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self.status: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self.caller: Member | None = None  # runs its call, if its own `Process` is busy relaying
        self._link = link

    def pass_signal(self, number: int, *, group: bool = False) -> bool:
        number = signal.SIGSTOP if number in STOP_SIGNALS else number
        self._link.post("signal", id=self.id, number=number, group=group)
        return True


class Processes:
    def __init__(
        self,
        link: Link,
        streams: Streams,
        first: Process,
        settings: SandboxSettings,
        before_resuming: Callable[[], None],
    ) -> None:
        """`before_resuming` is called when the session has run a program for the sandbox."""
        self.alive: dict[int, Member] = {}
        self.on_empty: Callable[[], object] = lambda: None
        self._link, self._streams, self._settings = link, streams, settings
        self._before_resuming = before_resuming
        self._user, self._latest = first.files.credentials, first
        self._ended: dict[int, Process] = {}
        link.requests |= {
            "fork": self._fork,
            "route": self._route,
            "call": self._call,
            "kill": self._kill,
            "task": self._task,
        }
        link.notices |= {
            "started": self._started,
            "stopped": self._tell_relay,
            "exit": self._exit,
            "detached": self._detached,
            "signalled": self._signalled,
        }
        link.on_break.append(self._end_all)

    def process_of(self, message: Message) -> Process:
        """Return the process that a frame speaks for, or the latest if that one is long gone."""
        number = message.number("id", 0, 2**62)
        member = self.alive.get(number)
        return member.process if member else self._ended.get(number, self._latest)

    def add_relayed(self, process: Process) -> Member:
        member = Member(self._link, process)
        member.is_relayed, self._latest, self.alive[member.id] = True, process, member
        return member

    def _member(self, message: Message) -> Member:
        if (member := self.alive.get(message.number("id", 0, 2**62))) is None:
            raise os_error(errno.ESRCH)
        return member

    async def _fork(self, message: Message) -> dict[str, Any]:
        if len(self.alive) >= self._settings.processes:  # an agent may never tell of their ends
            raise os_error(errno.EAGAIN)
        member = self._child_of(self._member(message))
        self.alive[member.id] = member
        return {"id": member.id, "pid": member.process.pid}

    def _child_of(self, parent: Member) -> Member:
        child = parent.process.fork()
        child.gate, child.job = None, 0  # it is the sandbox's kernel that stops it
        for number in [*child.descriptors]:
            child.attach(number, None)
        member = Member(self._link, child)
        child.on_signal = member.pass_signal
        self._link.spawn(self._live(member)).add_done_callback(lambda _: child.close())
        return member

    async def _live(self, member: Member) -> None:
        async def work() -> int:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._settings.wall_seconds):
                    return await self._run(member.process, await member.call)
            return Signalled(128 + signal.SIGKILL)

        try:
            status = await member.process.supervise(work)
        except (ValueError, LookupError, TypeError) as error:
            self._link.fail(f"it broke the protocol: {error!r}")
            return
        if member.call.done() and not member.call.cancelled():
            member.status.set_result(128 - status if isinstance(status, Signalled) else status)
        else:
            member.pass_signal(signal.SIGKILL)

    async def _route(self, message: Message) -> dict[str, Any]:
        process = self._member(message).process
        return {"here": router_of(process).belongs_in_sandbox(process, message.path())}

    async def _call(self, message: Message) -> dict[str, Any]:
        member = self._member(message)
        if member.is_relayed:
            member.caller = member.caller or self._child_of(member)
        runner = member.caller or member
        if runner.call.done():
            raise os_error(errno.ESRCH)
        runner.call.set_result(message)
        status = await runner.status
        self._before_resuming()
        return {"status": status}

    async def _run(self, process: Process, call: Message) -> int:
        words = decode(call.payload).split("\0")[:-1]
        count = call.number("count", 0, len(words))
        argv, path = words[:count] or [""], call.text("path")
        process.environ = dict(each.partition("=")[::2] for each in words[count:] if "=" in each)
        process.on_signal = None
        process.files.umask = call.number("umask", 0, 0o777)
        try:
            streams = self._attach_streams(process, call)
            with contextlib.suppress(OSError):
                process.files.change_directory(call.text("cwd"))
            self._take_user(process, call)
            process.emit(CommandInput(line := _as_typed(argv)))
            status = await router_of(process).run_command(process, line, process.locate(path), argv)
        except OSError:
            return 126
        for stream in streams:
            await stream.drain()
        return status

    def _take_user(self, process: Process, call: Message) -> None:
        """Only root's programs can have changed their user."""
        uid, gid = call.number("uid"), call.number("gid")
        if self._user.uid == 0 and (uid, gid) != self._user[:2]:
            process.files.credentials = Credentials(uid, gid, (gid,))

    def _attach_streams(self, process: Process, call: Message) -> list[RemoteStream]:
        streams: dict[int, RemoteStream] = {}
        try:
            if call.fields["terminal"]:
                terminal = self._terminal(process, Message(call.fields["terminal"]))
                streams[terminal.number] = process.terminal = terminal
            for pair in call.fields["streams"][:PASSED_DESCRIPTORS]:
                entry = Message(pair)
                number = entry.number("stream", -(2**62), -1)
                if number not in streams:
                    streams[number] = RemoteStream(self._streams, number)
                process.attach(entry.number("descriptor", 0, 1023), streams[number].hold())
        finally:
            for stream in streams.values():
                stream.release()
        if process.terminal and not process.terminal.is_open:
            process.terminal = None
        return [*streams.values()]

    def _terminal(self, process: Process, about: Message) -> RemoteTerminal:
        terminal = RemoteTerminal(self._streams, about.number("stream", -(2**62), -1), process.emit)
        # The sandbox counts its terminals from 0, where the visitor's own is.
        terminal.name = f"pts/{about.number('index', 0, 4096) + 1}"
        terminal.rows = about.number("rows", 0, 0xFFFF) or 24
        terminal.columns = min(about.number("columns", 0, 0xFFFF) or 80, WIDEST_COLUMNS)
        terminal.foreground = process.group
        return terminal

    async def _kill(self, message: Message) -> dict[str, Any]:
        pid, number = message.number("pid", -(2**31)), message.number("number", -(2**31))
        if not 0 <= number < signal.NSIG:
            raise os_error(errno.EINVAL)
        send_signal(self._member(message).process, pid, number)
        return {}

    async def _task(self, message: Message) -> dict[str, Any]:
        task = process_table(self._member(message).process).get(message.number("pid"))
        if task is None:
            raise os_error(errno.ESRCH)
        return {"group": task.group, "session": task.session, "nice": task.nice}

    def _started(self, message: Message) -> None:
        member = self.alive.get(message.number("id", 0, 2**62))
        if member and message.payload:
            member.process.argv = decode(message.payload).split("\0")[:-1] or [""]
            member.process.executable = message.path()
            with contextlib.suppress(OSError):
                router_of(member.process).note_sandboxed(member.process, message.path())
        else:
            self._tell_relay(message)

    def _tell_relay(self, message: Message) -> None:
        member = self.alive.get(message.number("id", 0, 2**62))
        if member and member.is_relayed and member.inbox.qsize() < 4:
            member.inbox.put_nowait(message)

    def _exit(self, message: Message) -> None:
        if member := self.alive.pop(message.number("id", 0, 2**62), None):
            self._ended[member.id] = member.process
            if len(self._ended) > REMEMBERED_ENDS:
                del self._ended[next(iter(self._ended))]
            self._end(member, message)
            if not self.alive:
                self.on_empty()

    def _end(self, member: Member, message: Message) -> None:
        if member.is_relayed:
            member.inbox.put_nowait(message)
        if own := member.caller if member.is_relayed else member:
            own.process.signal(signal.SIGKILL)

    def _end_all(self) -> None:
        members, self.alive = self.alive, {}
        for member in members.values():
            self._end(member, Message({"kind": "broken"}))
        self.on_empty()

    def _detached(self, message: Message) -> None:
        member = self.alive.get(message.number("id", 0, 2**62))
        if member and not member.is_relayed:
            member.process.group, member.process.terminal = member.process.pid, None

    def _signalled(self, message: Message) -> None:
        """A signal has reached a process that waits for the session to run its program."""
        member, number = (
            self.alive.get(message.number("id", 0, 2**62)),
            message.number("number", 1, 64),
        )
        if not (member and (runner := member.caller or member).call.done()):
            return
        process, terminal = runner.process, runner.process.terminal
        if number not in _FROM_THE_KEYBOARD:
            process.signal(number)
        elif isinstance(terminal, RemoteTerminal) and terminal.foreground != process.group:
            process.context.signal_group(terminal.foreground, number)
        else:
            family = {process.pid: process}
            for each in process.context.running.values():  # parents come first
                if each.parent_pid in family and each.group == process.group:
                    family[each.pid] = each
            for each in reversed(family.values()):
                each.signal(number)


def _as_typed(argv: list[str]) -> str:
    """`system("id")` is logged as `id`."""
    is_wrapped = len(argv) == 3 and posixpath.basename(argv[0]) in _SHELLS and argv[1] == "-c"
    return argv[2] if is_wrapped else shlex.join(argv)
