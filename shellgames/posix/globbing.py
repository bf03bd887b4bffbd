"""Shell patterns: `*`, `?`, `[...]` and bash's `@(...)` family. A backslash quotes a character."""

import functools
import re

import regex

from shellgames.posix.errors import Killed

MATCH_TIMEOUT_S = 0.25
PATTERN_CHARACTERS = 2048  # of a pattern with wildcards, since compiling cannot be interrupted
GROUP_DEPTH = 32

_MAGIC = re.compile(r"\\.|([*?]|\[[^/]+?\]|[+@!]\()", re.DOTALL)
STARRED = re.compile(r"(\*?)([^*?[(\\]+)(\*?)")  # plain text with a star at either end
_BRACKET = re.compile(r"\[([!^]?+)(\]?+(?:\[:\w+:\]|\[[.=].[.=]\]|\\.|[^\]])*+)\]", re.DOTALL)
_MEMBER = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_CLASSES = {"alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print"}
_CLASSES |= {"punct", "space", "upper", "word", "xdigit"}
_REPEATS = {"@": "", "?": "?", "*": "*", "+": "+"}


def matches(
    pattern: str,
    text: str,
    *,
    ignore_case: bool = False,
    extended: bool = False,
    pathname: bool = False,
) -> bool:
    """Match all of `text`, as fnmatch(3) does. With `pathname`, no wildcard matches a slash."""
    if pattern == "*" and not pathname:
        return True
    if not has_magic(pattern):
        plain = unescape(pattern)
        return plain.lower() == text.lower() if ignore_case else plain == text
    if not (ignore_case or pathname) and (starred := STARRED.fullmatch(pattern)):
        before, plain, after = starred.groups()
        if before and after:
            return plain in text
        return text.endswith(plain) if before else text.startswith(plain)
    compiled = compile_pattern(pattern, ignore_case, extended, pathname)
    try:
        return compiled.fullmatch(text, timeout=MATCH_TIMEOUT_S) is not None
    except TimeoutError:
        raise Killed from None


def has_magic(pattern: str) -> bool:
    """Say whether a pattern may match anything but itself."""
    return len(pattern) <= PATTERN_CHARACTERS and _has_magic(pattern)


@functools.lru_cache(maxsize=512)
def _has_magic(pattern: str) -> bool:
    return any(match[1] for match in _MAGIC.finditer(pattern))


def backslashed(text: str, characters: str) -> str:
    """Put a backslash before each backslash, and before each of `characters`."""
    for character in "\\" + characters:
        text = text.replace(character, "\\" + character)
    return text


def escape(text: str) -> str:
    return text if text.isalnum() else backslashed(text, "*?[]()|!@+^-")


def unescape(pattern: str) -> str:
    if "\\" not in pattern:
        return pattern
    pairs = pattern.replace("\\\\", "\0")  # no name or variable holds a NUL
    return (pairs[:-1].replace("\\", "") + pairs[-1]).replace("\0", "\\")


@functools.lru_cache(maxsize=512)
def compile_pattern(
    pattern: str, ignore_case: bool = False, extended: bool = False, pathname: bool = False
) -> regex.Pattern[str]:
    """Use the result with a `timeout`."""
    flags = regex.DOTALL | (regex.IGNORECASE if ignore_case else 0)
    return regex.compile(translate(pattern, extended=extended, pathname=pathname), flags)


def translate(
    pattern: str,
    *,
    extended: bool = False,
    pathname: bool = False,
    shortest: bool = False,
    depth: int = 0,
) -> str:
    """Return the source of a `regex` pattern, to be compiled with DOTALL."""
    if len(pattern) > PATTERN_CHARACTERS or depth > GROUP_DEPTH:
        raise Killed
    anything = "[^/]" if pathname else "."
    star = f"{anything}*?" if shortest else f"{anything}*"
    inner = functools.partial(
        translate, extended=extended, pathname=pathname, shortest=shortest, depth=depth + 1
    )
    pieces: list[str] = []
    index = 0
    while index < len(pattern):
        character = pattern[index]
        index += 1
        if extended and character in "@?*+!" and (group := _group(pattern, index)):
            alternatives, index = group
            choice = f"(?:{'|'.join(map(inner, alternatives))})"
            if character == "!" and "(?P<tail>" not in choice:
                # Any text, unless the choice ends where it ends and starts where it starts.
                pieces.append(rf"(?=(?P<tail>.*)){star}(?<!(?=\g<tail>\Z){choice})")
                continue
            if character == "!":  # a lookbehind cannot hold another negation
                rest = inner(pattern[index:])
                if len(rest) > PATTERN_CHARACTERS:
                    raise Killed
                return f"{''.join(pieces)}(?!{choice}{rest}\\Z){star}{rest}"
            repeat = _REPEATS[character]
            pieces.append(choice + repeat + "?" * bool(repeat and shortest))
        elif character == "*":
            if pieces[-1:] != [star]:
                pieces.append(star)
        elif character == "?":
            pieces.append(anything)
        elif character == "[" and (bracket := _BRACKET.match(pattern, index - 1)):
            pieces.append("(?!/)" * pathname + _character_set(bool(bracket[1]), bracket[2]))
            index = bracket.end()
        else:
            if character == "\\" and index < len(pattern):
                character = pattern[index]
                index += 1
            pieces.append(regex.escape(character))
    return "".join(pieces)


def _group(pattern: str, start: int) -> tuple[list[str], int] | None:
    """Return the alternatives of the `(a|b)` at `start`, and where it ends."""
    if not pattern.startswith("(", start) or pattern.find(")", start) < 0:
        return None
    alternatives, depth, begin = [], 0, start + 1
    for match in re.compile(r"\\.|[()|]", re.DOTALL).finditer(pattern, start):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if depth == 0 or (depth == 1 and match[0] == "|"):
            alternatives.append(pattern[begin : match.start()])
            begin = match.end()
        if depth == 0:
            return alternatives, begin
    return None


def _character_set(negated: bool, members: str) -> str:
    pieces = []
    for name, low, high in _MEMBER.findall(re.sub(r"\[[.=](.)[.=]\]", r"\\\1", members)):
        if name in _CLASSES:
            pieces.append(f"[:{name}:]")
        elif low and low <= (high or low):
            pieces.append(f"\\U{ord(low):08x}-\\U{ord(high or low):08x}")
    if not pieces:
        return "." if negated else "(?!)"
    return f"[{'^' * negated}{''.join(pieces)}]"
