"""A command or a shell without a terminal: bytes in, bytes out."""

import asyncio
import re

from shellgames.events import CommandInput, ProgramInput
from shellgames.posix.text import decode
from shellgames.session.protocol import INPUT_BYTES, Input, Output, Unwant, Up, Want
from ssh_gateway.channels.handler import ChannelIO, Handler
from ssh_gateway.channels.input_capture import InputCapture

LOGGED_STDIN_BYTES = 4096
LOGGED_LINES = 256  # from one piece of a script; the rest of it is one event
_SCP = re.compile(r"scp( -\w+)* -\w*[tf]\w* [^;&|`$<>()\n]*")  # its files are captured, one by one


class PipeHandler(Handler):
    def __init__(self, channel: ChannelIO, command: str | None) -> None:
        super().__init__(channel)
        self._is_shell = command is None
        self._wanted = False
        self._unlogged = b""  # the start of a script's line
        is_scp = _SCP.fullmatch(command or "")
        self._stdin_to_log = 0 if is_scp else LOGGED_STDIN_BYTES
        self._capture = None if is_scp else InputCapture(channel)

    def receive(self, data: bytes) -> None:
        super().receive(data)
        if self._capture:
            self._capture.add(data)

    def handle(self, message: Up) -> None:
        if isinstance(message, Output):
            self._channel.write(message.data, message.descriptor)
        elif isinstance(message, Want | Unwant):
            self._wanted = isinstance(message, Want)

    def step(self) -> bool:
        capture = self._capture
        ending = capture.end() if capture and self.at_end else None
        ready = len(self.backlog) - (len(capture.unkept) if capture else 0)
        if self._wanted and (ready > 0 or (self.at_end and not ending)):
            self._wanted = False
            self._pass_input(ready)
        return False

    def abandon(self) -> None:
        """Bots send a file to `cat` and hang up at once. Under sshd, `cat` still gets it."""
        self.finish()
        while self.backlog:
            self._pass_input(len(self.backlog))

    def finish(self) -> asyncio.Future[None] | None:
        return self._capture.end() if self._capture else None

    def _pass_input(self, size: int) -> None:
        data = self.take_backlog(min(size, INPUT_BYTES))
        if self._is_shell:
            self._log_script(data)
        elif start := data[: self._stdin_to_log]:
            self._stdin_to_log -= len(start)
            self._channel.log(ProgramInput("stdin", decode(start)))
        self._channel.send(Input(self._channel.number, data))

    def _log_script(self, data: bytes) -> None:
        text = self._unlogged + data
        end = text.rfind(b"\n") + 1 if data and len(text) < INPUT_BYTES else len(text)
        self._unlogged = text[end:]
        for line in filter(None, text[:end].split(b"\n", LOGGED_LINES)):
            self._channel.log(CommandInput(decode(line)))
