"""What `${name#pattern}`, `${name/pattern/new}` and `${name^^}` do to a string."""

import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import regex

from shellgames.posix import globbing
from shellgames.posix.errors import Killed
from shellgames.shell.limits import STRING_CHARACTERS

if TYPE_CHECKING:
    from shellgames.shell import Shell

_GROUP = re.compile(r"[@?*+!]\(")


@functools.lru_cache(maxsize=512)
def _compiled(pattern: str, flags: int, extended: bool, shortest: bool) -> regex.Pattern[str]:
    source = globbing.translate(pattern, extended=extended, shortest=shortest)
    return regex.compile(source, flags | regex.DOTALL)


async def _affix_length(
    shell: "Shell", text: str, pattern: str, *, suffix: bool, shortest: bool
) -> int | None:
    if not globbing.has_magic(pattern):
        plain = globbing.unescape(pattern)
        return len(plain) if (text.endswith if suffix else text.startswith)(plain) else None
    starred = globbing.STARRED.fullmatch(pattern)
    if starred and (bool(starred[1]), bool(starred[3])) == (not suffix, suffix):  # `#*/`, `%.*`
        place = (text.rfind if suffix == shortest else text.find)(starred[2])
        return None if place < 0 else len(text) - place if suffix else place + len(starred[2])
    if "extglob" in shell.shopts and _GROUP.search(pattern):
        # With alternatives, a regular expression's first match need not be the longest.
        lengths = range(len(text) + 1)
        for length in lengths if shortest else reversed(lengths):
            affix = text[len(text) - length :] if suffix else text[:length]
            if globbing.matches(pattern, affix, extended=True):
                return length
            await shell.checkpoint()
        return None
    compiled = _compiled(pattern, regex.REVERSE if suffix else 0, False, shortest)
    try:
        match = compiled.match(text, timeout=globbing.MATCH_TIMEOUT_S)
    except TimeoutError:
        raise Killed from None
    return match.end() - match.start() if match else None


async def trim(shell: "Shell", text: str, operator: str, pattern: str) -> str:
    suffix = operator[0] == "%"
    length = await _affix_length(shell, text, pattern, suffix=suffix, shortest=len(operator) == 1)
    return text if not length else text[:-length] if suffix else text[length:]


async def substitute(
    shell: "Shell", text: str, operator: str, pattern: str, replacement: Sequence[str]
) -> str:
    """Replace matches. The matched text goes between the pieces of `replacement`."""
    if operator in ("/#", "/%"):
        suffix = operator == "/%"
        folds = "nocasematch" in shell.shopts and text.isascii()
        subject, pattern = (text.lower(), pattern.lower()) if folds else (text, pattern)
        length = await _affix_length(shell, subject, pattern, suffix=suffix, shortest=False)
        if length is None:
            return text
        cut = len(text) - length if suffix else length
        head, tail = text[:cut], text[cut:]
        return head + _filled(replacement, tail) if suffix else _filled(replacement, head) + tail
    if not pattern:
        return text
    flags = regex.IGNORECASE if "nocasematch" in shell.shopts else 0
    if not flags and not globbing.has_magic(pattern):
        old = globbing.unescape(pattern)
        new, count = _filled(replacement, old), text.count(old) if operator == "//" else 1
        if len(text) + count * (len(new) - len(old)) > STRING_CHARACTERS:
            raise Killed
        return text.replace(old, new, count)
    extended = "extglob" in shell.shopts and bool(_GROUP.search(pattern))
    compiled = _compiled(pattern, flags | regex.POSIX * extended, extended, False)
    return await _replace_matches(shell, text, compiled, replacement, every=operator == "//")


async def _replace_matches(
    shell: "Shell", text: str, compiled: regex.Pattern[str], replacement: Sequence[str], every: bool
) -> str:
    pieces: list[str] = []
    position = size = 0
    try:
        while match := compiled.search(text, position, timeout=globbing.MATCH_TIMEOUT_S):
            end = max(match.end(), match.start() + 1)
            new = _filled(replacement, match[0]) + text[match.end() : end]
            pieces += [text[position : match.start()], new]
            position, size = end, size + len(new) + 1
            if size > STRING_CHARACTERS:
                raise Killed
            if not every or position >= len(text):
                break
            await shell.checkpoint()
    except TimeoutError:
        raise Killed from None
    return "".join(pieces) + text[position:]


def _filled(replacement: Sequence[str], matched: str) -> str:
    if len(matched) * (len(replacement) - 1) > STRING_CHARACTERS:
        raise Killed
    return matched.join(replacement)


async def change_case(shell: "Shell", text: str, operator: str, pattern: str = "") -> str:
    convert = {"^": str.upper, ",": str.lower, "~": str.swapcase}[operator[0]]
    head, tail = (text, "") if len(operator) == 2 else (text[:1], text[1:])
    if not pattern and head.isascii():
        return convert(head) + tail
    table = {}
    for character in set(head):
        changed = convert(character)
        if len(changed) == 1 and globbing.matches(pattern or "*", character):
            table[ord(character)] = changed
        await shell.checkpoint()
    return head.translate(table) + tail
