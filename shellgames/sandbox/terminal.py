"""A terminal of the sandbox, for the session's programs that a sandboxed one starts on it.

The sandbox's kernel echoes and edits plain lines. At a shell's prompt we do, as readline would.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from shellgames.events import CommandInput, Event
from shellgames.kernel.stopping import read_in_turn
from shellgames.kernel.terminal import Completer, Terminal
from shellgames.posix.text import decode, encode
from shellgames.readline.editor import Editor
from shellgames.readline.history import History
from shellgames.readline.keys import take_key
from shellgames.readline.screen import Screen
from shellgames.sandbox.streams import RemoteStream, Streams

_INTERRUPT = b"\x03"


class RemoteTerminal(RemoteStream, Terminal):
    def __init__(self, streams: Streams, number: int, emit: Callable[[Event], None]) -> None:
        super().__init__(streams, number)
        self._emit = emit
        self._history = History()
        self._killed = ""
        self._mode = "line"

    async def ask(self, prompt: str, realm: str, *, hidden: bool = False) -> str | None:
        with self._in_mode("hidden" if hidden or not self.echo else "line"):
            self.write_now(encode(prompt))
            line = await self.readline()
        if hidden:
            self.write_now(b"\n")
        return decode(line).removesuffix("\n") if line else None

    async def ask_command(
        self, prompt: str, completer: Completer, resume: bytes | None = None
    ) -> str | None:
        # This terminal ends lines itself.
        screen = Screen(lambda data: self.write_now(data.replace(b"\r\n", b"\n")), self.columns)
        with self._in_mode("keys"):
            editor = Editor(screen, prompt, self._history, self._killed)
            while editor.result is None:
                if (key := await self._next_key()) is None:
                    return None
                if key == _INTERRUPT:
                    self.write_now(b"^C\n")
                    editor = Editor(screen, prompt, self._history, self._killed)
                    continue
                editor.press(key)
                if editor.completing is not None:
                    editor.offer(*completer(editor.completing))
                await self.drain()
        self._killed = editor.line.killed
        if editor.result.strip():
            self._emit(CommandInput(editor.line.text))
        return editor.line.text if editor.result else None

    def set_history(self, lines: Sequence[str]) -> None:
        self._history.replace(lines)

    def raw(self) -> contextlib.AbstractContextManager[None]:
        return self._in_mode("raw")

    async def _next_key(self) -> bytes | None:
        while (key := take_key(self._ahead)) is None:
            if not (typed := await super()._receive()):
                return None
            self._ahead += typed
        return key

    async def _receive(self) -> bytes:
        return await read_in_turn(self, super()._receive)

    @contextlib.contextmanager
    def _in_mode(self, mode: str) -> Iterator[None]:
        before, self._mode = self._mode, mode
        self.post("mode", mode=mode)
        try:
            yield
        finally:
            self._mode = before
            self.post("mode", mode=before)
