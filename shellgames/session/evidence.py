"""What a channel reports to the operator: events, and the files that the visitor made."""

import time

from shellgames.events import BinaryRun, CommandFinished, Event, StateChanged
from shellgames.memory.inode import ROOT, Inode
from shellgames.memory.lookup import Lookup
from shellgames.memory.tree import FileTree
from shellgames.session.outbox import Outbox
from shellgames.session.protocol import Captured, Logged

# A loop in a script can cause events far faster than anybody can type. Each kind has a limit of
# its own, so that a flood of one cannot hide another, such as the reading of bait.
EVENT_BURST = 5000
EVENTS_PER_S = 200
WRITTEN_FILES = 256  # kept for each channel; uploads and downloads are kept besides


class Evidence:
    def __init__(self, channel: int, outbox: Outbox, tree: FileTree) -> None:
        self._channel = channel
        self._outbox = outbox
        self._tree = tree
        self._credits: dict[type[Event], tuple[float, float]] = {}  # how many, as of when
        self._written: set[str] = set()  # kept when the channel ends, or before they are removed
        self._brought: dict[str, int] = {}  # the size of each file that was kept on arrival
        self._files_left = WRITTEN_FILES
        self._bytes_left = tree.quota.bytes

    def emit(self, event: Event) -> None:
        if isinstance(event, CommandFinished):
            self._outbox.save_due = True
        elif isinstance(event, StateChanged):
            made = (path for path, change in event.files.items() if change != "removed")
            if len(self._written) < WRITTEN_FILES:
                self._written.update(path for path in made if event.files[path] != "attributes")
        elif isinstance(event, BinaryRun):
            self.keep_if_written(event.path, Lookup(self._tree, ROOT).probe(event.path))
        now = time.monotonic()
        credit, credited_at = self._credits.get(type(event), (EVENT_BURST, now))
        credit = min(EVENT_BURST, credit + (now - credited_at) * EVENTS_PER_S)
        if credit >= 1:
            self._credits[type(event)] = credit - 1, now
            self._outbox.post(Logged(self._channel, event))

    def capture(
        self, path: str, content: bytes, url: str | None = None, *, uploaded: bool = False
    ) -> None:
        if len(self._brought) < WRITTEN_FILES:
            self._brought[path] = len(content)
        self._outbox.post(Captured(self._channel, path, bytes(content), uploaded, url))

    def keep_if_written(self, path: str, inode: Inode | None) -> None:
        if path not in self._written and self._tree.journal.get(path) != "written":
            return
        self._written.discard(path)
        size = len(inode.data) if inode and inode.is_file else 0
        fits = self._files_left > 0 and 0 < size <= self._bytes_left
        if inode and fits and self._brought.get(path) != size and size < 8 << 20:
            self._files_left -= 1
            self._bytes_left -= size
            self.capture(path, bytes(inode.data))

    def keep_written(self) -> None:
        files = Lookup(self._tree, ROOT)
        for path in sorted(self._written):
            self.keep_if_written(path, files.probe(path, follow=False))
