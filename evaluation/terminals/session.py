"""A ShellGames session in this process. It has no gateway, so nothing is logged or stored."""

import asyncio
import errno
import signal
import time
from collections.abc import Callable, Sequence

from evaluation.cases import PREPARATION
from evaluation.terminals import OUTPUT_BYTES, UNFINISHED, Answer, plain
from shellgames.events import CacheLookup, CommandFinished, Event, Fault, GuardVerdict
from shellgames.kernel.limits import Limits
from shellgames.memory.image import Image
from shellgames.model_route.route import SessionRoute
from shellgames.personas import derive_decoy, open_view
from shellgames.posix.text import encode
from shellgames.router import Router, SandboxRoute
from shellgames.session import protocol
from shellgames.session.session import Session

HOST = "192.0.2.10"
SOURCE = "198.51.100.7"
SHAPE = protocol.TerminalShape("xterm", 2000, 50)
LOGIN_S = 60
INTERRUPT_S = 1
CONTINUATION = "> "


class SessionTerminal:
    """A line is interrupted after `patience_s`, not counting what `waited_s` grows by."""

    def __init__(
        self,
        image: Image,
        limits: Limits,
        route: SessionRoute | None,
        sandbox: SandboxRoute | None,
        patience_s: float,
        waited_s: Callable[[], float],
    ) -> None:
        decoy = derive_decoy(b"evaluation", HOST, image.persona)
        self._route = route
        self._router = Router(sandbox=sandbox)
        self._news = asyncio.Event()
        memory = open_view(image, decoy, {}, limits.quota)
        self._session = Session(memory, self._router, limits, HOST, self._news.set)
        self._patience_s = patience_s
        self._waited_s = waited_s
        self._channel = 0
        self._want: protocol.Want | None = None
        self._ended = True
        self._output = bytearray()
        self._events: list[Event] = []

    async def prepare(self, setup: Sequence[str]) -> None:
        """No model does this, so that every profile starts from the same state."""
        for line in (*PREPARATION, *setup):
            await self.type(line)
        self._router.model = self._route

    async def type(self, line: str) -> Answer:
        if not self._at_prompt():
            await self._log_in()
        self._output.clear()
        self._events.clear()
        for part in line.split("\n"):
            self._send(protocol.Input(self._channel, encode(part) + b"\n"))
            await self._wait(self._patience_s)
        answer = _answer(plain(self._output), self._events)
        if not (self._at_prompt() or self._ended):
            answer.error = answer.error or UNFINISHED
            self._send(protocol.Signal(self._channel, signal.SIGINT))
            await self._wait(INTERRUPT_S)
        return answer

    async def settle(self) -> None:
        if self._route:
            await self._route.settle()

    async def close(self) -> None:
        await self._session.close()

    def _at_prompt(self) -> bool:
        want = self._want
        return bool(want and want.mode is protocol.Mode.COMMAND and want.prompt != CONTINUATION)

    async def _log_in(self) -> None:
        self._send(protocol.Close(self._channel))
        self._channel, self._ended = self._channel + 1, False
        self._output.clear()
        self._send(protocol.Open(self._channel, "root", (SOURCE, 50123), terminal=SHAPE))
        await self._wait(LOGIN_S)

    def _send(self, message: protocol.Down) -> None:
        self._want = None
        self._session.receive(message)

    async def _wait(self, patience_s: float) -> None:
        """Wait until something wants input, the shell ends, or patience does."""
        deadline = time.monotonic() - self._waited_s() + patience_s
        while True:
            self._news.clear()
            self._collect()
            left_s = deadline + self._waited_s() - time.monotonic()
            if self._want or self._ended or left_s <= 0 or len(self._output) > OUTPUT_BYTES:
                return
            timer = asyncio.get_running_loop().call_later(left_s, self._news.set)
            await self._news.wait()
            timer.cancel()

    def _collect(self) -> None:
        for message in self._session.take().messages:
            match message:
                case _ if message.channel != self._channel:
                    pass
                case protocol.Output():
                    self._output += message.data
                    self._session.receive(protocol.Drained(self._channel, len(message.data)))
                case protocol.Want():
                    self._want = message
                case protocol.Unwant():
                    self._want = None
                case protocol.Exit():
                    self._ended, self._want = True, None
                case protocol.Call() if message.id is not None:  # here a decoy has no site
                    self._send(protocol.Answer(self._channel, message.id, errno=errno.EHOSTUNREACH))
                case protocol.Logged():
                    self._events.append(message.event)


def _answer(output: str, events: Sequence[Event]) -> Answer:
    answer = Answer(output=output, route="exact")
    for event in events:
        match event:
            case CacheLookup():
                answer.route, answer.cached = "generator", event.result != "miss"
            case GuardVerdict():
                passed = event.verdict == "benign" and answer.guard != "blocked"
                answer.route, answer.guard = "generator", "passed" if passed else "blocked"
            case CommandFinished() if (
                answer.route == "exact" and "sandbox" in event.routes.values()
            ):
                answer.route = "sandbox"
            case CommandFinished() if answer.route == "generator" and event.routes:
                answer.fell_back = "generator" not in event.routes.values()
            case Fault():
                answer.error = f"internal fault in {event.where}"
    return answer
