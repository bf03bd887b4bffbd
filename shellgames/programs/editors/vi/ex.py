"""The commands after vi's colon."""

import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeAlias

from shellgames.kernel.streams import Buffer as Collected
from shellgames.posix.patterns import Match
from shellgames.posix.text import decode, encode
from shellgames.programs.editors.buffer import TAB_COLUMNS, counted
from shellgames.programs.editors.vi import files
from shellgames.programs.editors.vi.motions import search
from shellgames.programs.editors.vi.state import CONTINUE, REPORTED_LINES, Refused, Vi
from shellgames.programs.languages.commands import system

_ADDRESS = re.compile(r"\s*(\d{1,9}|[.$]|'.|/[^/]*/?)?((?:\s*[+-]\d{0,9})*)\s*")
_COMMAND = re.compile(r"([a-zA-Z]+|[!<>]|$)(!?)\s*(.*)")
_OPTIONS = {"nu": "number", "ic": "ignorecase", "ru": "ruler", "smd": "showmode", "ro": "readonly"}


class Order(NamedTuple):
    first: int  # counted from 0
    last: int
    has_range: bool
    name: str  # in full
    force: bool
    argument: str


Command: TypeAlias = Callable[[Vi, Order], Awaitable[None]]
_commands: dict[str, tuple[str, Command]] = {}  # by each abbreviation


def _command(*names: str) -> Callable[[Command], Command]:
    """A name is written as in Vim's manual: "w[rite]" may be cut anywhere after the "w"."""

    def register(command: Command) -> Command:
        for name in names:
            stem, _, rest = name.removesuffix("]").partition("[")
            for length in range(len(rest) + 1):
                _commands[stem + rest[:length]] = stem + rest, command
        return command

    return register


async def run(vi: Vi, line: str) -> None:
    rest = line.lstrip(": ")
    first, rest = (0, f",${rest[1:]}") if rest[:1] == "%" else await _address(vi, rest)
    last = first
    if rest[:1] in (",", ";"):
        last, rest = await _address(vi, rest[1:])
    has_range = first is not None or last is not None
    first, last = sorted(vi.row if row is None else row for row in (first, last))
    parts = _COMMAND.fullmatch(rest)
    if parts and not parts[1]:
        vi.buffer.cursor = vi.first_word(max(last, 0)) if has_range else vi.buffer.cursor
        return
    if not parts or parts[1] not in _commands:
        raise Refused(f"E492: Not an editor command: {line}")
    if last > vi.last_row:
        raise Refused("E16: Invalid range")
    name, command = _commands[parts[1]]
    await command(
        vi, Order(max(first, -(name == "read")), last, has_range, name, bool(parts[2]), parts[3])
    )


async def _address(vi: Vi, text: str) -> tuple[int | None, str]:
    found = _ADDRESS.match(text)
    assert found
    base, buffer = found[1] or ".", vi.buffer
    if base[0] == "'":
        if base[1] not in buffer.marks:
            raise Refused("E20: Mark not set")
        row = buffer.row_of(buffer.marks[base[1]])
    elif base[0] == "/":
        row = buffer.row_of(await search(vi, base.strip("/")))
    else:
        row = int(base) - 1 if base.isdecimal() else vi.last_row if base == "$" else vi.row
    for sign, digits in re.findall(r"([+-])(\d*)", found[2]):
        row += int(sign + (digits or "1"))
    return row if found[1] or found[2] else None, text[found.end() :]


@_command("w[rite]", "wq", "x[it]", "wa[ll]", "wqa[ll]", "xa[ll]", "up[date]", "sav[eas]")
async def _write(vi: Vi, order: Order) -> None:
    span = vi.lines(order.first, order.last) if order.has_range else vi.lines(0, vi.last_row)
    text = "" if vi.has_no_lines else vi.buffer.text[span.start : span.end]
    if order.argument.startswith("!"):  # as in `:w !sudo tee %`
        await _on_terminal(vi, order.argument[1:], text)
        return
    if vi.buffer.modified or order.name[0] not in "xu":
        await files.write(vi, order.argument, text, force=order.force)
    if order.name.startswith(("wq", "x")) and not (vi.buffer.modified and not order.argument):
        vi.status = 0


@_command("q[uit]", "qa[ll]", "cq[uit]", "e[dit]")
async def _leave(vi: Vi, order: Order) -> None:
    if vi.buffer.modified and not order.force and order.name != "cquit":
        raise Refused("E37: No write since last change (add ! to override)")
    if order.name == "edit":
        row, column = (0, 0) if order.argument else (vi.row, vi.column)
        await files.edit(vi, order.argument or vi.name)
        vi.buffer.cursor = vi.buffer.at_column(vi.buffer.start_of_row(row), column)
    else:
        vi.status = int(order.name == "cquit")


@_command("f[ile]")
async def _describe(vi: Vi, order: Order) -> None:
    vi.name = order.argument or vi.name
    row, rows = vi.row + 1, vi.last_row + 1
    column = vi.buffer.column_of(vi.buffer.cursor) + 1
    share = f"--{100 * row // rows}%--"
    place = f"line {row} of {rows} {share} col {column}"
    place = f"{counted(rows, 'line')} {share}" if "ruler" in vi.options else place
    vi.message = f'"{vi.name or "[No Name]"}" {"[Modified] " * vi.buffer.modified}{place}'


@_command("se[t]", "sy[ntax]", "noh[lsearch]", "colo[rscheme]", "filet[ype]")
async def _set(vi: Vi, order: Order) -> None:
    for word in order.argument.split()[:20] if order.name == "set" else ():
        name = _OPTIONS.get(bare := word.removeprefix("no"), bare)
        if word in ("ff=unix", "ff=dos", "fileformat=unix", "fileformat=dos"):
            name, bare = "dos", word if word.endswith("dos") else ""
        if name in (*_OPTIONS.values(), "paste", "dos"):
            vi.options = vi.options | {name} if bare == word else vi.options - {name}


@_command("d[elete]", "y[ank]")
async def _delete(vi: Vi, order: Order) -> None:
    span, lines = vi.lines(order.first, order.last), vi.last_row + 1
    vi.yank(span)
    if order.name == "delete":
        vi.delete(span)
        vi.report(lines)


@_command("m[ove]", "t", "co[py]")
async def _copy(vi: Vi, order: Order) -> None:
    row, _ = await _address(vi, order.argument)
    if row is None or not -1 <= row <= vi.last_row:
        raise Refused("E16: Invalid range")
    buffer, moves, count = vi.buffer, order.name == "move", order.last - order.first + 1
    if moves and order.first <= row < order.last:
        raise Refused("E134: Cannot move a range of lines into itself")
    start, end, _ = vi.lines(order.first, order.last)
    target, text = buffer.start_of_row(row + 1), buffer.text[start:end]
    buffer.replace(target, target, text)
    if moves:
        offset = len(text) * (target <= start)
        buffer.replace(start + offset, end + offset)
    vi.message *= moves
    buffer.cursor = vi.first_word(row + count * (not moves or target <= start))


@_command("j[oin]", "<", ">")
async def _reshape(vi: Vi, order: Order) -> None:
    if order.name == "join":
        await join(vi, order.first, max(order.last, order.first + 1))
    else:
        await shift(vi, order.first, order.last, order.name)


async def join(vi: Vi, first: int, last: int) -> None:
    buffer = vi.buffer
    for _ in range(first, min(last, vi.last_row)):
        end, following = buffer.line_end(buffer.start_of_row(first)), vi.first_word(first + 1)
        is_apart = buffer.text[following] in ")\n" or buffer.text[end - 1] in " \n"
        buffer.replace(end, following, " " * (not is_apart))
        buffer.cursor = end
        await vi.call.checkpoint()


async def shift(vi: Vi, first: int, last: int, direction: str) -> None:
    def shifted(line: str) -> str:
        body = line.lstrip(" \t")
        indent = len(line[: len(line) - len(body)].expandtabs(TAB_COLUMNS))
        indent = max(indent + TAB_COLUMNS * (1 if direction == ">" else -1), 0)
        return (
            "\t" * (indent // TAB_COLUMNS) + " " * (indent % TAB_COLUMNS) + body if body else line
        )

    await _rewrite(vi, first, last, shifted)
    vi.buffer.cursor = vi.first_word(first)


async def _rewrite(vi: Vi, first: int, last: int, change: Callable[[str], str | None]) -> None:
    """Replace each line by what `change` makes of it. None deletes it."""
    span, lines, size = vi.lines(first, max(first, last)), [], 0
    for line in vi.buffer.text[span.start : span.end - 1].split("\n"):
        if (new := change(line)) is not None:
            lines.append(f"{new}\n")
            vi.call.require_memory(size := size + len(new))
        await vi.call.checkpoint()
    if not lines:
        vi.delete(span)
    elif (text := "".join(lines)) != vi.buffer.text[span.start : span.end]:
        vi.buffer.replace(span.start, span.end, text)


def _fields(argument: str, count: int) -> list[str]:
    """Split `/a/b/g` at whichever character comes first."""
    mark = re.escape(argument[:1] or "/")
    fields = re.split(rf"(?<!\\){mark}", argument[1:], maxsplit=count - 1)
    return [re.sub(rf"\\({mark})", r"\1", each) for each in [*fields, *[""] * count][:count]]


@_command("s[ubstitute]")
async def _substitute(vi: Vi, order: Order) -> None:
    source, template, flags = _fields("!" * order.force + order.argument, 3)
    pattern = vi.pattern(source + "\\c" * ("i" in flags))
    counts: list[int] = []
    row = last_changed = order.first

    def substituted(line: str) -> str:
        nonlocal row, last_changed
        pieces, done = [], 0
        for found in pattern.matches(line):
            pieces += [line[done : found.start()], _expanded(template, found)]
            done = found.end()
            vi.call.process.budget.due()
            if "g" not in flags:
                break
        vi.call.require_memory(sum(map(len, pieces)))
        line = "".join([*pieces, line[done:]])
        row += line.count("\n")
        if pieces:
            counts.append(len(pieces) // 2)
            last_changed = row
        row += 1
        return line

    await _rewrite(vi, order.first, order.last, substituted)
    if not counts:
        raise Refused(f"E486: Pattern not found: {vi.needle}")
    vi.buffer.cursor = vi.first_word(last_changed)
    if sum(counts) > REPORTED_LINES:
        vi.message = f"{sum(counts)} substitutions on {counted(len(counts), 'line')}"


def _expanded(template: str, found: Match) -> str:
    def piece(special: re.Match[str]) -> str:
        if (code := special[1] or "0") in "0123456789":
            return (found[int(code)] if int(code) <= len(found.groups()) else "") or ""
        return {"r": "\n", "t": "\t"}.get(code, code)

    return re.sub(r"&|\\(.)", piece, template)


@_command("g[lobal]", "v[global]")
async def _global(vi: Vi, order: Order) -> None:
    source, command = _fields(order.argument, 2)
    pattern, wanted = vi.pattern(source), order.name == "global" and not order.force
    if re.match(r"[^a-z]*[gv]", command):
        raise Refused("E147: Cannot do :global recursive with a range")
    first, last = (order.first, order.last) if order.has_range else (0, vi.last_row)
    rows, lines, message = [], vi.last_row + 1, vi.message
    for row, line in enumerate(vi.buffer.text.split("\n")[first : last + 1], first):
        rows += [row] * (pattern.test(line) == wanted)
        await vi.call.checkpoint()
    if not rows:
        raise Refused(f"Pattern not found: {vi.needle}")
    for row in rows:
        vi.buffer.cursor = vi.first_word(row + vi.last_row + 1 - lines)
        await run(vi, command)
        await vi.call.checkpoint()
    vi.report(lines)
    vi.message = vi.message or message


@_command("r[ead]")
async def _read(vi: Vi, order: Order) -> None:
    if order.force or order.argument.startswith("!"):
        text = await _output(vi, order.argument.removeprefix("!"), "")
        row = order.last + text.count("\n")
    else:
        text, row = await files.read(vi, order.argument or vi.name), order.last + 1
    start = vi.buffer.start_of_row(order.last + 1)
    vi.buffer.replace(start, start, text)
    vi.buffer.cursor, vi.message = vi.first_word(row), ""


@_command("!", "sh[ell]", "sor[t]")
async def _shell(vi: Vi, order: Order) -> None:
    if order.name == "shell":
        with vi.display.suspended():
            await system(vi.call, vi.call.environ.get("SHELL", "sh"))
    elif order.name == "sort" or order.has_range:
        span = vi.lines(order.first, order.last) if order.has_range else vi.lines(0, vi.last_row)
        command = "sort" + " -r" * order.force if order.name == "sort" else order.argument
        text = vi.buffer.text[span.start : span.end]
        if output := await _output(vi, command, text):
            vi.buffer.replace(span.start, span.end, output)
        else:
            vi.delete(span)
        vi.buffer.cursor = min(span.start, len(vi.buffer.text) - 1)
        if (lines := text.count("\n")) > REPORTED_LINES and order.name == "!":
            vi.message = f"{lines} lines filtered"
    else:
        await _on_terminal(vi, order.argument, None)


async def _output(vi: Vi, command: str, text: str) -> str:
    output = Collected()
    streams = {0: Collected(encode(text)), 1: output, 2: output}
    await system(vi.call, command.replace("%", vi.name), streams)
    return files.terminated(decode(bytes(output.written)))


async def _on_terminal(vi: Vi, command: str, text: str | None) -> None:
    call = vi.call
    with vi.display.suspended():
        await call.write("\n")
        streams = None if text is None else {0: Collected(encode(text))}
        status = await system(call, command.replace("%", vi.name), streams)
        await call.write(f"\nshell returned {status}\n" * bool(status) + f"\n{CONTINUE}")
        if not vi.display.pending:
            await call.stdin.read()
    vi.message = ""
