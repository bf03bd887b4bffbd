"""The content of a large or sparse file, as a table of pages.

A page never changes, so copies of a file share pages, and a write replaces only those that it
touches. Only they are saved again. Equal pages of one file are held once, which makes `yes > f`
and `dd if=/dev/zero` nearly free: a page more costs one entry in a table. A hole has no page.

So a file can be far larger than the memory that it takes. Read it in parts.
"""

import copy
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from shellgames.memory.records import Delta, Record

BLOCK_BYTES = 4096
PAGE_BYTES = 1 << 16
TABLE_PAGES = 1024
ENTRY_BYTES = 8  # what an entry of a table takes from the quota
FREE_BYTES = 16 << 20  # of holes and repetitions, in what is read whole
_TABLE_BYTES = 256  # what a table takes besides
_ZEROS = bytes(PAGE_BYTES)


class Page(NamedTuple):
    data: bytes  # zeros follow, up to the size of a page
    blocks: int  # a bit for each block that was written, and so takes disk space


_HOLE = Page(b"", 0)


class Pages:
    def __init__(self, content: bytes = b"") -> None:
        self.size = 0
        self.blocks = 0  # how many take disk space
        self.stored = 0  # bytes of memory
        self._tables: dict[int, list[int]] = {}  # of page ids; 0 is a hole
        self._pages: dict[int, Page] = {}
        self._uses: dict[int, int] = {}
        self._full: dict[Page, int] = {}  # the ids of the pages that may be shared
        self._last_id = 0
        self._unsaved_tables: set[int] = set()
        self._unsaved_pages: set[int] = set()
        self._dropped_pages: set[int] = set()  # that the store still has
        self.write(0, content)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, part: slice) -> bytes:
        start, stop, _ = part.indices(self.size)
        pieces = []
        while start < stop:
            index, inside = divmod(start, PAGE_BYTES)
            count = min(stop - start, PAGE_BYTES - inside)
            piece = self._page(index).data[inside : inside + count]
            pieces.append(piece.ljust(count, b"\0") if piece else _ZEROS[:count])
            start += count
        return b"".join(pieces)

    def __bytes__(self) -> bytes:
        """Return it all, or the start of a file that is mostly holes and repetitions."""
        return self[: self.stored + FREE_BYTES]

    def extents(self) -> Iterator[tuple[int, bytes]]:
        """Yield each page that is not all zeros, with its offset."""
        blank = {0} | {each for each, page in self._pages.items() if is_blank(page.data)}
        pages = self._pages.copy()  # the file may change while the caller waits
        for number, table in sorted(self._tables.items()):
            for place, each in enumerate(table.copy()):
                if each not in blank and each in pages:
                    yield (number * TABLE_PAGES + place) * PAGE_BYTES, pages[each].data

    def distinct(self, start: int, stop: int) -> Iterator[tuple[bytes, bool]]:
        """Yield a part's pages, each once and no blank one, and whether the file repeats it."""
        first, end = start // PAGE_BYTES, -(-stop // PAGE_BYTES)
        ids: dict[int, None] = {}
        for number in range(first // TABLE_PAGES, -(-end // TABLE_PAGES)):
            base = number * TABLE_PAGES
            ids |= dict.fromkeys(self._tables.get(number, [])[max(0, first - base) : end - base])
        for each in ids:
            if each and not is_blank(data := self._pages[each].data):
                yield data, self._uses[each] > 1

    def write(
        self, offset: int, content: bytes, claim: Callable[[int, int], None] | None = None
    ) -> None:
        """`claim` is told of each page's further bytes and blocks, and may refuse them."""
        done = 0
        while done < len(content):
            index, inside = divmod(offset + done, PAGE_BYTES)
            piece = content[done : done + PAGE_BYTES - inside]
            old, end = self._page(index), inside + len(piece)
            data = b"".join([old.data[:inside].ljust(inside, b"\0"), piece, old.data[end:]])
            written = _blocks_below(end) & -(1 << inside // BLOCK_BYTES)
            self._put(index, Page(data, old.blocks | written), claim)
            done += len(piece)
            self.size = max(self.size, offset + done)

    def resize(self, size: int) -> None:
        if size < self.size:
            last, inside = divmod(size, PAGE_BYTES)
            page = self._page(last)
            for number in [each for each in self._tables if each >= last // TABLE_PAGES]:
                self._cut_table(number, max(0, last - number * TABLE_PAGES))
            if blocks := page.blocks & _blocks_below(inside):
                self._put(last, Page(page.data[:inside], blocks))
        self.size = size

    def copy(self, *, saved: bool) -> "Pages":
        """With `saved`, the copy takes over this one's records. Otherwise it has none yet."""
        twin = copy.copy(self)
        twin._tables = {number: table.copy() for number, table in self._tables.items()}
        twin._pages, twin._uses, twin._full = {**self._pages}, {**self._uses}, {**self._full}
        twin._unsaved_tables = {*(self._unsaved_tables if saved else self._tables)}
        twin._unsaved_pages = {*(self._unsaved_pages if saved else self._pages)}
        twin._dropped_pages = {*self._dropped_pages} if saved else set()
        return twin

    def take_changes(self) -> Delta:
        """Return the records that changed, named within the file."""
        delta: Delta = {f"page/{each}": None for each in self._dropped_pages}
        for each in self._unsaved_pages:
            data, blocks = self._pages[each]
            delta[f"page/{each}"] = Record.of([len(data), blocks], data)
        for number in self._unsaved_tables:
            runs = itertools.groupby(self._tables.get(number, ()))
            counted = [(each, len([*run])) for each, run in runs]
            delta[f"table/{number}"] = Record.of(counted) if counted else None
        self._unsaved_tables, self._unsaved_pages, self._dropped_pages = set(), set(), set()
        return delta

    def record_names(self) -> list[str]:
        """Name every record that the store may have."""
        pages = self._pages.keys() - self._unsaved_pages | self._dropped_pages
        tables = self._tables.keys() | self._unsaved_tables
        return [*(f"page/{each}" for each in pages), *(f"table/{each}" for each in tables)]

    @classmethod
    def restore(cls, size: int, records: Mapping[str, Record]) -> "Pages":
        pages = cls()
        pages.size = size
        for name, record in records.items():
            kind, _, number = name.partition("/")
            if kind == "table":
                runs = ([each] * min(count, TABLE_PAGES) for each, count in record.value())
                table = pages._tables[int(number)] = [*itertools.chain.from_iterable(runs)]
                pages.stored += _TABLE_BYTES + ENTRY_BYTES * len(table)
        uses = Counter(itertools.chain.from_iterable(pages._tables.values()))
        for each in sorted(filter(None, uses)):
            record = records[f"page/{each}"]
            length, blocks = record.value()
            if length != len(record.content):
                raise ValueError("a page has lost its content")
            pages._add(each, Page(record.content, blocks))
            pages._uses[each] = uses[each]
            pages.blocks += uses[each] * blocks.bit_count()
        return pages

    def _id_at(self, index: int) -> int:
        number, place = divmod(index, TABLE_PAGES)
        table = self._tables.get(number, ())
        return table[place] if place < len(table) else 0

    def _page(self, index: int) -> Page:
        return self._pages.get(self._id_at(index), _HOLE)

    def _put(self, index: int, page: Page, claim: Callable[[int, int], None] | None = None) -> None:
        number, place = divmod(index, TABLE_PAGES)
        old_id, old = self._id_at(index), self._page(index)
        new_id = self._find(page, index)
        entries = max(0, place + 1 - len(self._tables.get(number, ())))
        overhead = ENTRY_BYTES * entries + _TABLE_BYTES * (number not in self._tables)
        if claim:
            freed = len(old.data) if self._uses.get(old_id) == 1 and new_id != old_id else 0
            added = 0 if new_id else len(page.data)
            claim(overhead + added - freed, page.blocks.bit_count() - old.blocks.bit_count())
        if not new_id:
            new_id = self._last_id + 1
            self._add(new_id, page)
            self._unsaved_pages.add(new_id)
        table = self._tables.setdefault(number, [])
        table += [0] * entries
        table[place] = new_id
        self._unsaved_tables.add(number)
        self._uses[new_id] += 1
        self.stored += overhead
        self.blocks += page.blocks.bit_count()
        self._release(old_id)

    def _find(self, page: Page, index: int) -> int:
        if len(page.data) < PAGE_BYTES:
            return 0
        if index and page == self._page(index - 1):  # comparing is faster than hashing
            return self._id_at(index - 1)
        return self._full.get(page, 0)

    def _add(self, new_id: int, page: Page) -> None:
        self._pages[new_id], self._uses[new_id], self._last_id = page, 0, new_id
        self.stored += len(page.data)
        if len(page.data) == PAGE_BYTES:
            self._full[page] = new_id

    def _release(self, old_id: int, times: int = 1) -> None:
        if not old_id:
            return
        page = self._pages[old_id]
        self.blocks -= times * page.blocks.bit_count()
        self._uses[old_id] -= times
        if not self._uses[old_id]:
            del self._pages[old_id], self._uses[old_id]
            self.stored -= len(page.data)
            if len(page.data) == PAGE_BYTES:
                self._full.pop(page, None)
            if old_id in self._unsaved_pages:
                self._unsaved_pages.remove(old_id)
            else:
                self._dropped_pages.add(old_id)

    def _cut_table(self, number: int, length: int) -> None:
        table = self._tables[number]
        for each, times in Counter(table[length:]).items():
            self._release(each, times)
            self.stored -= times * ENTRY_BYTES
        del table[length:]
        self._unsaved_tables.add(number)
        if not table:
            del self._tables[number]
            self.stored -= _TABLE_BYTES


def is_blank(data: bytes) -> bool:
    return _ZEROS.startswith(data[:PAGE_BYTES]) and not data[PAGE_BYTES:].strip(b"\0")


def _blocks_below(end: int) -> int:
    """Return the bits of the blocks that hold a page's first `end` bytes."""
    return (1 << -(-end // BLOCK_BYTES)) - 1
