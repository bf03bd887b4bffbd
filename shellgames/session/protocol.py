"""The two-way channel protocol between a gateway and a session.

Input is pulled: the session says what it `Want`s, and the gateway answers with one `Input`. So
type-ahead waits in the gateway, and a flood of input meets SSH's own flow control. Output is
pushed, up to `WINDOW_BYTES` beyond what the gateway has reported as `Drained`.
"""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, TypeAlias

from shellgames.events import Event

WINDOW_BYTES = 1 << 20
INPUT_BYTES = 1 << 20  # the most that one `Input` carries


class Mode(Enum):
    COMMAND = auto()  # a line for a shell, with readline's keys
    LINE = auto()  # a line for a program, with the terminal driver's keys
    HIDDEN = auto()  # the same without echo
    BYTES = auto()  # whatever has arrived: stdin without a terminal, or keys while `Raw`


@dataclass(slots=True, frozen=True)
class TerminalShape:
    term: str
    columns: int
    rows: int
    echo: bool = True


@dataclass(slots=True, frozen=True)
class Message:
    channel: int

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A frozen dataclass with slots would look its fields up anew for each pickle."""
        return type(self), tuple(map(self.__getattribute__, self.__match_args__))


@dataclass(slots=True, frozen=True)
class Open(Message):
    """Start a login shell, or run `command`, or with `files_only` wait for `FileRequest`s."""

    user: str
    source: tuple[str, int]
    port: int = 22  # the one that was dialled
    command: str | None = None
    terminal: TerminalShape | None = None
    environ: dict[str, str] = field(default_factory=dict)
    files_only: bool = False
    password: str | None = None  # the one that the visitor logged in with
    resume: bytes | None = None  # from the last `Want`, when the shell moves to another actor
    key: str = ""  # the one that the visitor logged in with, as sshd logs it: "RSA SHA256:..."
    network_only: bool = False  # no login: wait for `Call`s of `session.network_service`


@dataclass(slots=True, frozen=True)
class Input(Message):
    """The answer to a `Want`. A line includes its newline; b"" is the end of input, or Ctrl-D."""

    data: bytes


@dataclass(slots=True, frozen=True)
class Signal(Message):
    """For the foreground processes. It also withdraws the open `Want`, which is sent anew."""

    number: int


@dataclass(slots=True, frozen=True)
class Resize(Message):
    columns: int
    rows: int


@dataclass(slots=True, frozen=True)
class Complete(Message):
    text: str  # left of the cursor


@dataclass(slots=True, frozen=True)
class Drained(Message):
    """This many bytes of output have left the gateway. Due at half a window at the latest."""

    size: int


@dataclass(slots=True, frozen=True)
class FileRequest(Message):
    """One operation of `shellgames.session.file_service`."""

    id: int
    operation: str
    arguments: tuple[Any, ...]


@dataclass(slots=True, frozen=True)
class Fetched(Message):
    id: int
    content: bytes = b""
    errno: int = 0
    reason: str = ""  # for the log, never for the visitor


@dataclass(slots=True, frozen=True)
class Call(Message):
    """Goes either way, as its `Answer` does. See `shellgames.session.calls`."""

    id: int | None  # None if no answer is wanted
    operation: str
    arguments: tuple[Any, ...]


@dataclass(slots=True, frozen=True)
class Answer(Message):
    id: int
    result: Any = None
    errno: int = 0


@dataclass(slots=True, frozen=True)
class Unplugged(Message):
    """From the gateway's link: the actor has gone, with every program that made a `Call`."""


@dataclass(slots=True, frozen=True)
class Close(Message):
    """The visitor has gone. `Exit` follows."""


@dataclass(slots=True, frozen=True)
class Output(Message):
    """As the program wrote it: for a terminal, the gateway turns LF into CR LF unless `Raw`."""

    descriptor: int
    data: bytes


@dataclass(slots=True, frozen=True)
class Want(Message):
    """Open until an `Input` or `Signal` is sent, or `Unwant` arrives."""

    mode: Mode
    prompt: str = ""  # a shell's marks what has no width with \x01 and \x02, as for readline
    realm: str = ""  # the program that asks
    resume: bytes | None = None
    echo: bool = True  # for a shell, which edits the line unseen after `stty -echo`


@dataclass(slots=True, frozen=True)
class Unwant(Message):
    """The program stopped waiting, as `read -t` does."""


@dataclass(slots=True, frozen=True)
class Raw(Message):
    on: bool


@dataclass(slots=True, frozen=True)
class History(Message):
    lines: tuple[str, ...]


@dataclass(slots=True, frozen=True)
class Completions(Message):
    start: int
    candidates: list[str]


@dataclass(slots=True, frozen=True)
class FileReply(Message):
    id: int
    result: Any = None
    errno: int = 0


@dataclass(slots=True, frozen=True)
class Fetch(Message):
    """Asks the downloader, where the operator has turned it on, for a `Fetched`."""

    id: int
    url: str


@dataclass(slots=True, frozen=True)
class Logged(Message):
    event: Event


@dataclass(slots=True, frozen=True)
class Captured(Message):
    """A file that the visitor brought, for the gateway to keep and log."""

    path: str
    parts: list[bytes]  # joining a large file's would hold up other sessions, and double its memory
    uploaded: bool = False  # by SFTP or SCP
    url: str | None = None
    partial: bool = False  # only what is new in the file, or what it does not repeat
    draft: str = ""  # the one that this replaces

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))


@dataclass(slots=True, frozen=True)
class Drafted(Message):
    """More of a file that is not complete. Its draft becomes a capture if the session dies."""

    draft: str  # a random name, in hexadecimal
    path: str
    pieces: list[tuple[int, bytes]]  # each with its offset
    uploaded: bool = False


@dataclass(slots=True, frozen=True)
class DraftEnded(Message):
    draft: str
    keep: bool


@dataclass(slots=True, frozen=True)
class Exit(Message):
    """Ends the channel. Its background processes may still cause `Logged` and `Brought`."""

    status: int
    signal: int = 0


Brought: TypeAlias = Captured | Drafted | DraftEnded  # on disk before the rest of their batch
Down: TypeAlias = (
    Open
    | Input
    | Signal
    | Resize
    | Complete
    | Drained
    | FileRequest
    | Fetched
    | Call
    | Answer
    | Close
)
Up: TypeAlias = (
    Output
    | Want
    | Unwant
    | Raw
    | History
    | Completions
    | FileReply
    | Fetch
    | Call
    | Answer
    | Unplugged
    | Logged
    | Brought
    | Exit
)
