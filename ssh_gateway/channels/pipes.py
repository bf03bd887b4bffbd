"""A command or a shell without a terminal: bytes in, bytes out."""

from shellgames.events import CommandInput, ProgramInput
from shellgames.log_format import STDIN
from shellgames.posix.text import decode
from shellgames.session.protocol import INPUT_BYTES, Captured, Input, Output, Unwant, Up, Want
from ssh_gateway.channels.handler import ChannelIO, Handler

LOGGED_STDIN_BYTES = 4096
KEPT_STDIN_BYTES = 2 << 20  # a longer input is kept only if the command saves it
LOGGED_LINES = 256  # from one piece of a script; the rest of it is one event


class PipeHandler(Handler):
    def __init__(self, channel: ChannelIO, command: str | None) -> None:
        super().__init__(channel)
        self._is_shell = command is None
        self._wanted = False
        self._unlogged = b""  # the start of a script's line
        self._stdin_to_log = 0 if (command or "").startswith("scp ") else LOGGED_STDIN_BYTES
        self._stdin = bytearray() if self._stdin_to_log and not self._is_shell else None

    def receive(self, data: bytes) -> None:
        super().receive(data)
        if self._stdin is not None:
            self._stdin += data
            if len(self._stdin) > KEPT_STDIN_BYTES:
                self._stdin = None

    def handle(self, message: Up) -> None:
        if isinstance(message, Output):
            self._channel.write(message.data, message.descriptor)
        elif isinstance(message, Want | Unwant):
            self._wanted = isinstance(message, Want)

    def step(self) -> bool:
        if self._wanted and (self.backlog or self.at_end):
            self._wanted = False
            self._pass_input()
        return False

    def abandon(self) -> None:
        """Bots send a file to `cat` and hang up at once. Under sshd, `cat` still gets it."""
        while self.backlog:
            self._pass_input()

    def finish(self) -> None:
        """A script that is piped to an interpreter is never a file, and may not even be read."""
        if self._stdin:
            self._channel.keep(Captured(self._channel.number, STDIN, bytes(self._stdin)))

    def _pass_input(self) -> None:
        data = self.take_backlog(INPUT_BYTES)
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
