"""The gateway's end of one channel, which outlasts the actor behind it."""

import dataclasses
import signal
from collections.abc import Callable

from shellgames.session.protocol import (
    Close,
    Down,
    Exit,
    Fetched,
    Input,
    Open,
    Output,
    Raw,
    Resize,
    Signal,
    Unwant,
    Up,
    Want,
)


class ChannelLink:
    def __init__(
        self, request: Open, deliver: Callable[[list[Up]], None], wake: Callable[[], None]
    ) -> None:
        self.number = request.channel
        self.deliver = deliver
        self.queued: list[Down] = []
        self.ended = False
        self.can_repeat = False  # the mail that is under way starts a line
        self._request = request  # with the latest shape of the terminal and state of the shell
        self._wake = wake
        self._attached = False  # an actor knows of this channel
        self._unsent = True
        self._at_prompt = False
        self._in_flight: list[Down] = []
        self._repeated = False

    @property
    def has_mail(self) -> bool:
        if self.ended:  # a background process may still wait for a download
            return any(isinstance(message, Fetched) for message in self.queued)
        return bool(self.queued or self._unsent)

    def send(self, message: Down) -> None:
        if self.ended and not isinstance(message, Fetched):
            return
        if isinstance(message, Resize) and (shape := self._request.terminal):
            shape = dataclasses.replace(shape, columns=message.columns, rows=message.rows)
            self._request = dataclasses.replace(self._request, terminal=shape)
        self.queued.append(message)
        self._wake()

    def take_mail(self) -> list[Down]:
        """Return what is to be sent, after an `Open` if the actor does not know the channel."""
        opening: list[Down] = [] if self._attached or self.ended else [self._request]
        self.can_repeat = (self._unsent or self._at_prompt) and not self._repeated
        self._in_flight, self.queued = self.queued, []
        self._attached = True
        return opening + self._in_flight

    def sent(self) -> None:
        """The actor took the mail, and its answer was stored."""
        if any(isinstance(message, Input | Signal | Close) for message in self._in_flight):
            self._at_prompt = False
        self._in_flight, self._unsent, self.can_repeat, self._repeated = [], False, False, False

    def received(self, messages: list[Up]) -> None:
        for message in messages:
            if isinstance(message, Want):
                self._at_prompt = message.resume is not None
                if self._at_prompt:
                    self._request = dataclasses.replace(self._request, resume=message.resume)
            elif isinstance(message, Exit):
                self.ended = True
        self.deliver(messages)

    def detach(self, *, suspect: bool) -> None:
        """The session has left its actor, and whatever was running there is gone.

        `suspect` means that this channel's line may be what killed the actor.
        """
        if not self._attached or self.ended:
            return
        self._attached = False
        in_flight, self._in_flight = self._in_flight, []
        if self.can_repeat:
            # Nothing of the line was stored or shown, so it can run again; a suspect only once.
            self.queued[:0] = in_flight
            self.can_repeat, self._repeated = False, suspect
        elif self._at_prompt and not in_flight:
            pass
        elif self._request.resume is None or Close(self.number) in in_flight + self.queued:
            self.received([Exit(self.number, 128 + signal.SIGKILL, signal.SIGKILL)])
        else:
            number = self.number
            self.deliver([Unwant(number), Raw(number, False), Output(number, 1, b"Killed\n")])
            self.queued = [Signal(number, 0)]  # has the resumed shell show its prompt
            self._at_prompt, self._repeated = True, False
