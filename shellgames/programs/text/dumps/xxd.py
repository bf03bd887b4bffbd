"""xxd."""

import re

from shellgames.kernel.streams import Stream
from shellgames.posix.errors import Failure, Unsupported
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.dumps.rows import Dump, parse_offset, visible
from shellgames.programs.text.inputs import (
    each_record,
    fixed_blocks,
    open_each,
    redirected,
    required_input,
    slices,
)

MOST_COLUMNS = 256
_LONG_NAMES = ("cols", "groupsize", "len", "seek", "skip", "offset")
_DUMPED_LINE = re.compile(rb"\s*+([0-9a-fA-F]{1,15})[: ]\s*+((?:[0-9a-fA-F]{2} ?){0,256})")


def _parse(arguments: list[str]) -> tuple[dict[str, int], list[str], str | None]:
    words, options, variable = list(arguments), {}, None
    while words and words[0].startswith("-") and words[0] != "-":
        name = words.pop(0).lstrip("-")
        if name[:1] in tuple("cglso"):
            attached = "" if any(each.startswith(name) for each in _LONG_NAMES) else name[1:]
            text = attached or "".join(words[:1])
            del words[: not attached]
            found = re.match("-?[0-9]{1,18}", parse_offset(text.lstrip("+")))
            options[name[0]] = int(found[0]) if found else 0
        elif name in ("n", "name") and words:
            variable = words.pop(0)
        elif name[:1] in tuple("abdeipruC"):
            options[name[0]] = 1
        elif name:
            raise Unsupported("")
    return options, words, variable


@program(
    "xxd",
    failure_status=2,
    short_name=True,
    files_only=True,
)
async def xxd(call: Call) -> int:
    options, paths, variable = _parse(call.arguments)
    source, target = [*paths, "-", "-"][:2]
    async with (
        required_input(call, source, "{bare}") as stream,
        redirected(call, None if target == "-" else target, "{bare}"),
    ):
        if "r" in options:
            width = max(0, options.get("c", 0))
            await (_read_plain(call, stream) if "p" in options else _read_dump(call, stream, width))
        else:
            if options.get("s", 0) < 0:
                options["s"] = max(options["s"] + (stream.inode.size if stream.inode else 0), 0)
            call.stdin = stream
            variable = re.sub(r"\W", "_", variable or ("" if source == "-" else source))
            variable = "__" * variable[:1].isdigit() + variable
            await _dump(call, options, variable.upper() if "C" in options else variable)
    return 0


async def _dump(call: Call, options: dict[str, int], variable: str | None) -> None:
    style = next((each for each in reversed(options) if each in "pibe"), "")
    width = options.get("c") or {"p": 30, "i": 12, "b": 6}.get(style, 16)
    if width < 0 or (width > MOST_COLUMNS and style != "p"):
        raise Failure(f"invalid number of columns (max. {MOST_COLUMNS}).", 1)
    unbroken = style == "p" and (options.get("c") == 0 or width > 4096)
    group = min(max(options.get("g", {"b": 1, "e": 4}.get(style, 2)), 0) or width, width)
    cell = "{:08b}" if style == "b" else "{:02X}" if "u" in options else "{:02x}"
    start, shift = options.get("s", 0), options.get("o", 0)

    def show(offset: int, row: bytes) -> str:
        if style == "p":
            return (row.hex().upper() if "u" in options else row.hex()) + "\n" * (not unbroken)
        if style == "i":
            return (
                ",\n" * (offset > start)
                + "  "
                + ", ".join(f"0x{cell.format(each)}" for each in row)
            )
        if style == "b":
            text = " ".join("".join(map(cell.format, each)) for each in slices(row, group))
        elif style == "e":
            text = " ".join(each[::-1].hex().rjust(2 * group) for each in slices(row, group))
        else:
            text = row.hex(" ", -group)
        text = text.upper() if "u" in options else text
        columns = width * len(cell.format(0)) + (width - 1) // group
        address = format(offset + shift, "08d" if "d" in options else "08x")
        return f"{address}: {text:{columns}}  {visible(row)}\n"

    dump = Dump(
        call, min(width, 4096), start, options.get("l") if options.get("l", -1) >= 0 else None
    )
    if style == "i" and variable:
        await call.print(f"unsigned char {variable}[] = {{")
    zeroes: list[str] = []  # of a run of rows that hold only those: the second, and the latest
    run = 0

    def skipping(offset: int, row: bytes) -> str:
        nonlocal run
        text = show(offset, row)
        if row == bytes(width):
            run += 1
            zeroes[min(run - 2, 1) if run > 1 else 0 :] = [text] * (run > 1)
            return text * (run == 1)
        skipped, run = "*\n" if run > 2 else "".join(zeroes[: run - 1]) * (run > 0), 0
        return skipped + text

    skips = "a" in options and style not in ("p", "i")
    await dump.write(open_each(call, ["-"]), skipping if skips else show, squeeze=False)
    if run > 1:
        await call.write("*\n" + zeroes[-1] if run > 3 else "".join(zeroes))
    if (style == "i" or unbroken) and dump.offset > start:
        await call.print("")
    if style == "i" and variable:
        suffix = "LEN" if "C" in options else "len"
        await call.print(
            "};",
            f"unsigned int {variable}_{suffix} = {dump.offset - start};",
        )


async def _read_plain(call: Call, stream: Stream) -> None:
    held = b""
    async for chunk in fixed_blocks(call, stream, 1):
        text = held + chunk.translate(None, b" \t\r\n")
        pairs = re.findall(rb"[0-9a-fA-F]{2}|[0-9a-fA-F]\Z", text)
        held = pairs.pop() if pairs and len(pairs[-1]) == 1 else b""
        await call.write(bytes.fromhex(b"".join(pairs).decode()))


async def _read_dump(call: Call, stream: Stream, width: int) -> None:
    written = 0
    async for line in each_record(call, stream):
        if found := _DUMPED_LINE.match(line):
            gap = max(int(found[1], 16) - written, 0)
            call.require_memory(gap)
            data = bytes(gap) + bytes.fromhex(found[2].decode())[: width or 16]
            written += len(data)
            await call.write(data)
