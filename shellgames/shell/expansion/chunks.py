"""The pieces of an expanded word, each marked with what may still happen to it."""

import functools
import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import TypeAlias

from shellgames.posix.errors import Killed
from shellgames.posix.text import decode, encode
from shellgames.shell.limits import FIELDS, STRING_CHARACTERS

DEFAULT_IFS = " \t\n"
WHITE_SPACE = " \t\n\r\f\v"


class Kind(Enum):
    QUOTED = auto()
    LITERAL = auto()  # unquoted in the source: a pattern, but never split
    EXPANDED = auto()  # the unquoted result of an expansion: split, and then a pattern
    BOUNDARY = auto()  # between the items of `$@`; its text joins them where nothing is split
    NO_ITEMS = auto()  # an empty `"$@"`, which takes its otherwise empty quotes with it


QUOTED, LITERAL, EXPANDED, BOUNDARY, NO_ITEMS = Kind
Chunk: TypeAlias = tuple[str, Kind]


def require_small(chunks: list[Chunk]) -> None:
    if len(chunks) > 2 * FIELDS or sum([len(text) for text, _ in chunks]) > STRING_CHARACTERS:
        raise Killed


def joined(chunks: list[Chunk], escape: Callable[[str], str] | None = None) -> str:
    """Return the text. With `escape`, what was quoted is passed through it."""
    if len(chunks) == 1 and not escape:
        return chunks[0][0]
    require_small(chunks)
    texts = [escape(text) if escape and kind is QUOTED else text for text, kind in chunks]
    return whole_characters("".join(texts))


def whole_characters(text: str) -> str:
    """Two pieces that were joined may each hold some of the bytes of one character."""
    return text if text.isascii() else decode(encode(text))


@functools.lru_cache(maxsize=32)
def separator(ifs: str) -> re.Pattern[str]:
    """Match what ends a field. Group 1 is set if that is more than white space."""
    blanks = re.escape("".join(sorted(set(ifs) & set(WHITE_SPACE))))
    others = re.escape("".join(sorted(set(ifs[:256]) - set(WHITE_SPACE))))
    blank, other = (f"[{members}]" if members else "(?!)" for members in (blanks, others))
    return re.compile(f"(?:{blank})*+({other})(?:{blank})*+|(?:{blank})++")


def split_fields(chunks: list[Chunk], ifs: str) -> Iterator[list[Chunk]]:
    field: list[Chunk] = []
    after_blank = False  # white space ended the last field, so a separator may still belong to it
    for text, kind in chunks:
        if kind is EXPANDED:
            position = 0
            for match in separator(ifs).finditer(text):
                if match.start() > position:
                    field.append((text[position : match.start()], LITERAL))
                if field or (match[1] and not after_blank):
                    yield field
                after_blank = not match[1] and (after_blank or bool(field))
                field, position = [], match.end()
            if position < len(text):
                field.append((text[position:], LITERAL))
        elif kind is BOUNDARY:
            is_blank = not ifs[:1].strip(WHITE_SPACE)  # it stands for the first of IFS
            if field or not (is_blank or after_blank):
                yield field
            field, after_blank = [], is_blank and (after_blank or bool(field))
        elif text or kind is QUOTED:
            field.append((text, kind))
    if field:
        yield field
