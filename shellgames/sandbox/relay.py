"""One program in a sandbox, joined to its process in the session: streams, terminal, signals."""

import asyncio
import contextlib
import re
import signal
from collections.abc import Iterator

from shellgames.events import ProgramInput
from shellgames.kernel.streams import CHUNK_BYTES, Stream
from shellgames.posix.errors import Killed
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.router import Unavailable
from shellgames.sandbox.box import Box
from shellgames.sandbox.identity import identity_of, inherited_by
from shellgames.sandbox.streams import RemoteStream
from shellgames.sandbox.terminal import RemoteTerminal

# Keys that were typed ahead are meant for the shell, if the program ends soon after its start or
# its first output.
KEYS_AFTER_START_S, KEYS_AFTER_OUTPUT_S = 1.2, 0.3
RETURNABLE_BYTES = 32 * CHUNK_BYTES  # more than a pipe and the chunks on their way can hold unread
LOGGED_LINE_BYTES = 4096
_END_OF_FILE = b"\x04"
_DESCRIPTOR = re.compile(r"/dev/fd/(\d{2,3})")


class Relay:
    def __init__(self, call: Call, box: Box, path: str) -> None:
        self._call, self._box, self._path = call, box, path
        self._recent_input = bytearray()
        self._typed = b""
        process, terminal = call.process, call.process.terminal
        standard = {number: each for number, each in process.descriptors.items() if number < 10}
        self._on_terminal = [number for number, each in standard.items() if each.is_terminal]
        substituted = (_DESCRIPTOR.fullmatch(argument) for argument in call.arguments)
        read = {0, *(int(match[1]) for match in substituted if match)} - {*self._on_terminal}
        self._sources = {n: each for n, each in process.descriptors.items() if n in read}
        self._targets: dict[Stream, list[int]] = {}  # stdout and stderr may be one
        for number, each in standard.items():
            if number not in read and not each.is_terminal:
                self._targets.setdefault(each, []).append(number)
        self._terminal = terminal if self._on_terminal else None
        self._raw = self._in_front() and call.stdout.is_terminal
        self._pty: RemoteStream | None = None
        self._outputs: list[RemoteStream] = []

    async def run(self) -> int:
        """Return the exit status, or minus a fatal signal. Raises `Unavailable` if it never ran."""
        process = self._call.process
        if self._box.link.error or not self._box.streams.has_room(len(self._sources) + 10):
            raise Unavailable
        self._member = member = self._box.processes.add_relayed(process)
        inputs, feeders = self._start(), list[asyncio.Task[None]]()
        try:
            if (await member.inbox.get()).fields["kind"] != "started":
                raise Unavailable
            process.on_signal = self._pass_signal
            feeders = [self._box.link.spawn(self._feed(*each)) for each in inputs.items()]
            while True:
                with self._holding_terminal():
                    if (status := await self._until_exit_or_stop()) is not None:
                        return status
                await self._stay_stopped()
        finally:
            for feeder in feeders:
                feeder.cancel()
            for stream in inputs.values():
                if stream.is_open:
                    stream.release()
            process.on_signal = None
            if member.id in self._box.processes.alive:
                member.pass_signal(signal.SIGKILL)

    def _start(self) -> dict[int, RemoteStream]:
        call, box, process = self._call, self._box, self._call.process
        inputs = {number: RemoteStream(box.streams) for number in self._sources}
        outputs = {target: RemoteStream(box.streams) for target in self._targets}
        terminal = None
        if self._terminal:
            self._pty = outputs[self._terminal] = RemoteStream(box.streams)
            terminal = {
                "stream": self._pty.number,
                "descriptors": self._on_terminal,
                "size": self._size(),
                "raw": self._raw,
            }
        box.mirror.send_changes()
        box.link.post(
            "run",
            id=self._member.id,
            pid=process.pid,
            parent=process.parent_pid,
            user=call.files.credentials,
            identity=identity_of(process),
            path=self._path,
            argv=process.argv,
            environ=call.environ,
            cwd=call.files.cwd,
            umask=call.files.umask,
            ignored=[*process.ignored_signals],
            inputs=[[number, stream.number] for number, stream in inputs.items()],
            outputs=[[numbers, outputs[each].number] for each, numbers in self._targets.items()],
            terminal=terminal,
            **inherited_by(process),
        )
        self._outputs = [*outputs.values()]
        for target, stream in outputs.items():
            box.link.spawn(_show(stream, target.hold()), metered=True)
        return inputs

    def _in_front(self) -> bool:
        return self._terminal is not None and self._terminal.foreground == self._call.process.group

    @contextlib.contextmanager
    def _holding_terminal(self) -> Iterator[None]:
        with contextlib.ExitStack() as held:
            if self._terminal and self._in_front() and (self._raw or self._call.stdin.is_terminal):
                if self._raw:
                    held.enter_context(self._terminal.raw())
                held.callback(self._box.link.spawn(self._feed_keys(self._terminal)).cancel)
            yield

    async def _stay_stopped(self) -> None:
        process = self._call.process
        if process.job:  # else no shell would let it go on
            process.stop_job(signal.SIGTSTP)
        await asyncio.sleep(0)  # which a stopped process does not return from
        self._resize()
        self._member.pass_signal(signal.SIGCONT, group=True)

    async def _until_exit_or_stop(self) -> int | None:
        message = await self._member.inbox.get()
        for stream in self._outputs:
            await stream.until(lambda: stream.is_dry or not stream.is_open)  # noqa: B023
            stream.is_dry = False
        match message.fields:
            case {"kind": "stopped"}:
                return None
            case {"kind": "exit", "status": int(status), "unread": int(unread)}:
                if isinstance(cpu_s := message.fields.get("cpu_s"), float) and 0 < cpu_s < 1e6:
                    self._call.process.budget.sandboxed_s += cpu_s
                if unread > 0:
                    self._call.stdin.unread(bytes(self._recent_input[-unread:]))
                return status if -signal.NSIG < status < 256 else -signal.SIGKILL
        return -signal.SIGKILL

    async def _feed(self, number: int, stream: RemoteStream) -> None:
        with contextlib.suppress(OSError, Killed):
            while data := await self._sources[number].read():
                if number == 0:
                    self._recent_input += data
                    del self._recent_input[:-RETURNABLE_BYTES]
                await stream.write(data)
        stream.release()

    async def _feed_keys(self, terminal: Stream) -> None:
        assert self._pty
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(KEYS_AFTER_START_S):
                await self._pty.until(lambda: self._pty and self._pty.has_spoken)
        await asyncio.sleep(KEYS_AFTER_OUTPUT_S)
        with contextlib.suppress(OSError, Killed):
            while data := await terminal.read():
                # The gateway logs only what is typed a line at a time.
                if self._raw and not isinstance(terminal, RemoteTerminal):
                    self._log_keys(data)
                await self._pty.write(data)
            await self._pty.write(_END_OF_FILE)

    def _log_keys(self, keys: bytes) -> None:
        *lines, rest = re.split(rb"[\r\n]", self._typed + keys)
        self._typed = rest[-LOGGED_LINE_BYTES:]
        for line in filter(None, lines):
            self._call.process.emit(ProgramInput(self._call.program, decode(line)))

    def _pass_signal(self, number: int) -> bool:
        if number == signal.SIGWINCH:
            self._resize()
            return True
        return self._member.pass_signal(number)

    def _resize(self) -> None:
        if self._pty:
            self._pty.post("window", size=self._size())
            self._member.pass_signal(signal.SIGWINCH, group=True)  # gVisor's terminals send none

    def _size(self) -> list[int]:
        terminal = self._terminal
        return [min(each, 0xFFFF) for each in (terminal.rows, terminal.columns)] if terminal else []


async def _show(stream: RemoteStream, target: Stream) -> None:
    """Copy a program's output, also after its end if a child of it still writes there."""
    try:
        # If the target fails, the program meets a closed pipe, and deals with it as it does.
        with contextlib.suppress(OSError, Killed):
            while data := await stream.read():
                await target.write(data)
    finally:
        target.release()
        stream.release()
        stream.changed.set()
