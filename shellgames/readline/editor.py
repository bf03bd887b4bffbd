"""Readline at one prompt: keys in, echo and at last a line out."""

import codecs

from shellgames.posix.text import encode
from shellgames.readline import keys
from shellgames.readline.completion import ASK_FROM_CANDIDATES, listing
from shellgames.readline.history import EDITABLE_CHARACTERS, History, Search
from shellgames.readline.line import Line
from shellgames.readline.screen import Screen, shared_length

_AT_THE_END = {"accept", "erase", "kill_to_start", "paste"}  # all that a very long line allows
_new_decoder = codecs.getincrementaldecoder("utf-8")


class Editor:
    """Actions that `keys.ACTIONS` names are `_on_` methods here, or else methods of `Line`."""

    def __init__(self, screen: Screen, prompt: str, history: History, killed: str) -> None:
        self.line = Line(killed)
        self.result: bytes | None = None  # the line with its newline, or b"" for Ctrl-D
        self.completing: str | None = None  # keys wait until `offer` answers this
        self._screen, self._prompt, self._history = screen, prompt, history
        self._decoder = _new_decoder("surrogateescape")
        self._back = 0  # how many lines back in the history this one is
        self._drafts: dict[int, str] = {}
        self._search: Search | None = None
        self._pasting = False
        self._previous = ""  # the action before this one
        self._tab_was_futile = False
        self._unlisted: list[str] = []  # candidates, while the visitor is asked whether to list
        screen.start(prompt)

    def press(self, key: bytes) -> None:
        if self._unlisted:
            self._confirm_listing(key)
        elif keys.is_text(key):
            self._type(self._decoder.decode(key))
        else:
            if broken := self._decoder.decode(b"", final=True):
                self._type(broken)
            self._control(key)

    def offer(self, start: int, candidates: list[str]) -> None:
        """Take the shell's answer to `completing`."""
        self.completing = None
        line = self.line
        first, last = min(candidates, default=""), max(candidates, default="")
        shared = first[: shared_length(first, last)]
        grows = len(candidates) == 1 or len(shared) > line.cursor - start
        again, self._tab_was_futile = self._tab_was_futile, not grows
        if again and candidates and not grows:
            self._screen.leave()
            if len(candidates) < ASK_FROM_CANDIDATES:
                self._list(candidates)
            else:
                self._unlisted = candidates
                self._screen.print(f"Display all {len(candidates)} possibilities? (y or n)")
            return
        if len(candidates) != 1:
            self._screen.print("\a")
        if grows:
            spaced = line.text.startswith(" ", line.cursor)
            line.replace(start, line.cursor, shared.removesuffix(" ") if spaced else shared)
            self._show()

    def resize(self, columns: int) -> None:
        if len(self.line.text) <= EDITABLE_CHARACTERS and not self._unlisted:
            self._screen.resize(columns, self._search.prompt if self._search else self._prompt)
            self._show()

    def _type(self, text: str) -> None:
        self._previous, self._tab_was_futile = "", False
        if self._search:
            self._find(self._search, (self._search.query + text)[:EDITABLE_CHARACTERS])
        else:
            self._finish(self.line.insert(text))

    def _control(self, key: bytes) -> None:
        if self._pasting:
            self._pasting = key != keys.PASTE_END
            if self._pasting:
                self._type(self._decoder.decode(key.replace(b"\r", b"\n")))
            return
        if key[0] == 0x16:  # Ctrl-V quotes the next byte
            self._type(self._decoder.decode(key[1:]))
            return
        action = keys.ACTIONS.get(key, "abort")
        if self._search and self._search_on(self._search, action):
            return
        if len(self.line.text) > EDITABLE_CHARACTERS and action not in _AT_THE_END:
            action = "abort"
        self.line.killing = self._previous.startswith("kill")
        self._tab_was_futile &= action == "complete"
        self._finish((getattr(self, f"_on_{action}", None) or getattr(self.line, action))())
        self._previous = action

    def _finish(self, done: bool) -> None:
        if not done:
            self._screen.print("\a")
        if self.result is None:
            self._show()

    def _show(self) -> None:
        self._screen.show(self.line.text, self.line.cursor)

    def _on_accept(self) -> bool:
        self._screen.leave()
        self._history.add(self.line.text)
        self.result = encode(self.line.text) + b"\n"
        return True

    def _on_delete_or_end(self) -> bool:
        if self.line.text:
            return self.line.delete()
        self.result = b""
        return True

    def _on_abort(self) -> bool:
        return False

    def _on_ignore(self) -> bool:
        return True

    def _on_paste(self) -> bool:
        self._pasting = True
        return True

    def _on_complete(self) -> bool:
        self.completing = self.line.text[: self.line.cursor]
        return True

    def _on_clear_screen(self) -> bool:
        self._screen.print("\x1b[H\x1b[2J")
        self._screen.start(self._prompt)
        return True

    def _on_yank_last_argument(self) -> bool:
        return bool(self._history.lines) and self.line.insert(self._history.lines[-1].split()[-1])

    def _on_older(self) -> bool:
        return self._recall(self._back + 1)

    def _on_newer(self) -> bool:
        return self._recall(self._back - 1)

    def _on_oldest(self) -> bool:
        return self._recall(len(self._history.lines))

    def _on_newest(self) -> bool:
        return self._recall(0)

    def _recall(self, back: int) -> bool:
        if not 0 <= back <= len(self._history.lines):
            return False
        self._drafts[self._back], self._back = self.line.text, back
        self.line.set(self._drafts[back] if back in self._drafts else self._history.lines[-back])
        return True

    def _on_search(self) -> bool:
        self._back = min(self._back, len(self._history.lines))
        self._drafts[self._back] = self.line.text
        lines = [*self._history.lines[: len(self._history.lines) - self._back], self.line.text]
        self._search = Search(lines, len(lines) - 1, self.line.cursor)
        self._screen.restart(self._search.prompt)
        return True

    def _search_on(self, search: Search, action: str) -> bool:
        """Handle a key during a search. Return False if it ends that and has its usual effect."""
        if action == "search":
            self._find(search, search.query, further=bool(search.query))
        elif action == "erase":
            self._find(search, search.query[:-1], further=search.failed)
        else:
            if action == "abort":
                self.line.set(search.lines[-1])
            else:
                self._back += len(search.lines) - 1 - search.index
            self._search = None
            self._screen.restart(self._prompt)
            self._show()
        return action in ("search", "erase", "abort")

    def _find(self, search: Search, query: str, *, further: bool = False) -> None:
        search.find(query, further=further)
        self.line.set(search.lines[search.index], search.offset)
        self._screen.restart(search.prompt)
        self._finish(not search.failed)

    def _confirm_listing(self, key: bytes) -> None:
        if key[:1] in b"yY nN\x7f\x07":
            candidates, self._unlisted = self._unlisted, []
            self._screen.print("\n")
            self._list(candidates if key[:1] in b"yY " else [])
        else:
            self._screen.print("\a")

    def _list(self, candidates: list[str]) -> None:
        if candidates:
            self._screen.print(listing(candidates, self._screen.columns))
        self._screen.start(self._prompt)
        self._show()
