"""A channel with a terminal: who gets each key, and when it is echoed."""

import signal

from shellgames.events import CommandInput, ProgramInput
from shellgames.posix.text import decode, encode
from shellgames.readline.editor import Editor
from shellgames.readline.history import History
from shellgames.readline.keys import take_key
from shellgames.readline.screen import Screen, caret
from shellgames.session import protocol
from shellgames.session.protocol import INPUT_BYTES, Mode, TerminalShape, Up, Want
from ssh_gateway.channels.handler import ChannelIO, Handler
from ssh_gateway.records.typing_rhythm import TypingRhythm
from ssh_gateway.terminal.cooked import CookedInput
from ssh_gateway.terminal.modes import Modes

TYPE_AHEAD_LINES = 64  # echoed while nobody reads; further ones wait unseen
WIDEST_COLUMNS = 4096
LOGGED_UNREAD_BYTES = 1 << 16
PASTE_MODE_ON, PASTE_MODE_OFF = b"\x1b[?2004h", b"\x1b[?2004l\r"
_SIGNALS = {0x03: signal.SIGINT, 0x1C: signal.SIGQUIT, 0x1A: signal.SIGTSTP}


class TerminalHandler(Handler):
    """The kernel echoes a key as it arrives, unless readline has the terminal at that moment.

    So a line typed during a command is shown twice, and the rest of a paste only by readline.
    """

    def __init__(
        self, channel: ChannelIO, shape: TerminalShape, modes: Modes | None = None
    ) -> None:
        super().__init__(channel)
        self._modes = modes or Modes({})
        self._columns = min(shape.columns, WIDEST_COLUMNS)
        self._brackets_pastes = shape.term not in ("", "dumb")
        self._cooked = CookedInput(self._show)
        self._history = History()
        self._killed = ""
        self._editor: Editor | None = None
        self._rhythm = TypingRhythm()
        self._want: Want | None = None
        self._raw = False
        self._echo_backlog = True

    def receive(self, data: bytes) -> None:
        if self._editor:
            self._rhythm.hear(data)
        data = data if self._raw else data.translate(self._modes.keys)
        signals = self._modes.signals and not self._raw
        keys = b"" if not signals else b"\x03" if self._editor else bytes(_SIGNALS)
        if (last := max(map(data.rfind, keys), default=-1)) >= 0:
            self._interrupt(data[last])
            data = data[last + 1 :]
        if not self.backlog:
            self._echo_backlog = self._want is None or self._want.mode is Mode.LINE
        self.backlog += data

    def resize(self, columns: int) -> None:
        columns, before = min(columns, WIDEST_COLUMNS), self._columns
        self._columns = columns
        if self._editor and columns != before:
            self._editor.resize(columns)

    def handle(self, message: Up) -> None:
        match message:
            case protocol.Output():
                data = message.data
                is_plain = self._raw or not self._modes.adds_returns
                self._channel.write(data if is_plain else data.replace(b"\n", b"\r\n"))
            case Want():
                self._ask(message)
            case protocol.Unwant():
                self._stop_asking()
            case protocol.Raw():
                self._raw = message.on
            case protocol.History():
                self._history.replace(message.lines)
            case protocol.Completions() if self._editor and self._editor.completing is not None:
                self._editor.offer(message.start, message.candidates)

    def step(self) -> bool:
        want = self._want
        if self._editor:
            return self._edit(self._editor)
        if want is None:
            room = len(self._cooked.lines) < TYPE_AHEAD_LINES
            echo = self._echo_backlog and room and not self._raw
            return echo and self._cooked.press(self.backlog, echo=self._modes.echo)
        if want.mode is Mode.BYTES:
            if self.backlog:
                self._answer(self.take_backlog(INPUT_BYTES))
            return False
        if not self._cooked.lines:
            echo = self._echo_backlog and want.mode is Mode.LINE
            return self._cooked.press(self.backlog, echo=echo)
        if line := self._cooked.lines.popleft():
            self._channel.log(ProgramInput(want.realm, decode(line.removesuffix(b"\n"))))
        self._answer(line)
        return True

    def abandon(self) -> None:
        unread = self._cooked.take_all() + self.take_backlog(LOGGED_UNREAD_BYTES)
        if unread.strip():
            self._channel.log(ProgramInput("unread", decode(unread)))

    def _show(self, data: bytes) -> None:
        self._channel.write(data if self._modes.adds_returns else data.replace(b"\r\n", b"\n"))

    def _ask(self, want: Want) -> None:
        self._stop_asking()
        self._want = want
        if want.mode in (Mode.COMMAND, Mode.BYTES):
            self.backlog[:0] = self._cooked.take_all()
            self._echo_backlog = False
        if want.mode is Mode.COMMAND:
            if self._brackets_pastes:
                self._channel.write(PASTE_MODE_ON)
            self._rhythm = TypingRhythm()
            screen = Screen(self._show, self._columns)
            if not want.echo:
                screen.start(want.prompt)
                screen = Screen(lambda unseen: None, self._columns)
            self._editor = Editor(screen, want.prompt, self._history, self._killed)
        else:
            self._show(encode(want.prompt).replace(b"\n", b"\r\n"))

    def _stop_asking(self) -> None:
        if self._editor:
            self._killed = self._editor.line.killed
            if self._brackets_pastes:
                self._channel.write(PASTE_MODE_OFF)
        self._want = self._editor = None

    def _edit(self, editor: Editor) -> bool:
        if editor.completing is not None or (key := take_key(self.backlog)) is None:
            return False
        editor.press(key)
        if editor.completing is not None:
            self._channel.send(protocol.Complete(self._channel.number, editor.completing))
        elif editor.result is not None:
            if editor.result.strip():
                self._channel.log(CommandInput(editor.line.text))
                if typed := self._rhythm.summary():
                    self._channel.log(typed)
            line_ended = editor.result and self._want and self._want.echo
            self._answer(editor.result)
            if self._brackets_pastes and not line_ended:  # leaving that mode returned the cursor
                self._show(b"\r\n")
        return True

    def _answer(self, data: bytes) -> None:
        self._stop_asking()
        self._channel.send(protocol.Input(self._channel.number, data))

    def _interrupt(self, key: int) -> None:
        """As the kernel does, drop all that was typed before the key and has not been read."""
        self.backlog.clear()
        self._cooked.take_all()
        if not (self._want and self._want.mode is Mode.HIDDEN):
            self._channel.write(caret(key).encode())
        self._stop_asking()
        self._channel.send(protocol.Signal(self._channel.number, _SIGNALS[key]))
