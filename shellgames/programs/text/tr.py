"""tr."""

import re
import string
from collections.abc import Iterator

from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.registry import program

SET_BYTES = 1 << 16
_GRAPH = bytes(range(33, 127))
_CLASSES = {
    b"alnum": bytes(sorted((string.ascii_letters + string.digits).encode())),
    b"alpha": bytes(sorted(string.ascii_letters.encode())),
    b"blank": b"\t ",
    b"cntrl": bytes([*range(32), 127]),
    b"digit": string.digits.encode(),
    b"graph": _GRAPH,
    b"lower": string.ascii_lowercase.encode(),
    b"print": b" " + _GRAPH,
    b"punct": string.punctuation.encode(),
    b"space": b"\t\n\v\f\r ",
    b"upper": string.ascii_uppercase.encode(),
    b"xdigit": bytes(sorted(string.hexdigits.encode())),
}
_CHARACTER = rb"(?:\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)|.)"
_ITEM = re.compile(
    rb"\[:(?P<class>[^:]{0,99}):\]|\[=(?P<same>%b)=\]|\[(?P<repeated>%b)\*(?P<count>[^]\\]{0,20})\]"
    rb"|(?P<low>(?>%b))(?:-(?P<high>%b))?" % ((_CHARACTER,) * 4),
    re.DOTALL,
)
_CONTROLS = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))


@program(
    "tr", options="+c|C|complement d|delete s|squeeze-repeats t|truncate-set1", files_only=True
)
async def tr(call: Call) -> int:
    deleting, squeezing = "d" in call.options, "s" in call.options
    _check_operands(call.operands, deleting, squeezing)
    translating = len(call.operands) == 2 and not deleting
    for operand in call.operands:
        if (len(operand) - len(operand.rstrip("\\"))) % 2:
            call.warn("warning: an unescaped backslash at end of string is not portable")
        for octal in re.findall(r"\\([4-7][0-7]{2})|\\.", operand[:256]):
            if octal:
                call.warn(
                    f"warning: the ambiguous octal escape \\{octal} is being\n"
                    f"\tinterpreted as the 2-byte sequence \\0{octal[:2]}, {octal[2]}"
                )
    first = _expand(call.operands[0], None)
    if "c" in call.options:
        first = bytes(sorted(set(range(256)) - set(first)))
    last = _expand(call.operands[1], len(first)) if len(call.operands) == 2 else first
    table = _translation(call, first, last) if translating else None
    squeezed, previous = bytes(set(last)) if squeezing else b"", b""
    async for chunk in call.chunks(call.stdin):
        chunk = chunk.translate(table, first if deleting else b"")
        if squeezed:
            chunk = _squeeze(previous + chunk, squeezed)[len(previous) :]
            previous = chunk[-1:] or previous
        await call.write(chunk)
    return 0


def _squeeze(data: bytes, members: bytes) -> bytes:
    for member in members:
        one = bytes([member])
        while member in data and one * 2 in data:
            data = data.replace(one * 2, one)
    return data


def _check_operands(operands: list[str], deleting: bool, squeezing: bool) -> None:
    least, most = 1 + (deleting == squeezing), 1 + (deleting <= squeezing)
    if not operands:
        raise UsageError("missing operand")
    if len(operands) < least:
        doing = "both deleting and squeezing repeats" if squeezing else "translating"
        raise UsageError(
            f"missing operand after {curly(operands[-1])}\nTwo strings must be given when {doing}."
        )
    if len(operands) > most:
        why = "\nOnly one string may be given when deleting without squeezing repeats."
        raise UsageError(f"extra operand {curly(operands[most])}{why * (len(operands) == 2)}")


def _translation(call: Call, first: bytes, last: bytes) -> bytes:
    classes = [re.findall(r"\[:([a-z]+):\]", each) for each in call.operands]
    if set(classes[1]) - {"upper", "lower"}:
        raise Failure(
            "when translating, the only character classes that may appear in\n"
            "string2 are 'upper' and 'lower'"
        )
    if classes[1] and not {"upper", "lower"} & set(classes[0]) and "c" not in call.options:
        raise Failure("misaligned [:upper:] and/or [:lower:] construct")
    if re.search(r"\[=.+=\]", call.operands[1]):
        raise Failure("[=c=] expressions may not appear in string2 when translating")
    if "c" in call.options and classes[0] and (len(set(last)) > 1 or "t" in call.options):
        raise Failure(
            "when translating with complemented character classes,\n"
            "string2 must map all characters in the domain to one"
        )
    if "t" in call.options:
        first = first[: len(last)]
    if first and not last:
        raise Failure("when not truncating set1, string2 must be non-empty")
    return bytes.maketrans(first, last[: len(first)].ljust(len(first), last[-1:] or b" "))


def _expand(text: str, fill_to: int | None) -> bytes:
    """Spell a set out. `[x*]` makes it `fill_to` long, and is refused in the first set."""
    pieces: list[bytes] = []
    filler, size = None, 0
    for piece, fills in _items(encode(text[:SET_BYTES])):
        if fills and fill_to is None:
            raise Failure("the [c*] repeat construct may not appear in string1")
        if fills and filler is not None:
            raise Failure("only one [c*] repeat construct may appear in string2")
        if fills:
            filler = len(pieces)
        pieces.append(piece)
        if (size := size + len(piece)) > 16 * SET_BYTES:
            raise Failure("too many characters in set")
    if filler is not None and fill_to is not None:
        pieces[filler] *= max(fill_to - size + 1, 0)
    return b"".join(pieces)


def _items(text: bytes) -> Iterator[tuple[bytes, bool]]:
    for item in _ITEM.finditer(text):
        if (name := item["class"]) is not None:
            if name not in _CLASSES:
                raise Failure(f"invalid character class {curly(decode(name))}")
            yield _CLASSES[name], False
        elif item["repeated"]:
            digits = item["count"] or b"0"
            if not re.fullmatch(rb"0[0-7]*|[1-9][0-9]*", digits):
                raise Failure(f"invalid repeat count {curly(decode(digits))} in [c*n] construct")
            count = min(int(digits, 8 if digits.startswith(b"0") else 10), SET_BYTES)
            yield bytes([_byte(item["repeated"])]) * (count or 1), not count
        else:
            low = _byte(item["same"] or item["low"])
            high = _byte(item["high"]) if item["high"] else low
            if high < low:
                raise Failure(
                    f"range-endpoints of '{decode(item[0])}' "
                    "are in reverse collating sequence order"
                )
            yield bytes(range(low, high + 1)), False


def _byte(spelling: bytes) -> int:
    if len(spelling) == 1:
        return spelling[0]
    if spelling[1] in b"01234567":
        return int(spelling[1:], 8)
    return _CONTROLS.get(spelling[1], spelling[1])
