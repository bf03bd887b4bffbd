"""The gateway's end of one channel, which outlasts the actor behind it.

With each prompt a shell sends its state, from which another actor can go on. A line that ran
when its actor went is sent again if it had left no trace, in output or in the store. Otherwise a
second run would show, so the visitor reads "Killed" and gets a prompt.
"""

import dataclasses
import signal
from collections.abc import Callable

from shellgames.session.protocol import (
    Answer,
    Call,
    Close,
    Down,
    Exit,
    Fetched,
    Input,
    Logged,
    Open,
    Output,
    Raw,
    Resize,
    Signal,
    Unplugged,
    Unwant,
    Up,
    Want,
)
from ssh_gateway.sessions.interface import Keep

LOSSES_TO_END = 6  # between two prompts: the shell itself must be what is fatal


class ChannelLink:
    def __init__(
        self,
        request: Open,
        deliver: Callable[[list[Up]], None],
        keep: Keep,
        wake: Callable[[], None],
    ) -> None:
        self.number = request.channel
        self.deliver = deliver
        self.keep = keep
        self.ended = False
        self._request = request  # with the latest shape of the terminal and state of the shell
        self._wake = wake
        self._queued: list[Down] = []
        self._attached = False  # an actor knows of this channel
        self._at_prompt = False
        self._closed = False
        self._has_called = False  # since it was attached
        # What was sent since the last prompt, for as long as none of it has left a trace.
        self._traceless: list[Down] | None = []
        self._losses = 0  # of the session, since the last prompt

    @property
    def has_messages(self) -> bool:
        if self.ended:  # a background process may still wait for a download, or for another decoy
            return self._attached and any(
                isinstance(each, Fetched | Answer) for each in self._queued
            )
        return bool(self._queued) or not (self._attached or self._at_prompt)

    @property
    def can_repeat(self) -> bool:
        return self._traceless is not None

    def send(self, message: Down) -> None:
        if self.ended and not isinstance(message, Fetched | Answer):
            return
        if isinstance(message, Resize) and (shape := self._request.terminal):
            shape = dataclasses.replace(shape, columns=message.columns, rows=message.rows)
            self._request = dataclasses.replace(self._request, terminal=shape)
            if self._queued and isinstance(self._queued[-1], Resize):
                self._queued.pop()
        self._closed |= isinstance(message, Close)
        self._queued.append(message)
        self._wake()

    def take_messages(self) -> list[Down]:
        """Return what is to be sent, after an `Open` if the actor does not know the channel."""
        opening: list[Down] = [] if self._attached else [self._request]
        messages, self._queued, self._attached = self._queued, [], True
        if any(isinstance(message, Input | Signal | Close) for message in messages):
            self._at_prompt = False
        if self._traceless is not None:
            self._traceless += messages
        return opening + messages

    def exchanged(self, *, left_trace: bool) -> None:
        """The actor has answered. With `left_trace`, a second run of the line would show."""
        if not self._attached:
            return
        if self._at_prompt:
            self._traceless, self._losses = [], 0
        elif left_trace:
            self._traceless = None

    def received(self, messages: list[Up]) -> None:
        for message in messages:
            if isinstance(message, Want) and message.resume is not None:
                self._at_prompt = True
                self._request = dataclasses.replace(self._request, resume=message.resume)
            elif isinstance(message, Call):
                self._has_called = True
            elif isinstance(message, Exit):
                self.ended, self._at_prompt = True, False
        self.exchanged(left_trace=not all(isinstance(each, Logged) for each in messages))
        self.deliver(messages)

    def detach(self, *, repeats: int) -> None:
        """The session has left its actor, and whatever was running there is gone.

        A line that has left no trace is run again, up to `repeats` times.
        """
        was_attached, self._attached = self._attached, False
        if self._has_called:
            self._has_called = False
            self.deliver([Unplugged(self.number)])
        if not was_attached or self.ended or (self._at_prompt and not self._traceless):
            return
        self._losses += 1
        if self._traceless is not None and self._losses <= repeats:
            self._queued[:0], self._traceless = self._traceless, []
        elif self._request.resume is None or self._closed or self._losses >= LOSSES_TO_END:
            self.kill()
        else:
            number = self.number
            self.deliver([Unwant(number), Raw(number, False), Output(number, 1, b"Killed\n")])
            self._queued = [Signal(number, 0)]  # has the resumed shell show its prompt
            self._at_prompt, self._traceless = False, None

    def kill(self) -> None:
        if not self.ended:
            self.received([Exit(self.number, 128 + signal.SIGKILL, signal.SIGKILL)])
