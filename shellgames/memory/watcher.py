"""What the file layer tells of its changes, so that a session can keep evidence of them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import Enum, auto

from shellgames.events import Event
from shellgames.memory.inode import Inode


@dataclass(frozen=True, eq=False)
class Author:
    """The channel that a process descends from, which may have ended since."""

    channel: int
    connection: Hashable
    emit: Callable[[Event], None]


class Provenance(Enum):
    WRITTEN = auto()
    UPLOADED = auto()
    GENERATED = auto()  # by the decoy or a model, so it is logged as a change but not captured


class Watcher:
    """This one ignores everything, as a fork does. Files are named by inode number."""

    def changed(self) -> None:
        """Something is to be saved."""

    def note(self, author: Author, path: str, change: str) -> None:
        """`change` is one of those of the event `StateChanged`, or `appended`."""

    def opened(self, author: Author, inode: Inode, path: str, *, uploaded: bool) -> None:
        """A file is about to be written."""

    def wrote(
        self, author: Author, number: int, offset: int, content: bytes, *, appended: bool
    ) -> None:
        pass

    def refused(
        self, author: Author, number: int, offset: int, content: bytes, *, appended: bool
    ) -> None:
        """The disk had no room for a write."""

    def read(self, inode: Inode, head: bytes) -> None:
        """A file is being read from its start."""

    def renamed(self, number: int, path: str) -> None:
        """A file has taken another's place, which is how editors save."""

    def before_loss(self, number: int, start: int, stop: int) -> None:
        """These bytes are about to be overwritten or cut off."""

    def before_deletion(self, number: int) -> None:
        pass

    def keep(self, number: int) -> None:
        """A file is complete: it is run or copied, or its upload has ended."""

    def keep_content(
        self, author: Author, path: str, content: bytes, url: str | None = None
    ) -> None:
        """Something arrived that may never be a file, such as a download or a piped script."""

    async def room(self) -> None:
        """Wait while much evidence is yet to be collected."""
