"""POSIX bracket expressions, such as `[^a-z[:digit:]]`."""

import regex

from shellgames.posix.patterns.syntax import PatternError

UNMATCHED_BRACKET = "Unmatched [, [^, [:, [., or [="
_CLASSES = regex.compile("alnum|alpha|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit")
_C_ESCAPE = regex.compile(r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(.))", regex.DOTALL)
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


def literal(character: str) -> str:
    """Write one character so that it means itself, inside or outside a set."""
    return character if character.isalnum() else f"\\U{ord(character):08x}"


def read_c_escape(source: str, at: int) -> tuple[str, int]:
    """Return the character that the backslash at `at` begins, and where it ends."""
    found = _C_ESCAPE.match(source, at)
    if found is None:
        return "\\", at + 1
    if found[3]:
        return _CONTROLS.get(found[3], found[3]), found.end()
    return chr((int(found[1], 8) if found[1] else int(found[2], 16)) & 0xFF), found.end()


def read_bracket(source: str, at: int, *, escapes: bool) -> tuple[str, int]:
    """Translate the set whose `[` lies just before `at`; return it and where it ends."""
    parts = ["["]
    if source.startswith("^", at):
        parts.append("^")
        at += 1
    if at == len(source):
        raise PatternError("Invalid regular expression")
    first = at
    while at == first or not source.startswith("]", at):
        low, at = _read_member(source, at, escapes)
        if source.startswith("-", at) and source[at + 1 : at + 2] not in ("]", ""):
            high, at = _read_member(source, at + 1, escapes)
            if len(low) == len(high) == 1 and low <= high:
                parts.append(f"{literal(low)}-{literal(high)}")
            elif escapes:
                parts += [literal(each) if len(each) == 1 else each for each in (low, "-", high)]
            else:
                raise PatternError("Invalid range end")
        else:
            parts.append(literal(low) if len(low) == 1 else low)
    return "".join(parts) + "]", at + 1


def _read_member(source: str, at: int, escapes: bool) -> tuple[str, int]:
    """Return one character, or a class in the engine's notation."""
    if at >= len(source):
        raise PatternError(UNMATCHED_BRACKET)
    if escapes and source[at] == "\\":
        return read_c_escape(source, at)
    if not source.startswith(("[:", "[.", "[="), at):
        return source[at], at + 1
    kind = source[at + 1]
    end = source.find(f"{kind}]", at + 2)
    if end < 0:
        raise PatternError(UNMATCHED_BRACKET)
    name = source[at + 2 : end]
    if kind == ":":
        if not _CLASSES.fullmatch(name):
            raise PatternError("Invalid character class name")
        return f"[:{name}:]", end + 2
    if len(name) != 1:
        raise PatternError("Invalid collation character")
    return name, end + 2
