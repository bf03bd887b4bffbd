"""A terminal as programs see it. Echo and line editing happen in the gateway."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TypeAlias

from shellgames.kernel.streams import Stream

# From the text left of the cursor: where the word starts, and what it could become. A candidate
# is typed as it is, so it is already quoted, and ends in " " or "/" where it is complete.
Completer: TypeAlias = Callable[[str], tuple[int, list[str]]]


class Terminal(Stream, ABC):
    """`read` gives one typed line at a time, or single keys inside `raw`."""

    is_terminal = True
    name: str  # such as "pts/0"
    columns: int
    rows: int
    echo = True
    foreground = 0  # the process group that Ctrl-C and SIGWINCH go to

    @abstractmethod
    async def ask(self, prompt: str, realm: str, *, hidden: bool = False) -> str | None:
        """Show a prompt and return the line without its newline, or None on Ctrl-D.

        `realm` names the asking program in the event log.
        """

    @abstractmethod
    async def ask_command(
        self, prompt: str, completer: Completer, resume: bytes | None = None
    ) -> str | None:
        """The same for a shell, with readline's keys, history and completion.

        A login shell passes its snapshot as `resume`, so that it can go on in another actor.
        """

    @abstractmethod
    def set_history(self, lines: Sequence[str]) -> None:
        """Replace what the arrow keys bring back. Typed commands are added without this."""

    @abstractmethod
    def raw(self) -> AbstractContextManager[None]:
        """Pass every key and every byte of output through untouched, Ctrl-C too."""
