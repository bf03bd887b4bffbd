"""Counts on the command line, with coreutils' suffixes and complaints."""

import re

from shellgames.posix.errors import Failure
from shellgames.posix.quoting import curly

LARGEST_COUNT = 2**64 - 1
TOO_LARGE = "Value too large for defined data type"
OUT_OF_RANGE = "Numerical result out of range"
_COUNT = re.compile(r"\s*\+?([0-9]{1,99})(?:(b)|([kKmMGTPEZY])(B|iB)?)?")


def parse_count(text: str, what: str, *, least: int = 0, suffixes: bool = True) -> int:
    """Read `12` or `9G`, or fail with `what: ‘text’`."""
    found = _COUNT.fullmatch(text)
    if not found or (not suffixes and (found[2] or found[3])):
        raise Failure(f"{what}: {curly(text)}")
    count = int(found[1]) * (512 if found[2] else 1)
    if found[3]:
        count *= (1000 if found[4] == "B" else 1024) ** ("KMGTPEZY".index(found[3].upper()) + 1)
    if not least <= count <= LARGEST_COUNT:
        raise Failure(f"{what}: {curly(text)}: {OUT_OF_RANGE if count < least else TOO_LARGE}")
    return count


def is_number(text: str) -> bool:
    """Tell whether `text` is ASCII digits, and few enough to convert at once."""
    return text.isascii() and text.isdigit() and len(text) < 100
