"""hexdump and hd, whose built-in layouts are written in their own format language."""

import re
import struct
from dataclasses import dataclass

from shellgames.posix.errors import Failure
from shellgames.posix.escapes import GNU_FORMAT, unescape
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.counts import parse_count
from shellgames.programs.text.dumps.od import NAMES
from shellgames.programs.text.dumps.rows import Dump, c_character, parse_offset, visible
from shellgames.programs.text.inputs import open_each

FORMAT_CHARACTERS = 512
_UNIT = re.compile(r'\s*+([0-9]{1,4})?\s*+(?:/\s*+([1248]))?\s*+"((?:[^"\\]|\\.)*+)"\s*+')
_CONVERSION = re.compile(r"%([-+ #0]{0,4}[0-9]{0,2}(?:\.[0-9]{1,2})?)(_[aA][dox]|_[cpu]|[cdiouxX])")
_LAYOUTS = {
    key: ['"%07.7_Ax\n"', f'"%07.7_ax " {units} "\n"']
    for key, units in {
        "": '8/2 "%04x "',
        "b": '16/1 "%03o "',
        "c": '16/1 "%3_c "',
        "d": '8/2 "  %05u "',
        "o": '8/2 " %06o "',
        "x": '8/2 "   %04x "',
    }.items()
} | {"C": ['"%08.8_Ax\n"', '"%08.8_ax  " 8/1 "%02x " "  " 8/1 "%02x " ', '"  |" 16/1 "%_p" "|\n"']}


@dataclass
class _Unit:
    count: int | None
    size: int | None
    text: str

    def size_of(self, kind: str) -> int:
        return 0 if kind[:2] in ("_a", "_A") else 1 if kind[0] in "_c" else self.size or 4

    @property
    def bytes(self) -> int:
        return sum(self.size_of(each[2]) for each in _CONVERSION.finditer(self.text))


def _parse(text: str) -> list[_Unit]:
    if len(text) > FORMAT_CHARACTERS or _UNIT.sub("", text):
        raise Failure(f"bad format {{{text}}}")
    return [
        _Unit(
            int(count) if count else None,
            int(size) if size else None,
            unescape(encode(body), GNU_FORMAT).data.decode("latin-1"),
        )
        for count, size, body in _UNIT.findall(text)
    ]


def _render(units: list[_Unit], offset: int, row: bytes) -> str:
    at, pieces = 0, []
    for unit in units:

        def convert(found: re.Match[str], unit: _Unit = unit) -> str:
            nonlocal at
            layout, kind = found.groups()
            data = row[at : at + unit.size_of(kind)]
            past_end, at = at >= len(row), at + unit.size_of(kind)
            if kind[:2] == "_A" or (kind[:2] == "_a" and not past_end):
                return f"%{layout}{kind[2]}" % (offset + at)
            if past_end:
                return " " * int(layout.partition(".")[0].lstrip("-+ #0") or 0)
            if kind == "_u":
                name = NAMES.get(data[0], chr(data[0]) if data[0] < 128 else data.hex())
                return f"%{layout}s" % {"nl": "lf", "sp": " "}.get(name, name)
            if kind[0] in "_c":
                return f"%{layout}s" % {"_c": c_character(data[0]), "_p": visible(data)}.get(
                    kind, chr(data[0])
                )
            return f"%{layout}{kind}" % int.from_bytes(
                data.ljust(unit.size_of(kind), b"\0"), "little", signed=kind in "di"
            )

        pieces += [_CONVERSION.sub(convert, unit.text) for _ in range(unit.count or 1)]
        if (unit.count or 1) > 1 and unit.text[-1:].isspace():
            pieces[-1] = pieces[-1][:-1]
    return "".join(pieces)


@program(
    "hexdump",
    "hd",
    short_name=True,
    options="b|one-byte-octal c|one-byte-char C|canonical d|two-bytes-decimal o|two-bytes-octal "
    "x|two-bytes-hex e|format= n|length= s|skip= v|no-squeezing",
    lacks="f|format-file= L|color=? h V",
    files_only=True,
)
async def hexdump(call: Call) -> int:
    given = [("C", "")] * (call.program == "hd") + list(call.options.given)
    texts = [
        text for key, value in given for text in ([value] if key == "e" else _LAYOUTS.get(key, []))
    ]
    formats = [_parse(each) for each in texts or _LAYOUTS[""]]
    closing = [each for each in formats if any("_A" in unit.text for unit in each)]
    formats = [each for each in formats if each and each not in closing]
    sizes = [sum(unit.bytes * (unit.count or 1) for unit in each) for each in formats]
    width = max([*sizes, 1])
    for units, size in zip(formats, sizes, strict=True):
        if units[-1].count is None and units[-1].bytes:
            units[-1].count = 1 + (width - size) // units[-1].bytes
    call.require_memory(
        sum(len(unit.text) * (unit.count or 1) for each in formats for unit in each) << 10
    )
    skip, length = (
        parse_count(parse_offset(call.options.get(key, "0")), f"failed to parse {what}")
        for key, what in (("s", "offset"), ("n", "length"))
    )
    dump = Dump(call, width, skip, length if "n" in call.options else None)

    def show(offset: int, row: bytes) -> str:
        if len(row) == 16 and texts == _LAYOUTS["C"]:  # the usual case, twenty times as fast
            return f"{offset:08x}  {row[:8].hex(' ')}  {row[8:].hex(' ')}  |{visible(row)}|\n"
        if len(row) == 16 and not texts:
            return f"{offset:07x}" + " %04x" * 8 % struct.unpack("<8H", row) + "\n"
        return "".join(_render(each, offset, row) for each in formats)

    await dump.write(
        open_each(call, cannot_open="{bare}", cannot_read="{bare}"),
        show,
        squeeze="v" not in call.options,
    )
    if dump.offset and closing:
        await call.write(_render(closing[-1], dump.offset, b""))
    if call.status and not any(map(call.files.probe, call.operands)):
        call.fail("all input file arguments failed")
    return call.status
