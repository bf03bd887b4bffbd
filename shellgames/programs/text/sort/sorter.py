"""Sorting in steps that are short enough to yield between, with few lines held as objects.

Lines are kept as the text that they came in. Too many for one step are dealt into ranges of the
first key, whose bounds come from a random sample, and each range is then sorted in the same way.
Lines that share a key which is too frequent for that go on to the next key. Dealing keeps the
order of equal lines, so the whole sort is stable.
"""

import bisect
import itertools
import operator
import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import zstandard

from shellgames.programs.call import Call
from shellgames.programs.text.inputs import line_end
from shellgames.programs.text.sort.keys import Column

STEP_LINES = 1 << 14
SLOW_STEP_LINES = 1 << 11
STEP_BYTES = 1 << 20
KEYS_AT_ONCE = 1 << 11
CHUNK_BYTES = 1 << 14
MOST_RANGES = 256
SAMPLES_PER_RANGE = 4
UNPACKED_SHARE = 1 / 2  # of a program's memory; GNU sort would go on in /tmp
BEST_PACKING = 4  # no more is credited, which bounds the input


class Store:
    """Accounts for the text of all spools, and packs it once there is much."""

    def __init__(self, call: Call) -> None:
        self.end = line_end(call)
        self._call = call
        self._unpacked_bytes = call.process.context.limits.memory_bytes * UNPACKED_SHARE
        self._held = 0

    def keep(self, text: bytes) -> "_Chunk":
        chunk = _Chunk(text, len(text))
        if self._held > self._unpacked_bytes:
            chunk = _Chunk(bytes(memoryview(zstandard.compress(text, 1))), len(text), packed=True)
        self._held += chunk.cost
        self._call.require_memory(self._held)
        return chunk

    def take(self, chunk: "_Chunk") -> bytes:
        self._held -= chunk.cost
        return chunk.text()


@dataclass(slots=True)
class _Chunk:
    data: bytes
    size: int
    packed: bool = False

    @property
    def cost(self) -> int:
        return max(len(self.data), self.size // BEST_PACKING)

    def text(self) -> bytes:
        return zstandard.decompress(self.data) if self.packed else self.data


class Spool:
    """A queue of lines."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.lines = self.size = 0
        self._chunks: deque[_Chunk] = deque()
        self._open = bytearray()

    def add(self, text: bytes, lines: int | None = None) -> None:
        self.lines += text.count(self.store.end) if lines is None else lines
        self.size += len(text)
        self._open += text
        if len(self._open) >= CHUNK_BYTES:
            self._seal()

    def batches(self, most: int) -> Iterator[list[bytes]]:
        """Take the lines out, up to `most` at a time."""
        self._seal()
        lines: list[bytes] = []
        size = 0
        while self._chunks:
            text = self.store.take(self._chunks.popleft())
            lines += text[:-1].split(self.store.end)
            size += len(text)
            if len(lines) >= most or size >= STEP_BYTES or not self._chunks:
                yield from (lines[at : at + most] for at in range(0, len(lines), most))
                lines, size = [], 0

    def sample(self, count: int) -> Iterator[bytes]:
        self._seal()
        end = self.store.end
        for chunk in random.choices([*self._chunks], k=count):
            text = chunk.text()
            at = random.randrange(len(text))
            yield text[text.rfind(end, 0, at) + 1 : text.index(end, at)]

    def _seal(self) -> None:
        if self._open:
            self._chunks.append(self.store.keep(bytes(self._open)))
            self._open = bytearray()


@dataclass(slots=True)
class _Reversed:
    value: Any

    def __lt__(self, other: "_Reversed") -> bool:
        return bool(other.value < self.value)


class Sorter:
    def __init__(self, call: Call, columns: list[Column]) -> None:
        self._call = call
        self._columns = columns
        self._end = line_end(call)
        self._unique = "u" in call.options
        self._step = SLOW_STEP_LINES if any(each.is_slow for each in columns) else STEP_LINES

    def ranks(self, lines: list[bytes]) -> list[tuple[Any, ...]]:
        """Return values that compare as the lines do."""
        values = (
            map(_Reversed, each.values(lines)) if each.reverse else each.values(lines)
            for each in self._columns
        )
        return [*zip(*values, strict=True)]

    async def write(self, spool: Spool, level: int = 0) -> None:
        """Write lines in order, which are equal in the columns before `level`."""
        if level == len(self._columns):
            for index, lines in enumerate(spool.batches(STEP_LINES)):
                await self._print((lines[:1] if not index else []) if self._unique else lines)
        elif spool.lines <= 1 or (spool.lines <= self._step and spool.size <= STEP_BYTES):
            lines = [*itertools.chain.from_iterable(spool.batches(self._step))]
            await self._print(await self._sorted(lines, self._columns[level:]))
        else:
            ranges = await self._deal(spool, self._columns[level])
            for part, is_even in ranges[::-1] if self._columns[level].reverse else ranges:
                await self.write(part, level + is_even)

    async def _print(self, lines: list[bytes]) -> None:
        await self._call.write(self._end.join([*lines, b""]))

    async def _values(self, column: Column, lines: list[bytes]) -> list[Any]:
        values, step = [], KEYS_AT_ONCE // 8 if column.is_slow else KEYS_AT_ONCE
        for start in range(0, len(lines), step):
            values += column.values(lines[start : start + step])
            await self._call.checkpoint()
        return values

    async def _sorted(self, lines: list[bytes], columns: list[Column]) -> list[bytes]:
        """Sort by the last column first, leaving out those that follow one without ties."""
        tables: list[list[Any]] = []
        for column in columns:
            tables.append(values := await self._values(column, lines))
            self._call.require_memory(len(tables) * (sum(map(len, lines)) + 64 * len(lines)))
            if len(columns) > 1 and not column.is_slow and len(set(values)) == len(values):
                break
        order = [*range(len(lines))]
        for column, values in reversed([*zip(columns, tables, strict=False)]):
            order.sort(key=values.__getitem__, reverse=column.reverse)
            await self._call.checkpoint()
        if self._unique:
            rows = tables[0] if len(tables) == 1 else [*zip(*tables, strict=True)]
            rows = [*map(rows.__getitem__, order)]
            order = [*itertools.compress(order, [True, *map(operator.ne, rows, rows[1:])])]
        return [*map(lines.__getitem__, order)]

    async def _deal(self, spool: Spool, column: Column) -> list[tuple[Spool, bool]]:
        """Return the ranges in rising order, each with whether all its lines have one key."""
        wanted = 3 * max(spool.lines // self._step, spool.size // STEP_BYTES) + 1
        sample: list[Any] = []
        size = 0
        for line in spool.sample(min(wanted, MOST_RANGES) * SAMPLES_PER_RANGE):
            sample += column.values([line])
            await self._call.checkpoint()
            if (size := size + len(line)) > 4 * STEP_BYTES and len(sample) > 1:
                break
        sample.sort()
        bounds: list[tuple[Any, Any]] = []  # a way to search, and the value to search for
        for index in range(0, len(sample) - 1, SAMPLES_PER_RANGE):
            value = sample[index]
            if bounds and bounds[-1][1] == value:
                continue
            if sample[index + 1] == value:
                bounds.append((bisect.bisect_left, value))
            bounds.append((bisect.bisect_right, value))
        parts, end = [Spool(spool.store) for _ in range(len(bounds) + 1)], self._end
        for lines in spool.batches(self._step):
            values = await self._values(column, lines)
            order, key = [*range(len(lines))], values.__getitem__
            order.sort(key=key)
            cuts = [0, *(search(order, value, key=key) for search, value in bounds), len(lines)]
            lines = [*map(lines.__getitem__, order)]
            for part, (start, stop) in zip(parts, itertools.pairwise(cuts), strict=True):
                if start < stop:
                    part.add(end.join(lines[start:stop]) + end, stop - start)
            await self._call.checkpoint()
        evens = [False, *(search is bisect.bisect_left for search, _ in bounds)]
        return [*zip(parts, evens, strict=True)]
