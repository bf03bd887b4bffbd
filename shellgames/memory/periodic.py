"""Content that repeats, so that a large made-up file costs only a part of its size."""

from typing import NamedTuple


class Periodic(NamedTuple):
    """`head`, then `block` over and over, cut so that with `tail` there are `size` bytes."""

    size: int
    head: bytes
    block: bytes
    tail: bytes = b""

    def read(self, start: int = 0, count: int | None = None) -> bytes:
        stop = self.size if count is None else min(start + count, self.size)
        tail_start = self.size - len(self.tail)
        first, last = max(start, len(self.head)), max(0, min(stop, tail_start))
        phase, length = (first - len(self.head)) % len(self.block), max(0, last - first)
        middle = (self.block * ((phase + length) // len(self.block) + 1))[phase : phase + length]
        ending = self.tail[max(0, start - tail_start) : max(0, stop - tail_start)]
        return b"".join([self.head[start:last], middle, ending])
