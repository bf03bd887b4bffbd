"""Deciding what to capture of a session's files, and when.

Files are followed by inode, so names, links and attributes do not matter. Bytes that a visitor
wrote are captured before they are overwritten, cut off, deleted, copied or run, and otherwise when
the line, the upload or the session ends, or the file has come to rest.

A capture is a whole file, so one for each append would cost the square of the file's size. A file
that is open or still growing goes to the gateway as a *draft* instead: only its new bytes, with
every batch. The gateway makes a capture of the draft if this session dies. So whatever a batch
shows or stores is on the gateway's disk first, one way or the other.

No limit drops evidence. Processes wait while the outbox is full. One who has a large file captured
again and again runs out of credit, and then only its new bytes are captured.
"""

import asyncio
import time
import uuid
from collections.abc import Callable

from shellgames.events import StateChanged
from shellgames.memory.inode import Inode
from shellgames.memory.pages import Pages, is_blank
from shellgames.memory.tree import FILE_BYTES, FileTree
from shellgames.memory.watcher import Author, Watcher
from shellgames.session.brought import PROMPT_CAPTURES, BroughtFile, distinct_pages, pieces
from shellgames.session.known import KnownContent
from shellgames.session.outbox import Outbox
from shellgames.session.protocol import Captured, Drafted, DraftEnded
from shellgames.session.ranges import Ranges
from shellgames.token_bucket import TokenBucket

JOURNAL_PATHS = 1000  # of one event
JOURNAL_WAIT_S = 1.0  # for the end of a line, before its changes are logged without it
AUTHORS = 16  # connections that one capture is attributed to
RANGES = 1024  # of one file; scattered writes past this start another capture
REFUSED_BYTES = 64 << 20  # held of what a full disk refused, for all files together
RECAPTURE_BYTES_PER_S = 1 << 20


class FileWatcher(Watcher):
    def __init__(self, tree: FileTree, outbox: Outbox, on_change: Callable[[], None]) -> None:
        self._tree, self._outbox, self._on_change = tree, outbox, on_change
        self._files: dict[int, BroughtFile] = {}
        self._uncaptured: dict[int, BroughtFile] = {}
        self._undrafted: dict[int, BroughtFile] = {}
        self._refused: dict[int, BroughtFile] = {}  # those that have `intended` content
        self.refused_bytes = 0
        self._journals: dict[Author, tuple[float, dict[str, str]]] = {}
        self._known = KnownContent(tree)
        self._credit = TokenBucket(2 * tree.quota.bytes, RECAPTURE_BYTES_PER_S)

    @property
    def is_settled(self) -> bool:
        return not (self._uncaptured or self._journals)

    def channels(self) -> set[int]:
        """Return those that are yet to be told of."""
        writers = (each for file in self._uncaptured.values() for each in file.authors.values())
        return {author.channel for author in (*writers, *self._journals)}

    def changed(self) -> None:
        self._on_change()

    def note(self, author: Author, path: str, change: str) -> None:
        _, journal = self._journals.setdefault(author, (time.monotonic(), {}))
        if path in journal:
            if change == "appended" and journal[path] not in ("appended", "attributes"):
                change = "written"
            journal[path] = journal[path] if change == "attributes" else change
        elif len(journal) < JOURNAL_PATHS:
            journal[path] = change
        self._on_change()

    def opened(self, author: Author, inode: Inode, path: str, *, uploaded: bool) -> None:
        file = self._file(inode.number)
        file.path, file.uploaded = path, uploaded
        if uploaded and not inode.size:  # an empty upload is logged too
            self._add(file, author, 0, 0)

    def wrote(
        self, author: Author, number: int, offset: int, content: bytes, *, appended: bool
    ) -> None:
        if number in self._refused:
            self.refused(author, number, offset, content, appended=appended)
        else:
            self._add(self._file(number), author, offset, offset + len(content))

    def refused(
        self, author: Author, number: int, offset: int, content: bytes, *, appended: bool
    ) -> None:
        if self.refused_bytes > REFUSED_BYTES:
            for each in [*self._refused.values()]:
                self._capture(each)
                self._forget_refused(each)
        file, inode = self._file(number), self._tree[number]
        held = len(content)
        if file.intended is None:
            if isinstance(inode.data, Pages):
                file.intended = inode.data.copy(saved=False)
            else:
                file.intended = Pages(self._tree.read(inode, 0, REFUSED_BYTES // 4))
                held += file.intended.stored
            self._refused[number] = file
        elif appended and not file.uploaded:
            offset = file.intended.size
        file.intended.write(offset, content)
        self.refused_bytes += held
        file.refused_bytes += held
        self._add(file, author, offset, offset + len(content))

    def read(self, inode: Inode, head: bytes) -> None:
        if not inode.brought:
            self._known.add_file(inode, head)

    def renamed(self, number: int, path: str) -> None:
        if file := self._files.get(number):
            file.path = path

    def before_loss(self, number: int, start: int, stop: int) -> None:
        if file := self._files.get(number):
            if file.uncaptured.overlaps(start, stop):
                self._capture(file)
            if number not in self._uncaptured:
                self._forget_refused(file)
            if (start, stop) == (0, FILE_BYTES):
                file.captures = 0

    def before_deletion(self, number: int) -> None:
        if file := self._files.pop(number, None):
            self._capture(file)
            self._forget_refused(file)

    def keep(self, number: int) -> None:
        if file := self._uncaptured.get(number):
            self._capture(file)

    def keep_content(
        self, author: Author, path: str, content: bytes, url: str | None = None
    ) -> None:
        if url:
            self._known.add_content(content)  # the file that it is saved as needs no capture
        if url or self._is_new(author, path, [content]):
            self._outbox.post(Captured(author.channel, path, [content], url=url))

    async def room(self) -> None:
        while self._outbox.is_full:
            self._outbox.settled.set()
            await self._outbox.collected()
            await asyncio.sleep(0)

    def line_ended(self, author: Author, *, last: bool = False) -> None:
        """`last` says that its visitor has left."""
        self._log_changes(author)
        for file in [*self._uncaptured.values()]:
            early = file.captures < PROMPT_CAPTURES and not self._tree.is_open(file.number)
            if author.connection in file.authors and (early or last):
                self._capture(file)

    def before_batch(self) -> None:
        for file in [*self._undrafted.values()]:
            if file.captures or self._tree.is_open(file.number):
                self._draft(file)
            else:
                self._capture(file)

    def tick(self) -> None:
        """Attend to what no line's end does: background jobs, long lines and growing files."""
        now = time.monotonic()
        for author, (since, _) in [*self._journals.items()]:
            if now - since >= JOURNAL_WAIT_S:
                self._log_changes(author)
        for file in [*self._uncaptured.values()]:
            is_open = self._tree.is_open(file.number)
            if not (is_open and file.uploaded) and file.has_rested(now, is_open=is_open):
                self._capture(file)
        self.before_batch()

    def finish(self) -> None:
        for author in [*self._journals]:
            self._log_changes(author)
        for file in [*self._uncaptured.values()]:
            self._capture(file)

    def _log_changes(self, author: Author) -> None:
        if journal := self._journals.pop(author, None):
            appended = [path for path, change in journal[1].items() if change == "appended"]
            files = journal[1] | dict.fromkeys(appended, "written")
            author.emit(StateChanged(files, appended or None))

    def _file(self, number: int) -> BroughtFile:
        if number not in self._files:
            self._files[number] = BroughtFile(number, "")
        return self._files[number]

    def _add(self, file: BroughtFile, author: Author, start: int, stop: int) -> None:
        file.add(author, start, stop)
        self._uncaptured[file.number] = self._undrafted[file.number] = file
        if len(file.authors) >= AUTHORS or len(file.uncaptured) >= RANGES:
            self._capture(file)
        self._on_change()

    def _forget_refused(self, file: BroughtFile) -> None:
        self.refused_bytes -= file.refused_bytes
        file.intended, file.refused_bytes = None, 0
        self._refused.pop(file.number, None)

    def _data(self, file: BroughtFile) -> bytes | Pages:
        return self._tree[file.number].data if file.intended is None else file.intended

    def _draft(self, file: BroughtFile) -> None:
        data, ranges, file.undrafted = self._data(file), file.undrafted, Ranges()
        del self._undrafted[file.number]
        if file.is_flood(data, self._tree.quota.bytes):
            assert isinstance(data, Pages)
            if not all(distinct_pages(data, ranges).values()):
                self._capture(file)
            return
        if not file.draft and self._credit.take(max(0, len(data) - ranges.size)):
            ranges.add(0, len(data))
        if parts := pieces(data, ranges):
            file.draft = file.draft or uuid.uuid4().hex
            *others, latest = file.authors.values()
            for author in (*(a for a in others if a.connection not in file.named_in_draft), latest):
                file.named_in_draft.add(author.connection)
                own = parts if author is latest else []
                self._outbox.post(
                    Drafted(author.channel, file.draft, file.path, own, file.uploaded)
                )

    def _capture(self, file: BroughtFile) -> None:
        self._undrafted.pop(file.number, None)
        if not self._uncaptured.pop(file.number, None):
            return
        *others, latest = file.authors.values()
        parts, partial = self._content(file)
        if file.uploaded or self._is_new(latest, file.path, parts):
            size = sum(map(len, parts))
            for author in (*(a for a in others if self._credit.take(size)), latest):
                draft = file.draft if author is latest else ""
                self._outbox.post(
                    Captured(author.channel, file.path, parts, file.uploaded, None, partial, draft)
                )
        elif file.draft:
            self._outbox.post(DraftEnded(latest.channel, file.draft, keep=False))
        file.reset()

    def _content(self, file: BroughtFile) -> tuple[list[bytes], bool]:
        """Return what to capture, and whether that is only a part of the file."""
        data, wanted = self._data(file), file.uncaptured
        if file.is_flood(data, self._tree.quota.bytes):
            assert isinstance(data, Pages)
            return [*distinct_pages(data, wanted)], True
        if is_whole := self._credit.take(max(0, len(data) - wanted.size)):
            wanted = Ranges()
            wanted.add(0, len(data))
        return [part for _, part in pieces(data, wanted)], not is_whole

    def _is_new(self, author: Author, path: str, parts: list[bytes]) -> bool:
        if all(map(is_blank, parts)) or self._known.has(parts):
            return False
        return self._known.is_first_time(author.channel, path, parts)
