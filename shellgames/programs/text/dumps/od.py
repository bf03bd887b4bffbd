"""od."""

import functools
import re
import struct
from collections.abc import Callable
from typing import Literal, NamedTuple

from shellgames.posix.errors import Failure
from shellgames.posix.options import Options
from shellgames.posix.quoting import curly
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.counts import parse_count
from shellgames.programs.text.dumps.rows import Dump, c_character, parse_offset, visible
from shellgames.programs.text.inputs import open_each, slices

MOST_TYPES = 16
_SHORTHANDS = {
    "a": "a",
    "b": "o1",
    "c": "c",
    "d": "u2",
    "f": "f4",
    "h": "x2",
    "i": "d4",
    "l": "d8",
    "o": "o2",
    "s": "d2",
    "x": "x2",
    "B": "o2",
    "D": "u4",
    "O": "o4",
    "e": "f8",
    "F": "f8",
    "H": "x4",
    "X": "x4",
    "I": "d8",
    "L": "d8",
}
_TYPE = re.compile(r"(?:([ac])|([doux])([1248CSIL]?)|(f)([48FD]?))(z?)")
_SIZES = {"C": 1, "S": 2, "I": 4, "L": 8, "F": 4, "D": 8}
_CONTROLS = (
    "nul soh stx etx eot enq ack bel  bs  ht  nl  vt  ff  cr  so  si "
    "dle dc1 dc2 dc3 dc4 nak syn etb can  em sub esc  fs  gs  rs  us  sp"
)
NAMES = dict(enumerate(_CONTROLS.split())) | {127: "del"}
_ADDRESSES = {"o": "{:07o}", "d": "{:07d}", "x": "{:06x}", "n": ""}


class _Type(NamedTuple):
    size: int
    width: int  # with the space before it
    show: Callable[[bytes], str]
    with_text: bool


def _parse_types(text: str, order: Literal["little", "big"]) -> list[_Type]:
    if stray := _TYPE.sub("", text):
        raise Failure(f"invalid character '{stray[0]}' in type string {curly(text)}")
    types = (_type(found, order) for found in _TYPE.finditer(text[:64]))
    return [each._replace(show=functools.lru_cache(256)(each.show)) for each in types]


def _type(found: re.Match[str], order: Literal["little", "big"]) -> _Type:
    kind, given, with_text = found[1] or found[2] or found[4], found[3] or found[5], bool(found[6])
    if kind == "c":
        return _Type(1, 4, lambda data: c_character(data[0]), with_text)
    if kind == "a":
        return _Type(1, 4, lambda data: NAMES.get(data[0] & 127, chr(data[0] & 127)), with_text)
    size = int(_SIZES.get(given, given or (8 if kind == "f" else 4)))
    if kind == "f":
        code = "<>"[order == "big"] + "fd"[size == 8]
        return _Type(size, 16 if size == 4 else 25, lambda data: _shortest(code, data), with_text)
    largest = -(1 << 8 * size - 1) if kind == "d" else (1 << 8 * size) - 1
    digits = len(format(largest, kind.replace("u", "d")))
    layout = f"0{digits}{kind}" if kind in "ox" else "d"
    return _Type(
        size,
        digits + 1,
        lambda data: format(int.from_bytes(data, order, signed=kind == "d"), layout),
        with_text,
    )


def _shortest(code: str, data: bytes) -> str:
    (value,) = struct.unpack(code, data)
    least, most, smallest_normal = (6, 9, 2**-126) if len(data) == 4 else (15, 17, 2**-1022)
    least = 1 if abs(value) < smallest_normal else least
    texts = [f"{value:.{digits}g}" for digits in range(least, most + 1)]
    fitting = (
        each for each in texts if len(data) > 4 or not 3.4028235e38 < abs(float(each)) < 1e99
    )
    return next((each for each in fitting if struct.pack(code, float(each)) == data), texts[-1])


@program(
    "od",
    options="A|address-radix= endian= j|skip-bytes= N|read-bytes= t|format= v|output-duplicates "
    f"w=?|width=? {' '.join(_SHORTHANDS)}",
    lacks="S=|strings=? traditional",
    files_only=True,
)
async def od(call: Call) -> int:
    options = call.options
    if call.operands and (
        old := re.fullmatch(r"\+([0-7]{1,18})|\+([0-9]{1,18})\.", call.operands[-1])
    ):
        start = int(old[1], 8) if old[1] else int(old[2])
        options, call.operands = Options([*options.given, ("j", str(start))]), call.operands[:-1]
    radix = options.get("A", "o")[:1]
    if radix not in _ADDRESSES:
        raise Failure(
            f"invalid output address radix '{radix}'; it must be one character from [doxn]"
        )
    specs = [
        _SHORTHANDS.get(key, value)
        for key, value in options.given
        if key == "t" or key in _SHORTHANDS
    ]
    order: Literal["little", "big"] = "big" if options.get("endian") == "big" else "little"
    types = [each for spec in specs for each in _parse_types(spec, order)][
        :MOST_TYPES
    ] or _parse_types("o2", order)
    unit = max(each.size for each in types)
    width = parse_count(options.get("w", "16") or "32", "invalid -w argument")
    if not width or width % unit:
        call.warn(f"warning: invalid width {width}; using {unit} instead")
        width = unit
    skip, length = (
        parse_count(parse_offset(options.get(each, "0")), f"invalid -{each} argument")
        for each in "jN"
    )
    columns = max(each.width * (width // each.size) for each in types)

    def show(offset: int, row: bytes) -> str:
        address = _ADDRESSES[radix].format(offset)
        return (
            address
            + f"\n{' ' * len(address)}".join(_line(each, row, width, columns) for each in types)
            + "\n"
        )

    dump = Dump(call, width, skip, length if "N" in options else None)
    await dump.write(open_each(call), show, squeeze="v" not in options)
    if dump.offset < skip and (dump.offset or not call.status):
        raise Failure("cannot skip past end of combined input")
    if radix != "n" and (dump.offset or not call.status):
        await call.print(_ADDRESSES[radix].format(dump.offset))
    return call.status


def _line(kind: _Type, row: bytes, width: int, columns: int) -> str:
    """Spread the spare columns over the fields, so that all types line up."""
    fields = width // kind.size
    spare = columns - kind.width * fields
    if not (spare or kind.with_text or len(row) % kind.size):
        parts = (row[at : at + kind.size] for at in range(0, len(row), kind.size))
        return "".join([kind.show(each).rjust(kind.width) for each in parts])
    cells = []
    for index, data in enumerate(slices(row, kind.size)):
        padding = spare * (fields - index) // fields - spare * (fields - index - 1) // fields
        cells.append(kind.show(data.ljust(kind.size, b"\0")).rjust(kind.width + padding))
    return (
        f"{''.join(cells).ljust(columns)}  >{visible(row)}<" if kind.with_text else "".join(cells)
    )
