"""sort's `-k`: which part of a line counts, and in which order."""

import contextlib
import hashlib
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

from shellgames.posix.errors import Failure
from shellgames.posix.quoting import curly
from shellgames.programs.formats import version_key

ORDER_LETTERS = "bdfghiMnRrV"
Rank: TypeAlias = Callable[[bytes], Any]

_POSITION = re.compile(r"([0-9]{0,18})(?:(\.)([0-9]{0,18}))?([bdfghiMnRrV]*)(.*)", re.DOTALL)
_NUMERIC = re.compile(rb"[ \t]*+(-?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(.?)")
_GENERAL = re.compile(
    rb"\s*+(?:(?P<hex>[-+]?0x[0-9a-f]{1,99})|[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan))",
    re.I,
)
_MONTHS = b"JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split()
_UNPRINTABLE = bytes([*range(32), *range(127, 256)])
_NOT_DICTIONARY = bytes(
    each for each in range(256) if not re.match(rb"[a-zA-Z0-9 \t]", bytes([each]))
)
_FLOAT_DIGITS = 15  # what a float holds exactly


@dataclass
class Key:
    letters: str = ""  # `b` is for the start, `B` for the end
    start_field: int = 0
    start_character: int = 0
    end_field: int | None = None
    end_character: int = 0


def parse_key(spec: str) -> Key:
    start, comma, end = spec.partition(",")
    field, character, letters = _position(spec, start, "at field start", start + comma + end)
    if character == 0:
        raise Failure(f"character offset is zero: invalid field specification {curly(spec)}")
    key = Key(letters, field - 1, (character or 1) - 1)
    if comma:
        field, character, letters = _position(spec, end, "after ','", end)
        key.end_field, key.end_character = field - 1, character or 0
        key.letters += letters.replace("b", "B")
    return key


def _position(spec: str, text: str, where: str, rest: str) -> tuple[int, int | None, str]:
    found = _POSITION.fullmatch(text)
    assert found is not None
    if not found[1]:
        raise Failure(f"invalid number {where}: invalid count at start of {curly(rest)}")
    if int(found[1]) == 0:
        raise Failure(f"field number is zero: invalid field specification {curly(spec)}")
    if found[2] and not found[3]:
        after = curly(rest[found.end(2) :])
        raise Failure(f"invalid number after '.': invalid count at start of {after}")
    if found[5]:
        raise Failure(f"stray character in field spec: invalid field specification {curly(spec)}")
    return int(found[1]), int(found[3]) if found[2] else None, found[4]


class Column(NamedTuple):
    """Gives, for each of some lines, a value that sorts as the key does."""

    values: Callable[[list[bytes]], list[Any]]
    reverse: bool
    is_slow: bool = False  # to make or to compare


def column(key: Key, separator: bytes | None) -> Column:
    kinds = set(key.letters) & set("ghMn")
    if len(kinds) + bool(set(key.letters) & set("VRdi")) > 1:
        letters = "".join(each for each in "dfghiMnRV" if each in key.letters)
        raise Failure(f"options '-{letters}' are incompatible")
    extract, clean = _extractor(key, separator), _cleaner(key.letters)
    letter = next((each for each in "nghMRV" if each in key.letters), "")
    salt = os.urandom(8)

    def values(lines: list[bytes]) -> list[Any]:
        texts = extract(lines) if extract else lines
        texts = [*map(clean, texts)] if clean else texts
        if letter == "n":
            return _numbers(texts)
        if letter == "R":
            return [hashlib.blake2b(salt + each, digest_size=8).digest() for each in texts]
        return [*map(_ORDERS[letter], texts)] if letter else texts

    return Column(values, "r" in key.letters, letter in _ORDERS)


def _extractor(key: Key, separator: bytes | None) -> Callable[[list[bytes]], list[bytes]] | None:
    if not (key.start_field or key.start_character or "b" in key.letters) and key.end_field is None:
        return None
    if separator is None:
        field, skipped = rb"[ \t]*+[^ \t]*+", rb"[ \t]*+[^ \t]++|[ \t]++"
    else:
        field = b"[^%b]*+" % re.escape(separator)
        skipped = b"%b.|.++" % field

    def position(fields: int, blanks: bool, characters: int, tail: bytes = b"") -> bytes:
        counts = min(fields, 1 << 30), rb"[ \t]*+" * blanks, min(characters, 1 << 30)
        return b"(?:%b){0,%d}+%b.{0,%d}+%b" % (skipped, *counts, tail)

    start = position(key.start_field, "b" in key.letters, key.start_character)
    end = b".*"
    if key.end_field is not None:
        whole = b"" if key.end_character else field
        end = position(key.end_field, "B" in key.letters and not whole, key.end_character, whole)
    if key.end_field is None or (
        key.end_field == key.start_field and not (key.start_character or key.end_character)
    ):
        rest = b".*" if key.end_field is None else field
        match: Callable[[bytes], Any] = re.compile(b"%b(%b)" % (start, rest), re.DOTALL).match
        return lambda lines: [found[1] for found in map(match, lines)]
    around: Callable[[bytes], Any] = re.compile(b"(?=(%b))%b" % (start, end), re.DOTALL).match
    return lambda lines: [found[0][found.end(1) :] for found in map(around, lines)]


def _cleaner(letters: str) -> Rank | None:
    ignored = _NOT_DICTIONARY if "d" in letters else _UNPRINTABLE if "i" in letters else b""
    if not ignored:
        return bytes.upper if "f" in letters else None
    table = bytes(range(256)).upper() if "f" in letters else None
    return lambda text: text.translate(table, ignored)


def _numbers(texts: list[bytes]) -> list[Any]:
    if not b"".join(texts).translate(None, b"0123456789.- \t"):
        with contextlib.suppress(ValueError):
            if max(map(len, texts)) <= _FLOAT_DIGITS:
                return [*map(float, texts)]
    return [*map(_numeric, texts)]


def _numeric(text: bytes) -> float | Decimal:
    found = _NUMERIC.match(text)
    if not found:
        return 0.0
    digits = found[1]
    return float(digits) if len(digits) <= _FLOAT_DIGITS else Decimal(digits.decode())


def _general(text: bytes) -> tuple[int, float]:
    found = _GENERAL.match(text)
    if not found:
        return 0, 0
    value = int(found[0], 16) if found["hex"] else float(found[0])
    return (1, 0) if math.isnan(value) else (2, value)


def _human(text: bytes) -> tuple[int, float | Decimal]:
    found, value = _NUMERIC.match(text), _numeric(text)
    unit = b"KMGTPEZY".find(found[2].replace(b"k", b"K")) + 1 if found and found[2] else 0
    return unit * ((value > 0) - (value < 0)), value


def _month(text: bytes) -> int:
    name = text.lstrip(b" \t")[:3].upper()
    return _MONTHS.index(name) + 1 if name in _MONTHS else 0


_ORDERS: dict[str, Rank] = {
    "g": _general,
    "h": _human,
    "M": _month,
    "V": version_key,
}
