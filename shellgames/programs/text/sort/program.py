"""sort."""

import heapq
import itertools
import operator
import re
from collections.abc import Iterator
from typing import Any

from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.options import Grammar
from shellgames.posix.quoting import curly, quoted
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.formats import choose
from shellgames.programs.registry import program
from shellgames.programs.text.inputs import (
    BULK_BYTES,
    all_records,
    blocks,
    line_end,
    records,
    redirected,
    required_input,
    write_pieces,
)
from shellgames.programs.text.sort.keys import ORDER_LETTERS, Column, Key, column, parse_key
from shellgames.programs.text.sort.sorter import Sorter, Spool, Store

KEY_COUNT = 64
CHECKED_BYTES = 1024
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


def _columns(call: Call) -> list[Column]:
    """Return what is compared, in order. Unless the sort is stable, the last is the whole line."""
    letters = _global_letters(call)
    keys = [parse_key(each) for each in call.options.all("k")[:KEY_COUNT]]
    if not keys and letters.strip("r"):
        keys = [Key()]
    for key in keys:
        key.letters = key.letters or letters
    separator = _separator(call)
    if not keys or not call.options.last_of("s", "u"):
        keys.append(Key("r" * ("r" in letters)))
    return [column(key, separator) for key in keys]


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
    sorter = Sorter(call, _columns(call))
    _check_values(call)
    if len(set(call.options.all("o"))) > 1:
        raise Failure("multiple output files specified")
    if (listing := call.options.get("files0-from")) is not None:
        call.operands = await _listed_files(call, listing)
    if call.options.last_of("c", "C"):
        return await _check(call, sorter)
    store, end = Store(call), line_end(call)
    spools = [Spool(store)]
    for path in call.inputs():
        async with required_input(call, path, "cannot read: {}", "read failed: {}") as stream:
            async for block in blocks(call, stream, end, BULK_BYTES):
                spools[-1].add(block if block.endswith(end) else block + end)
        if "m" in call.options:
            spools.append(Spool(store))
    async with redirected(call, call.options.get("o"), "open failed: {}"):
        if "m" in call.options:
            await write_pieces(call, _merged(call, sorter, spools))
        else:
            await sorter.write(spools.pop())
    return 0


def _check_values(call: Call) -> None:
    if not re.fullmatch("[0-9]+[%bkKmMgGtTPEZY]?", size := call.options.get("S", "0")):
        raise Failure(f"invalid {'suffix in ' * size[:1].isdigit()}-S argument '{size}'")
    if call.options.get("parallel") == "0":
        raise Failure("number in parallel must be nonzero")
    choose(call.options.get("c") or "quiet", "--check", "quiet|silent diagnose-first")


async def _listed_files(call: Call, listing: str) -> list[str]:
    if call.operands:
        raise UsageError(
            f"extra operand {quoted(call.operands[0])}\n"
            "file operands cannot be combined with --files0-from"
        )
    async with required_input(call, listing, "open failed: {}") as stream:
        paths = [decode(each) for each in await all_records(call, stream, b"\0")]
    if not paths:
        raise Failure(f"no input from {quoted(listing)}")
    if "" in paths:
        raise Failure(f"{listing}:{paths.index('') + 1}: invalid zero-length file name")
    return paths


def _merged(call: Call, sorter: Sorter, spools: list[Spool]) -> Iterator[bytes]:
    def ranked(spool: Spool) -> Iterator[tuple[Any, bytes]]:
        for line in itertools.chain.from_iterable(spool.batches(1)):
            yield sorter.ranks([line])[0], line

    call.require_memory(len(spools) * 8 * BULK_BYTES)
    previous, end = None, line_end(call)
    for rank, line in heapq.merge(*map(ranked, spools), key=operator.itemgetter(0)):
        yield b"" if "u" in call.options and rank == previous else line + end
        previous = rank


async def _check(call: Call, sorter: Sorter) -> int:
    path, *others = call.inputs()
    letter = "c" if call.options.get("c") in ("", "diagnose-first") else "C"
    if "c" in call.options and "C" in call.options:
        raise Failure("options '-cC' are incompatible")
    if others:
        raise Failure(f"extra operand {quoted(others[0])} not allowed with -{letter}")
    if "o" in call.options:
        raise Failure(f"options '-{letter}o' are incompatible")
    previous, number, unique = None, 0, "u" in call.options
    async with required_input(call, path, "open failed: {}", "read failed: {}") as stream:
        async for batch in records(call, stream, line_end(call), CHECKED_BYTES):
            for line, rank in zip(batch, sorter.ranks(batch), strict=True):
                number += 1
                if previous and (rank < previous or (unique and rank == previous)):
                    if letter == "c":
                        call.warn(f"{path}:{number}: disorder: {decode(line)}")
                    return 1
                previous = rank
    return 0
