"""find's walk over its starting points."""

import contextlib
import itertools

from shellgames.posix.errors import UsageError
from shellgames.posix.quoting import curly
from shellgames.programs.call import Call
from shellgames.programs.files.find.expression import parse, starts_expression
from shellgames.programs.files.find.state import Action, Quit, Search
from shellgames.programs.files.usage import read_names
from shellgames.programs.files.walking import Step, walk
from shellgames.programs.formats import device_of
from shellgames.programs.registry import program


@program("find", files_only=True)
async def find(call: Call) -> int:
    search = Search(call, warns=call.stdin.is_terminal)
    words = _after_options(search, call.arguments)
    listing = None
    if words[:1] == ["-files0-from"] and words[1:]:
        listing, words = words[1], words[2:]
    roots = [*itertools.takewhile(lambda word: not starts_expression(word), words)]
    call.operands = (roots or ["."]) if listing is None else await read_names(call, listing, "\0")
    try:
        expression = await parse(search, words[len(roots) :])
        with contextlib.suppress(Quit):
            for search.root in call.operands:
                await _search(search, expression)
        for flush in search.batches:
            await flush()
    finally:
        for stream in search.outputs.values():
            stream.release()
    return call.status


def _after_options(search: Search, words: list[str]) -> list[str]:
    pending = words[::-1]
    while pending and (pending[-1] in ("-H", "-L", "-P", "-D", "--") or pending[-1][:2] == "-O"):
        word = pending.pop()
        if word == "--":
            break
        if word == "-D":
            if not pending:
                raise UsageError("Missing argument after the -D option.")
            pending.pop()
        elif word[1] != "O":
            search.follow = word[1]
    return pending[::-1]


async def _search(search: Search, expression: Action) -> None:
    call, device = search.call, 0
    async for entry in walk(call, search.root, search.follow):
        step = entry.step
        if step is Step.ENTER:
            device = device or device_of(entry.inode)
            foreign = search.one_device and device_of(entry.inode) != device
            entry.pruned = foreign or entry.depth >= search.max_depth
            wanted = entry.pruned or not search.contents_first
        elif step is Step.LOOP:
            fault = f"{curly(entry.path)} is part of the same file system loop"
            call.fail(f"File system loop detected; {fault} as {curly(entry.reason)}.")
            continue
        else:
            if entry.reason:
                call.fail(f"{curly(entry.path)}: {entry.reason}")
            wanted = step is Step.FILE or (search.contents_first and step is not Step.MISSING)
        if wanted and entry.depth >= search.min_depth:
            await expression(entry)
