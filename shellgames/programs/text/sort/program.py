"""sort."""

import heapq
import itertools
import re
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any

from shellgames.posix.errors import Failure
from shellgames.posix.options import Grammar
from shellgames.posix.quoting import curly, quoted
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.formats import choose
from shellgames.programs.registry import program
from shellgames.programs.text.inputs import (
    LINE_OVERHEAD_BYTES,
    all_records,
    line_end,
    records,
    redirected,
    required_input,
)
from shellgames.programs.text.sort.keys import ORDER_LETTERS, Key, descending, parse_key, ranker
from shellgames.programs.text.sort.merge import BLOCK_ITEMS, STEP_ITEMS, Run, merge

KEY_OVERHEAD_BYTES = 16
KEY_COUNT = 64
UNPACKED_SHARE = 1 / 4  # of a program's memory
_GRAMMAR = Grammar(
    "b|ignore-leading-blanks d|dictionary-order f|ignore-case g|general-numeric-sort "
    "i|ignore-nonprinting M|month-sort h|human-numeric-sort n|numeric-sort R|random-sort "
    "random-source= r|reverse sort= V|version-sort batch-size= c|check=? C compress-program= "
    "files0-from= k|key= m|merge o|output= s|stable S|buffer-size= t|field-separator= "
    "T|temporary-directory= parallel= u|unique z|zero-terminated",
    lacks="debug",
)
_WORDS = {
    "general-numeric": "g",
    "human-numeric": "h",
    "month": "M",
    "numeric": "n",
    "random": "R",
    "version": "V",
}


class _Order:
    """Turns lines into items that compare as they should: themselves, or tuples ending in them."""

    def __init__(self, call: Call) -> None:
        letters = _global_letters(call)
        keys = [parse_key(each) for each in call.options.all("k")[:KEY_COUNT]]
        if not keys and letters.strip("r"):
            keys = [Key()]
        for key in keys:
            key.letters = key.letters or letters
        separator = _separator(call)
        self.ranks = [ranker(key, separator) for key in keys]
        self.unique = "u" in call.options
        self.reverse = "r" in letters
        self._stable = self.unique or "s" in call.options
        self._positions = itertools.count()

    def items(self, lines: list[bytes]) -> list[Any]:
        if not self.ranks:
            return lines
        columns: list[Iterable[Any]] = [map(rank, lines) for rank in self.ranks]
        if self._stable:
            columns.append(self._positions)
        elif self.reverse:
            columns.append(map(descending, lines))
        return list(zip(*columns, lines, strict=False))

    def identity(self, item: Any) -> Any:
        return item[: len(self.ranks)] if self.ranks else item


def _global_letters(call: Call) -> str:
    letters = "".join(each for each in ORDER_LETTERS if each in call.options)
    for word in call.options.all("sort"):
        letters += _WORDS[choose(word, "--sort", " ".join(_WORDS))]
    return letters.replace("b", "bB")


def _separator(call: Call) -> bytes | None:
    text = call.options.get("t")
    if text is None:
        return None
    if not text:
        raise Failure("empty tab")
    if len(encode(text)) > 1 and text != "\\0":
        raise Failure(f"multi-character tab {curly(text)}")
    return b"\0" if text == "\\0" else encode(text)


def _modern_arguments(arguments: list[str]) -> Iterator[str]:
    """Rewrite the keys of old, `+1 -2`, as `-k2,2`."""
    ended = False
    for word, following in itertools.pairwise([*arguments, ""]):
        start = re.fullmatch(r"\+([0-9]{1,9})(?:\.([0-9]{1,9}))?([bdfghiMnRrV]*)", word)
        end = start and re.fullmatch(r"-([1-9][0-9]*[bdfghiMnRrV]*)", following)
        if start:
            key = f"-k{int(start[1]) + 1}.{int(start[2] or 0) + 1}{start[3]}"
            yield f"{key},{end[1]}" if end else key
        elif not ended:
            yield word
        ended = bool(end)


@program("sort", failure_status=2, files_only=True)
async def sort(call: Call) -> int:
    call.options, call.operands = _GRAMMAR.parse(list(_modern_arguments(call.arguments)))
    order, end = _Order(call), line_end(call)
    if (listing := call.options.get("files0-from")) is not None:
        async with required_input(call, listing, "open failed: {}") as stream:
            call.operands = [decode(each) for each in await all_records(call, stream, b"\0")]
    if call.options.last_of("c", "C"):
        return await _check(call, order)
    runs = await _read_runs(call, order)
    backwards = order.reverse and not order.ranks
    batches: Iterable[list[Any]] = merge(runs)
    if "m" in call.options:
        merged = heapq.merge(*(run.drain() for run in runs), reverse=backwards)
        batches = iter(lambda: list(itertools.islice(merged, STEP_ITEMS // 8)), [])
    elif backwards:
        batches = await _backwards(call, batches)
    async with redirected(call, call.options.get("o"), "open failed: {}"):
        previous = None
        for batch in batches:
            if order.unique:
                groups = itertools.groupby(batch, order.identity if order.ranks else None)
                last = order.identity(batch[-1])
                batch = [next(group) for identity, group in groups if identity != previous]
                previous = last
            lines = map(itemgetter(-1), batch) if order.ranks else batch
            await call.write(end.join([*lines, b""]))
    return 0


async def _backwards(call: Call, batches: Iterable[list[Any]]) -> Iterator[list[Any]]:
    held, count = [], 0
    for batch in batches:
        held.append(Run(batch[::-1]))
        if (count := count + len(batch)) * LINE_OVERHEAD_BYTES > _unpacked_bytes(call):
            held[-1].pack()
        await call.checkpoint()
    return ([*held.pop().drain()] for _ in range(len(held)))


def _unpacked_bytes(call: Call) -> float:
    return call.process.context.limits.memory_bytes * UNPACKED_SHARE


async def _read_runs(call: Call, order: _Order) -> list[Run]:
    """Return sorted runs; or with `-m`, each file as it is."""
    runs = [Run()]
    earlier_size, size, merging = 0, 0, "m" in call.options
    overhead = LINE_OVERHEAD_BYTES + KEY_OVERHEAD_BYTES * len(order.ranks)
    run_items = STEP_ITEMS // 2 if order.ranks else STEP_ITEMS * 2
    for path in call.inputs():
        async with required_input(call, path, "cannot read: {}", "read failed: {}") as stream:
            async for batch in records(call, stream, line_end(call)):
                size += sum(map(len, batch)) * (len(order.ranks) or 1) + overhead * len(batch)
                call.require_memory(earlier_size + size)
                runs[-1] += order.items(batch)
                if len(runs[-1]) >= run_items and not merging:
                    runs[-1].sort()
                    if earlier_size + size > _unpacked_bytes(call):
                        size = size * BLOCK_ITEMS // len(runs[-1]) + runs[-1].pack()
                    earlier_size, size = earlier_size + size, 0
                    runs.append(Run())
        if merging:
            runs.append(Run())
    runs[-1].sort()
    return runs


async def _check(call: Call, order: _Order) -> int:
    path, *others = call.inputs()
    if others:
        raise Failure(f"extra operand {quoted(others[0])} not allowed with -c")
    previous, number = None, 0
    async with required_input(call, path, "open failed: {}", "read failed: {}") as stream:
        async for batch in records(call, stream, line_end(call)):
            for line, item in zip(batch, order.items(batch), strict=True):
                number += 1
                if previous is not None and _in_disorder(order, previous, item):
                    if call.options.get("c") in ("", "diagnose-first"):
                        call.warn(f"{path}:{number}: disorder: {decode(line)}")
                    return 1
                previous = item
    return 0


def _in_disorder(order: _Order, first: Any, second: Any) -> bool:
    if order.unique and order.identity(first) == order.identity(second):
        return True
    return bool(first < second if order.reverse and not order.ranks else first > second)
