"""What a session has to say, until its gateway collects it."""

import asyncio
from collections.abc import Callable

from shellgames.events import EVENT_CHARACTERS
from shellgames.session.protocol import (
    Answer,
    Call,
    Captured,
    Completions,
    Drafted,
    Exit,
    Fetch,
    FileReply,
    Logged,
    Output,
    Up,
    Want,
)

FULL_BYTES = 16 << 20  # of captures and drafts; processes that write then wait
FILE_COST_BYTES = 1 << 16
_ANSWERS = (Want, Exit, FileReply, Completions, Fetch, Answer)
MESSAGE_BYTES = 4096  # more than most take, so that a batch of events is quickly logged too


class Outbox:
    def __init__(self, on_first: Callable[[], None]) -> None:
        self.settled = asyncio.Event()  # nothing more is likely before the gateway speaks again
        self.save_due = False  # memory must be stored before these messages are shown
        self._on_first = on_first
        self._messages: list[Up] = []
        self._brought_bytes = self._event_bytes = 0
        self._collected = asyncio.Event()
        self._run: list[Output] = []  # writes to one descriptor, which travel as one message

    def __bool__(self) -> bool:
        return bool(self._messages or self._run)

    @property
    def is_full(self) -> bool:
        return self._brought_bytes > FULL_BYTES

    @property
    def size(self) -> int:
        """An estimate of the memory of what waits, but for output, which has its own window."""
        return self._event_bytes + self._brought_bytes

    async def collected(self) -> None:
        self._collected.clear()
        await self._collected.wait()

    def post(self, message: Up) -> None:
        if not self:
            self._on_first()
        if self._run and not _continues(self._run[0], message):
            self._end_run()
        if isinstance(message, Output):
            self._run.append(message)
        else:
            if isinstance(message, Logged):
                if (size := message.event.characters()) > EVENT_CHARACTERS:
                    message = Logged(message.channel, message.event.bounded())
                self._event_bytes += MESSAGE_BYTES + min(size, EVENT_CHARACTERS)
            self._messages.append(message)
        if isinstance(message, _ANSWERS) or (isinstance(message, Call) and message.id is not None):
            self.settled.set()
            # A login may need the key that the same line has just planted.
            self.save_due |= isinstance(message, Call) and message.operation == "ssh"
        elif isinstance(message, Captured):
            self._brought_bytes += FILE_COST_BYTES + message.size
        elif isinstance(message, Drafted):
            self._brought_bytes += FILE_COST_BYTES + sum(len(each) for _, each in message.pieces)

    def take(self) -> list[Up]:
        if self._run:
            self._end_run()
        messages, self._messages, self._event_bytes = self._messages, [], 0
        self.settled.clear()
        self._brought_bytes = 0
        self._collected.set()
        return messages

    def _end_run(self) -> None:
        first, data = self._run[0], b"".join(output.data for output in self._run)
        self._messages.append(Output(first.channel, first.descriptor, data))
        self._run = []


def _continues(first: Output, message: Up) -> bool:
    same_channel = message.channel == first.channel
    return same_channel and isinstance(message, Output) and message.descriptor == first.descriptor
