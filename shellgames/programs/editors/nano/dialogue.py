"""An open file in nano, and the questions that are asked on its status line."""

from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.editors.buffer import Buffer
from shellgames.programs.editors.display import (
    BACKSPACE,
    ENTER,
    ESCAPE,
    INTERRUPT,
    Display,
    is_text,
)
from shellgames.programs.editors.nano.screen import Prompt, Screen

ANSWER_CHARACTERS = 4096


class Cancelled(Exception):
    """Ctrl-C at a question ends the command that asked it."""


class Nano:
    """The text is empty or ends in a newline, after which the cursor may stand."""

    def __init__(self, call: Call, display: Display) -> None:
        self.call = call
        self.screen = Screen(display)
        self.buffer = Buffer(call)
        self.name = ""
        self.is_dos = False
        self.clipboard = ""
        self.needle = ""
        self.toggles: set[str] = set()  # of a search: "M-c", "M-r" and "M-b"
        self.column = 0  # that vertical moves aim at
        self.last_key = ""
        self.done = False

    async def key(self) -> str:
        """Esc and then `u` is "M-u"."""
        if (key := await self._plain_key()) == ESCAPE:
            return f"M-{(await self._plain_key()).lower()}"
        return key

    async def _plain_key(self) -> str:
        return await self.screen.display.key(lambda: self.screen.frame(self.buffer, self.name))

    async def read(self, path: str) -> tuple[str, bool]:
        """Return a file's text, and whether its lines ended as on DOS."""
        text = decode(await self.call.read_file(path))
        is_dos = text.partition("\n")[0].endswith("\r") and "\n" in text
        text = text.replace("\r\n", "\n") if is_dos else text
        return text + "\n" * (text[-1:] not in ("", "\n")), is_dos

    async def ask(self, question: str, menu: str, answer: str = "") -> str:
        place = len(answer)
        while True:
            self.screen.prompt = Prompt(f"{question}: {answer}", menu, len(answer) - place)
            key = await self._answering_key()
            if key == ENTER:
                return answer
            if is_text(key) and len(answer) < ANSWER_CHARACTERS:
                answer, place = answer[:place] + key + answer[place:], place + 1
            elif key == BACKSPACE and place:
                answer, place = answer[: place - 1] + answer[place:], place - 1
            elif key == "\x0b":
                answer, place = "", 0
            elif key in ("M-c", "M-r", "M-b") and menu in ("search", "replace"):
                self.toggles ^= {key}
            else:
                moves = {"Left": place - 1, "Right": place + 1, "Home": 0, "End": len(answer)}
                place = min(max(moves.get(key, place), 0), len(answer))

    async def choose(self, question: str, letters: str = "yn") -> str:
        while True:
            self.screen.prompt = Prompt(
                question, "yes, no or all" if "a" in letters else "yes or no"
            )
            if (key := (await self._answering_key()).lower()) in {*letters}:
                return key

    async def _answering_key(self) -> str:
        key = await self.key()
        self.screen.prompt, self.screen.status = None, ""
        if key == INTERRUPT:
            raise Cancelled
        return key
