"""PCRE, which the `regex` library reads nearly as it is."""

import itertools
import math

import regex

from shellgames.posix.patterns.brackets import literal
from shellgames.posix.patterns.syntax import EXPANDED_ATOMS, PATTERN_DEPTH, PatternError

NESTED_GROUPS = 250  # as in PCRE
_TOKEN = regex.compile(
    r"\\Q(?P<quoted>.*?)(?:\\E|\Z)|\\x\{(?P<code>[0-9a-fA-F]{1,5})\}|\\[gk][{<](?P<group>\w+)[}>]"
    r"|\\[pP]\{[^}]*\}|\\.|\{(?P<least>[0-9]+),?[0-9]*\}|\{",
    regex.DOTALL,
)
_SPELLINGS = {r"\z": r"\Z", r"\e": r"\x1b", r"\E": "", r"\H": r"[^\h]", "{": r"\{"}
_MESSAGES = {
    "missing )": "missing closing parenthesis",
    "unbalanced parenthesis": "unmatched closing parenthesis",
    "unterminated character set": "missing terminating ] for character class",
    "nothing to repeat": "quantifier does not follow a repeatable item",
    "multiple repeat": "quantifier does not follow a repeatable item",
    "bad character range": "range out of order in character class",
    "bad escape (end": "\\ at end of pattern",
    "bad escape": "unrecognized character follows \\",
    "invalid group": "reference to non-existent subpattern",
    "min repeat": "numbers out of order in {} quantifier",
}


def translate_perl(source: str) -> str:
    # Verbose mode lets blanks and comments hide a count from the check below.
    if regex.search(r"\(\?[a-zA-Z0-9]*[xrVL]", source):
        raise PatternError(perl_message(""))
    steps = ({"(": 1, ")": -1}.get(each, 0) for each in regex.findall(r"\\.|[()]", source))
    if max(itertools.accumulate(steps), default=0) > NESTED_GROUPS:
        raise PatternError("parentheses are too deeply nested")
    # Taking every repeat as nested in the others overestimates, which is the safe side.
    counts = [int(each["least"][:9]) for each in _TOKEN.finditer(source) if each["least"]]
    repeated_groups = len(regex.findall(r"\)[+{]", source))
    largest = sorted(counts)[-repeated_groups - 1 :]
    nested_plus = 2 ** min(source.count(")+"), PATTERN_DEPTH)
    atoms = math.prod(each + 1 for each in largest) * nested_plus * len(source)
    if atoms > 4 * EXPANDED_ATOMS:
        raise PatternError("regular expression is too large")
    return _TOKEN.sub(_respell, source)


def perl_message(message: str) -> str:
    """Say in PCRE's words what the library complained of."""
    known = (ours for theirs, ours in _MESSAGES.items() if message.startswith(theirs))
    return next(known, "unrecognized character after (? or (?-")


def _respell(token: "regex.Match[str]") -> str:
    if token["quoted"] is not None:
        return "".join(map(literal, token["quoted"]))
    if token["code"]:
        return literal(chr(int(token["code"], 16)))
    if token["group"]:
        return f"\\g<{token['group']}>"
    return _SPELLINGS.get(token[0], token[0])
