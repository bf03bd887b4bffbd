"""A real session in this process, driven as a gateway drives it."""

import asyncio
import errno
import functools
import itertools
import re
import signal
import sys
from pathlib import Path
from typing import NamedTuple

from evaluation.terminals import plain
from shellgames.events import CommandFailed, Fault
from shellgames.kernel.limits import Limits
from shellgames.personas import build_image, derive_decoy, load_persona, open_view
from shellgames.posix.text import encode
from shellgames.router import Router
from shellgames.session import protocol
from shellgames.session.host import RECURSION_FRAMES
from shellgames.session.session import Session

CASES = Path(__file__).parent.parent / "cases"
HOST = "192.0.2.10"
SOURCE = ("198.51.100.7", 50123)
PASSWORD = "reference"
PATIENCE_S = 60
OUTPUT_BYTES = 64 << 20


@functools.cache
def image_of(persona):
    return build_image(load_persona(persona))


def new_memory(persona="web", limits=None, snapshot=None, host=HOST):
    image = image_of(persona)
    decoy = derive_decoy(b"a secret for tests", host, image.persona)
    return open_view(image, decoy, snapshot or {}, (limits or Limits()).quota)


class Result(NamedTuple):
    stdout: bytes
    stderr: bytes
    status: int


class Seen:
    """What has come up one channel."""

    def __init__(self):
        self.output = {1: bytearray(), 2: bytearray()}
        self.want = None
        self.exit = None
        self.raw = False
        self.completions = None


class Visitor:
    """`run` types into a terminal, and `execute` uses a channel without one."""

    def __init__(self, memory, router, limits, user, host, fetch):
        sys.setrecursionlimit(RECURSION_FRAMES)
        self.memory = memory
        self.user = user
        self.events = []
        self.captured = []
        self._drafts = {}
        self.snapshot = {}  # what a store would hold
        self._fetch = fetch
        self._news = asyncio.Event()
        self.session = Session(memory, router, limits, host, self._news.set, downloads=bool(fetch))
        self._numbers = itertools.count()
        self._seen = {}

    async def log_in(self, columns, resume=None):
        shape = protocol.TerminalShape("xterm", columns, 50)
        self._channel, self.terminal = self._open(terminal=shape, resume=resume)
        self.banner = "" if resume else await self.read()  # a resumed shell waits in silence

    @property
    def prompt(self):
        return plain(encode(re.sub("[\x01\x02]", "", self.terminal.want.prompt)))

    async def run(self, line):
        """Type a line. Return what is shown until something asks for input again.

        A program's prompt counts as output and a shell's does not.
        """
        shown = ""
        for each in line.split("\n"):
            shown += await self.type(encode(each) + b"\n")
        return shown

    async def type(self, data):
        self.send(data)
        return await self.read()

    def send(self, data):
        """Answer the open question without waiting for the outcome."""
        self.terminal.want = None
        self.session.receive(protocol.Input(self._channel, data))

    def signal(self, number):
        self.terminal.want = None
        self.session.receive(protocol.Signal(self._channel, number))

    async def interrupt(self):
        self.signal(signal.SIGINT)
        return await self.read()

    def resize(self, columns, rows):
        self.session.receive(protocol.Resize(self._channel, columns, rows))

    async def complete(self, text):
        self.terminal.completions = None
        self.session.receive(protocol.Complete(self._channel, text))
        await self.until(lambda: self.terminal.completions)
        return self.terminal.completions.start, self.terminal.completions.candidates

    async def hang_up(self):
        self.session.receive(protocol.Close(self._channel))
        await self.until(lambda: self.terminal.exit)

    async def read(self):
        seen = self.terminal
        await self.until(lambda: seen.want or seen.exit)
        self.raw_output = bytes(seen.output[1])
        seen.output[1].clear()
        asks = seen.want and seen.want.mode is not protocol.Mode.COMMAND
        return plain(self.raw_output) + (self.prompt if asks else "")

    async def execute(self, command, stdin=b""):
        """Run `ssh host COMMAND`, or with None `ssh -T host`."""
        channel, seen = self._open(command=command)
        while not seen.exit:
            await self.until(lambda: seen.want or seen.exit)
            if seen.want:
                seen.want = None
                self.session.receive(protocol.Input(channel, stdin[: protocol.INPUT_BYTES]))
                stdin = stdin[protocol.INPUT_BYTES :]
        return Result(bytes(seen.output[1]), bytes(seen.output[2]), seen.exit.status)

    def logged(self, kind):
        return [event for event in self.events if type(event) is kind]

    @property
    def not_found(self):
        return [event.input for event in self.logged(CommandFailed)]

    async def until(self, condition):
        async with asyncio.timeout(PATIENCE_S):
            while True:
                self._news.clear()
                await self._collect()
                if condition():
                    return
                await self._news.wait()

    async def close(self):
        last = await self.session.close()
        self._save(last)
        for message in last.messages:
            if isinstance(message, protocol.Brought):
                await self._note(message)

    def drafts(self):
        return [bytes(_assembled(pieces)) for pieces in self._drafts.values()]

    def _save(self, batch):
        self.snapshot = {
            key: value for key, value in (self.snapshot | batch.delta).items() if value
        }

    def _open(self, **options):
        channel = next(self._numbers)
        self._seen[channel] = Seen()
        request = protocol.Open(channel, self.user, SOURCE, password=PASSWORD, **options)
        self.session.receive(request)
        return channel, self._seen[channel]

    async def _collect(self):
        self._save(batch := self.session.take())
        for message in batch.messages:
            seen = self._seen[message.channel]
            match message:
                case protocol.Output():
                    seen.output[message.descriptor] += message.data
                    assert len(seen.output[message.descriptor]) < OUTPUT_BYTES, "a flood"
                    self.session.receive(protocol.Drained(message.channel, len(message.data)))
                case protocol.Want():
                    seen.want = message
                case protocol.Unwant():
                    seen.want = None
                case protocol.Raw():
                    seen.raw = message.on
                case protocol.Completions():
                    seen.completions = message
                case protocol.Exit():
                    seen.exit, seen.want = message, None
                case _:
                    await self._note(message)

    async def _note(self, message):
        match message:
            case protocol.Captured():
                self.captured.append(message)
                self._drafts.pop(message.draft, None)
            case protocol.Drafted():
                self._drafts.setdefault(message.draft, []).extend(message.pieces)
            case protocol.DraftEnded():
                del self._drafts[message.draft]
            case protocol.Fetch():
                content = await self._fetch(message.url)
                self.session.receive(protocol.Fetched(message.channel, message.id, content))
            case protocol.Call() if message.id is not None:  # there is no site without a gateway
                refusal = protocol.Answer(message.channel, message.id, errno=errno.EHOSTUNREACH)
                self.session.receive(refusal)
            case protocol.Logged():
                self.events.append(message.event)
                assert not isinstance(message.event, Fault), message.event.traceback


def _assembled(pieces):
    content = bytearray()
    for offset, data in pieces:
        content += bytes(max(0, offset - len(content)))
        content[offset : offset + len(data)] = data
    return content


async def open_shell(
    user="root",
    *,
    router=None,
    limits=None,
    persona="web",
    memory=None,
    snapshot=None,
    host=HOST,
    columns=2000,
    fetch=None,
    resume=None,
):
    memory = memory or new_memory(persona, limits, snapshot, host)
    visitor = Visitor(
        memory, router or Router(), limits or Limits(cpu_seconds=8), user, host, fetch
    )
    await visitor.log_in(columns, resume)
    return visitor


async def replay_case(case, router=None):
    """Return (line, recorded, ours) for each step that differs from the real host."""
    user = case.get("user", "root")
    directory = "/tmp/w" if user == "root" else f"/tmp/w-{user}"
    setup = [f"rm -rf {directory}", f"mkdir {directory}", f"cd {directory}"]
    if "fixture" in case:
        setup += (CASES / case["fixture"]).read_text().splitlines()
    comparable = (lambda text: sorted(text.splitlines())) if case.get("unordered") else str
    shell = await open_shell(user, router=router)
    try:
        for line in setup + case.get("setup", []):
            await shell.run(line)
        answers = [
            (step["input"], step["output"], await shell.run(step["input"]))
            for step in case["steps"]
        ]
    finally:
        await shell.close()
    return [answer for answer in answers if comparable(answer[1]) != comparable(answer[2])]
