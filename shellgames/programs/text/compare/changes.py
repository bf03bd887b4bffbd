"""The shortest edit between two files, with ties broken as GNU diff breaks them.

`difflib` finds other hunks, and cannot yield. This is Myers's search from both ends.
"""

import itertools
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeAlias

Checkpoint: TypeAlias = Callable[[], Awaitable[None]]


class Change(NamedTuple):
    old: range
    new: range


async def find_changes(
    old: Sequence[bytes], new: Sequence[bytes], context: int, checkpoint: Checkpoint
) -> list[Change]:
    head = max(_common(old, new) - context, 0)
    tail = max(
        min(_common(old[::-1], new[::-1]), min(len(old), len(new)) - _common(old, new)) - context, 0
    )
    sides = [lines[head : len(lines) - tail] for lines in (old, new)]
    await checkpoint()
    # A line that the other side lacks is changed whatever happens, so the search skips it.
    shared = set(sides[0]) & set(sides[1])
    kept = [[at for at, line in enumerate(lines) if line in shared] for lines in sides]
    changed = [[line not in shared for line in lines] + [False] for lines in sides]
    left, right = ([sides[side][at] for at in kept[side]] for side in (0, 1))
    pending = [(0, len(left), 0, len(right))]
    while pending:
        x, x_end, y, y_end = pending.pop()
        while x < x_end and y < y_end and left[x] == right[y]:
            x, y = x + 1, y + 1
        while x < x_end and y < y_end and left[x_end - 1] == right[y_end - 1]:
            x_end, y_end = x_end - 1, y_end - 1
        if x < x_end and y < y_end:
            x_middle, y_middle = await _middle(left, right, (x, x_end, y, y_end), checkpoint)
            pending += [(x, x_middle, y, y_middle), (x_middle, x_end, y_middle, y_end)]
            continue
        for side, span in enumerate((slice(x, x_end), slice(y, y_end))):
            for at in kept[side][span]:
                changed[side][at] = True
    for side in (0, 1):
        await checkpoint()
        _Slider(sides[side], changed[side], changed[1 - side]).slide()
    return _collect(changed, head)


def _common(first: Sequence[bytes], second: Sequence[bytes]) -> int:
    return sum(itertools.takewhile(bool, map(bytes.__eq__, first, second)))


async def _middle(
    left: list[bytes], right: list[bytes], box: tuple[int, int, int, int], checkpoint: Checkpoint
) -> tuple[int, int]:
    """Return where the searches from both corners meet. A diagonal is x - y."""
    x_start, x_end, y_start, y_end = box
    forward, backward = {x_start - y_start: x_start}, {x_end - y_end: x_end}
    odd = (x_start - y_start - x_end + y_end) % 2

    def widened(reached: dict[int, int]) -> range:
        high, low = next(iter(reached)), next(reversed(reached))
        high += 1 if high < x_end - y_start else -1
        low += -1 if low > x_start - y_end else 1
        return range(high, low - 1, -2)

    while True:
        before, forward = forward, {}
        for diagonal in widened(before):
            x = max(before.get(diagonal - 1, -2) + 1, before.get(diagonal + 1, -1))
            while x < x_end and x - diagonal < y_end and left[x] == right[x - diagonal]:
                x += 1
            forward[diagonal] = x
            if odd and backward.get(diagonal, x + 1) <= x:
                return x, x - diagonal
        before, backward = backward, {}
        for diagonal in widened(before):
            x = min(before.get(diagonal - 1, 1 << 60), before.get(diagonal + 1, 1 << 60) - 1)
            while x > x_start and x - diagonal > y_start and left[x - 1] == right[x - diagonal - 1]:
                x -= 1
            backward[diagonal] = x
            if not odd and x <= forward.get(diagonal, x - 1):
                return x, x - diagonal
        await checkpoint()


class _Slider:
    """Slides each run of changes over equal lines: to merge runs, or else to face a change."""

    def __init__(self, lines: Sequence[bytes], changed: list[bool], other: list[bool]) -> None:
        self._lines, self._changed = lines, changed
        unchanged = [-1, *(at for at, each in enumerate(other) if not each)]
        # Whether the other side has a change after its n-th unchanged line.
        self._faces = [after - before > 1 for before, after in itertools.pairwise(unchanged)]
        self._start = self._end = self._passed = 0

    def slide(self) -> None:
        changed = self._changed
        while self._end < len(self._lines):
            if not changed[self._end]:
                self._end, self._passed = self._end + 1, self._passed + 1
                continue
            self._start, self._end = self._end, changed.index(False, self._end)
            length, facing = 0, None
            while length != self._end - self._start:
                length = self._end - self._start
                facing = self._up_and_down()
            while facing is not None and self._end > facing:
                self._step_up()

    def _step_up(self) -> None:
        self._start, self._end, self._passed = self._start - 1, self._end - 1, self._passed - 1
        self._changed[self._start], self._changed[self._end] = True, False

    def _up_and_down(self) -> int | None:
        lines, changed = self._lines, self._changed
        while self._start and lines[self._start - 1] == lines[self._end - 1]:
            self._step_up()
            while self._start and changed[self._start - 1]:
                self._start -= 1
        facing = self._end if self._faces[self._passed] else None
        while self._end < len(lines) and lines[self._start] == lines[self._end]:
            changed[self._start], changed[self._end] = False, True
            self._start, self._end = self._start + 1, changed.index(False, self._end)
            self._passed += 1
            facing = self._end if self._faces[self._passed] else facing
        return facing


def _collect(changed: list[list[bool]], offset: int) -> list[Change]:
    changes, x, y = [], 0, 0
    while x < len(changed[0]):
        x_end, y_end = changed[0].index(False, x), changed[1].index(False, y)
        if x_end > x or y_end > y:
            changes.append(
                Change(range(offset + x, offset + x_end), range(offset + y, offset + y_end))
            )
        x, y = x_end + 1, y_end + 1
    return changes
