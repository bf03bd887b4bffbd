"""One program in a sandbox, joined to its process in the session: streams, terminal, signals."""

import asyncio
import contextlib
import re
import signal
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from shellgames.events import ProgramInput
from shellgames.kernel.stopping import STOP_SIGNALS
from shellgames.kernel.streams import Stream
from shellgames.posix.errors import Killed
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.router import Unavailable
from shellgames.sandbox.agent.frames import CHUNK_BYTES, FRAME_BYTES, pack
from shellgames.sandbox.agent.programs import TERMINAL
from shellgames.sandbox.box import Box, Inbox

# Keys that were typed ahead are meant for the shell, if the program ends as soon as this.
KEYS_AFTER_S = 0.3
RETURNABLE_BYTES = 4 * CHUNK_BYTES  # more than a pipe and one chunk can hold unread
LOGGED_LINE_BYTES = 4096
_END_OF_FILE = b"\x04"
_DESCRIPTOR = re.compile(r"/dev/fd/(\d{2,3})")


class Relay:
    def __init__(self, call: Call, box: Box, paths: list[str]) -> None:
        """The first of `paths` that the sandbox has is run."""
        self._call, self._box, self._paths = call, box, paths
        self._id = next(box.ids)
        self._inbox: Inbox = asyncio.Queue()
        self._taken: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)
        self._recent_input = b""
        self._typed = b""
        process, terminal = call.process, call.process.terminal
        standard = {number: each for number, each in process.descriptors.items() if number < 3}
        self._on_terminal = [number for number, each in standard.items() if each.is_terminal]
        substituted = (_DESCRIPTOR.fullmatch(argument) for argument in call.arguments)
        read = {0, *(int(match[1]) for match in substituted if match)} - {*self._on_terminal}
        self._inputs = {n: each for n, each in process.descriptors.items() if n in read}
        self._outputs = {n: each for n, each in standard.items() if n and not each.is_terminal}
        self._terminal = terminal if self._on_terminal else None
        self._raw = self._in_front() and call.stdout.is_terminal

    async def run(self) -> int:
        """Return the exit status, or minus a fatal signal. Raises `Unavailable` if it never ran."""
        self._box.inboxes[self._id] = self._inbox
        feeders: list[asyncio.Task[None]] = []
        try:
            await self._start()
            self._call.process.on_signal = self._pass_signal
            feeders = [asyncio.create_task(self._feed(*each)) for each in self._inputs.items()]
            while True:
                with self._holding_terminal():
                    if (status := await self._until_exit_or_stop()) is not None:
                        return status
                await self._stay_stopped()
        finally:
            for feeder in feeders:
                feeder.cancel()
            self._call.process.on_signal = None
            self._post("signal", number=signal.SIGKILL)
            del self._box.inboxes[self._id]

    async def _start(self) -> None:
        call = self._call
        shared = len(self._outputs) == 2 and call.stdout is call.stderr
        terminal = {"descriptors": self._on_terminal, "size": self._size(), "raw": self._raw}
        request = pack(
            "run",
            id=self._id,
            paths=self._paths,
            argv=call.process.argv,
            environ=call.environ,
            cwd=call.files.cwd,
            umask=call.files.umask,
            inputs=[*self._inputs],
            outputs=[[1, 2]] if shared else [[number] for number in self._outputs],
            terminal=terminal if self._terminal else None,
        )
        if len(request) > FRAME_BYTES or self._box.error:
            raise Unavailable
        self._box.post(request)
        if (await self._inbox.get())[0].get("kind") != "started":
            raise Unavailable

    def _in_front(self) -> bool:
        return self._terminal is not None and self._terminal.foreground == self._call.process.group

    @contextlib.contextmanager
    def _holding_terminal(self) -> Iterator[None]:
        with contextlib.ExitStack() as held:
            if self._terminal and self._in_front() and (self._raw or self._call.stdin.is_terminal):
                if self._raw:
                    held.enter_context(self._terminal.raw())
                held.callback(asyncio.create_task(self._feed_keys(self._terminal)).cancel)
            yield

    async def _stay_stopped(self) -> None:
        process = self._call.process
        if process.job:  # else no shell would let it go on
            process.stop_job(signal.SIGTSTP)
        await asyncio.sleep(0)  # which a stopped process does not return from
        self._post("resize", size=self._size())
        self._post("signal", number=signal.SIGCONT)

    async def _until_exit_or_stop(self) -> int | None:
        while True:
            fields, payload = await self._inbox.get()
            match fields:
                case {"kind": "output", "stream": int(stream)}:
                    await self._show(stream, payload)
                case {"kind": "taken", "stream": int(stream)} if stream in self._taken:
                    self._taken[stream].set()
                case {"kind": "exit", "status": int(status), "unread": int(unread)}:
                    if unread > 0:
                        self._call.stdin.unread(self._recent_input[-unread:])
                    return status if -signal.NSIG < status < 256 else -signal.SIGKILL
                case {"kind": "stopped"}:
                    return None
                case _:
                    return -signal.SIGKILL

    async def _show(self, stream: int, data: bytes) -> None:
        target = self._terminal if stream == TERMINAL else self._outputs.get(stream)
        try:
            await (target or Stream()).write(data)
        except (OSError, Killed):  # the program meets a closed pipe, and deals with it as it does
            self._post("refused", stream=stream)
        else:
            self._post("shown", stream=stream)

    async def _feed(self, number: int, stream: Stream) -> None:
        with contextlib.suppress(OSError):
            while data := await stream.read():
                if number == 0:
                    self._recent_input = (self._recent_input + data)[-RETURNABLE_BYTES:]
                await self._hand_over(number, data)
        self._post("input", stream=number)

    async def _feed_keys(self, terminal: Stream) -> None:
        await asyncio.sleep(KEYS_AFTER_S)
        while data := await terminal.read():
            if self._raw:  # the gateway logs only what is typed a line at a time
                self._log_keys(data)
            await self._hand_over(TERMINAL, data)
        await self._hand_over(TERMINAL, _END_OF_FILE)

    async def _hand_over(self, stream: int, data: bytes) -> None:
        self._taken[stream].clear()
        self._post("input", data, stream=stream)
        await self._taken[stream].wait()

    def _log_keys(self, keys: bytes) -> None:
        *lines, rest = re.split(rb"[\r\n]", self._typed + keys)
        self._typed = rest[-LOGGED_LINE_BYTES:]
        for line in filter(None, lines):
            self._call.process.emit(ProgramInput(self._call.program, decode(line)))

    def _pass_signal(self, number: int) -> bool:
        if number == signal.SIGWINCH:
            self._post("resize", size=self._size())
        else:
            self._post("signal", number=signal.SIGSTOP if number in STOP_SIGNALS else number)
        return True

    def _size(self) -> list[int]:
        terminal = self._terminal
        return [min(each, 0xFFFF) for each in (terminal.rows, terminal.columns)] if terminal else []

    def _post(self, kind: str, payload: bytes = b"", **fields: Any) -> None:
        self._box.post(pack(kind, payload, id=self._id, **fields))
