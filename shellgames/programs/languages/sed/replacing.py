"""What `s` puts in the place of a match."""

import re
from collections.abc import Callable

from shellgames.kernel.streams import LINE_BYTES
from shellgames.posix.errors import Killed
from shellgames.posix.patterns import Match
from shellgames.programs.languages.sed.script import Substitution

STEP_CHARACTERS = 1 << 19  # the most that one step which cannot yield may make
STEP_MATCHES = 1 << 12


def expand_replacement(replacement: list[str | int | tuple[str]], found: Match) -> str:
    result = lasting = once = ""
    for part in replacement:
        if isinstance(part, tuple):
            lasting, once = (lasting, part[0]) if part[0] in "lu" else (part[0], once)
            continue
        text = part if isinstance(part, str) else (part <= found.re.groups and found[part]) or ""
        if lasting in ("L", "U"):
            text = _recased(text, str.lower if lasting == "L" else str.upper)
        if once and text:
            text, once = _recased(text[0], str.lower if once == "l" else str.upper) + text[1:], ""
        result += text
        if len(result) > LINE_BYTES:
            raise Killed
    return result


def _recased(text: str, change: Callable[[str], str]) -> str:
    """The C library maps one character to one, so it leaves ß as it is."""
    if len(changed := change(text)) == len(text):
        return changed
    return text.translate({ord(each): change(each) for each in set(text) if not change(each)[1:]})


def longest_text(edit: Substitution) -> int:
    """Return the length up to which a text may be edited in one step."""
    weight = sum(len(each) + 1 if isinstance(each, str) else 4 for each in edit.replacement)
    return STEP_CHARACTERS // (weight + 1)


def is_plain(edit: Substitution) -> bool:
    """Tell whether it can be left to the engine, whose `g` has other rules for empty matches."""
    if not edit.pattern or edit.occurrence > 1 or {"e", "w"} & set(edit.flags):
        return False
    bounded = edit.pattern.for_extents
    return bool(bounded and not (bounded.nullable and "g" in edit.flags and edit.replacement))


def quick_replacer(edit: Substitution) -> Callable[[str], tuple[str, int] | None]:
    """Return a function that gives a line's new text and the number of changes, if it can."""
    pattern, count, parts = edit.pattern, int("g" not in edit.flags), edit.replacement
    new: str | Callable[[re.Match[str]], str]
    if all(isinstance(each, str) for each in parts):
        new = "".join(map(str, parts)).replace("\\", "\\\\")
    elif any(isinstance(each, tuple) for each in parts):
        new = lambda found: expand_replacement(parts, found)  # noqa: E731
    else:
        fill = "".join(map(_placeholder, parts)).format
        new = lambda found: fill(found[0], *found.groups(""))  # noqa: E731
    longest: int | None = None

    def replace(text: str) -> tuple[str, int] | None:
        nonlocal longest
        if not (pattern and (finder := pattern.finder(text))):
            return None
        if longest is None:
            longest = min(longest_text(edit), STEP_MATCHES) if is_plain(edit) else -1
        return finder.subn(new, text, count) if len(text) <= longest else None

    return replace


def _placeholder(part: str | int | tuple[str]) -> str:
    return part.replace("{", "{{").replace("}", "}}") if isinstance(part, str) else f"{{{part}}}"
