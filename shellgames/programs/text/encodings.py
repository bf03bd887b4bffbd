"""base64, base32, basenc and iconv."""

import base64
import codecs
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from shellgames.kernel.streams import Stream
from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.counts import parse_count
from shellgames.programs.text.inputs import (
    fixed_blocks,
    limit_operands,
    open_each,
    redirected,
    required_input,
    slices,
)


class _Base(NamedTuple):
    alphabet: bytes  # as a set of a regular expression
    size: int  # of a group, in bytes
    length: int  # of a group, in characters
    encode: Callable[[bytes], bytes]
    decode: Callable[[bytes], bytes]


def _binary(order: int) -> _Base:
    return _Base(
        b"01",
        1,
        8,
        lambda data: "".join(f"{byte:08b}"[::order] for byte in data).encode(),
        lambda text: bytes(int(each[::order], 2) for each in slices(text, 8)),
    )


_BASES = {
    "base64": _Base(b"A-Za-z0-9+/", 3, 4, base64.b64encode, base64.b64decode),
    "base64url": _Base(b"A-Za-z0-9_-", 3, 4, base64.urlsafe_b64encode, base64.urlsafe_b64decode),
    "base32": _Base(b"A-Z2-7", 5, 8, base64.b32encode, base64.b32decode),
    "base32hex": _Base(b"0-9A-V", 5, 8, base64.b32hexencode, base64.b32hexdecode),
    "base16": _Base(b"0-9A-F", 1, 2, base64.b16encode, base64.b16decode),
    "base2msbf": _binary(1),
    "base2lsbf": _binary(-1),
}
_OPTIONS = "d|decode i|ignore-garbage w|wrap="


@program("base64", "base32", options=_OPTIONS, files_only=True)
@program("basenc", options=f"{_OPTIONS} {' '.join(_BASES)}", lacks="z85", files_only=True)
async def base(call: Call) -> int:
    chosen = _BASES.get(call.options.last_of(*_BASES) or call.program)
    if chosen is None:
        raise UsageError("missing encoding type")
    width = parse_count(call.options.get("w", "76"), "invalid wrap size", suffixes=False)
    limit_operands(call, 1)
    async with required_input(call, call.inputs()[0], cannot_read="read error") as stream:
        if "d" in call.options:
            await _decode(call, stream, chosen)
            return 0
        column = 0
        async for block in fixed_blocks(call, stream, chosen.size):
            text = chosen.encode(block)
            if width:
                room, column = width - column, (column + len(text)) % width
                lines = [text[:room], *slices(text[room:], width)]
                text = b"\n".join(lines) + b"\n" * (not column)
            await call.write(text)
        await call.write(b"\n" * bool(column))
    return 0


async def _decode(call: Call, stream: Stream, chosen: _Base) -> None:
    ignored = re.compile(b"[^=%b]" % chosen.alphabet if "i" in call.options else b"\n")
    run = re.compile(b"([%b]*)(=*)" % chosen.alphabet)
    held = b""
    async for chunk in fixed_blocks(call, stream, 1):
        held += ignored.sub(b"", chunk)
        whole = len(held) - len(held) % chosen.length
        await _decode_groups(call, held[:whole], chosen, run)
        held = held[whole:]
    await _decode_groups(call, held, chosen, run)


async def _decode_groups(call: Call, text: bytes, chosen: _Base, run: re.Pattern[bytes]) -> None:
    """Like the real one, write all that can be made out before complaining."""
    at = 0
    while at < len(text) and (found := run.match(text, at)):
        digits, at = found[1], found.end()
        missing = -len(digits) % chosen.length
        filled = chosen.decode(digits + chosen.encode(b"\0")[:1] * missing)
        await call.write(filled[: len(digits) * chosen.size // chosen.length])
        if not digits or len(found[2]) != missing or len(digits) % chosen.length == 1:
            raise Failure("invalid input")


_CHARSET = re.compile(
    r"UTF-?(8|7|(16|32)(LE|BE)?)|(US-)?ASCII|ISO[-_]?8859-?[0-9]{1,2}|LATIN-?[1-9]|(CP|WINDOWS-|IBM)"
    r"[0-9]{3,4}|KOI8-[RU]|GBK|GB2312|GB18030|BIG5|EUC-?(JP|KR)|SHIFT[-_]JIS|SJIS"
)


def _codec(name: str) -> codecs.CodecInfo | None:
    charset = name.upper().partition("//")[0] or "UTF-8"
    charset = (
        re.sub("^(UTF-?(?:16|32))(.E)", r"\1-\2", charset) if _CHARSET.fullmatch(charset) else ""
    )
    try:
        return codecs.lookup(re.sub("^UTF-?", "UTF-", charset)) if charset else None
    except LookupError:
        return None


@program(
    "iconv",
    options="f|from-code= t|to-code= c o|output= s|silent verbose",
    lacks="l|list V usage",
    files_only=True,
)
async def iconv(call: Call) -> int:
    names = call.options.get("f", ""), call.options.get("t", "")
    source, target = map(_codec, names)
    if not source or not target:
        which = f"to `{names[1]}'" if source else f"from `{names[0]}'"
        raise Unsupported(f"conversion {which} is not supported")
    errors = "ignore" if "c" in call.options or "//IGNORE" in names[1].upper() else "strict"
    transliterate = "//TRANSLIT" in names[1].upper()
    encoder = target.incrementalencoder("replace" if transliterate else errors)
    async with redirected(call, call.options.get("o"), "cannot open output file"):
        async for _, stream in open_each(call, cannot_open="cannot open input file `{bare}'"):
            decoder, position = source.incrementaldecoder(errors), 0
            async for chunk in fixed_blocks(call, stream, 1):
                text, valid = _decoded(decoder, chunk)
                if transliterate and target.name == "ascii":
                    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
                try:
                    await call.write(encoder.encode(text))
                except UnicodeEncodeError as error:
                    await call.write(encoder.encode(text[: error.start]))
                    valid = len(source.encode(text[: error.start])[0])
                if valid < len(chunk):
                    raise Failure(f"illegal input sequence at position {position + valid}")
                position += valid
            if decoder.getstate()[0] and errors == "strict":
                raise Failure("incomplete character or shift sequence at end of buffer")
    return call.status


def _decoded(decoder: codecs.IncrementalDecoder, chunk: bytes) -> tuple[str, int]:
    """Return the text up to the first bad byte, and how many bytes that took."""
    state = decoder.getstate()
    try:
        return decoder.decode(chunk), len(chunk)
    except UnicodeDecodeError as error:
        decoder.setstate(state)
        valid = max(error.start - len(state[0]), 0)
        return decoder.decode(chunk[:valid]), valid
    except UnicodeError:  # UTF-16 without a byte order mark, which the C library reads as it is
        decoder.setstate((state[0], 0))
        return _decoded(decoder, chunk)
