"""The dialects of regular expressions, and the limits that all of them share."""

from enum import Enum, auto

PATTERN_CHARACTERS = 8192  # compiling is one step that cannot yield
PATTERN_DEPTH = 32  # groups within groups
EXPANDED_ATOMS = 50_000  # the engine unrolls counted repeats
STRAY_BYTES = r"\U0000dc80-\U0000dcff"  # as decoded text holds those that are not UTF-8
TOO_BIG = "Regular expression too big"


class Syntax(Enum):
    BASIC = auto()
    EXTENDED = auto()  # as `regcomp` has it
    EGREP = auto()  # extended, and forgiving of stray operators
    EMACS = auto()  # the default of `find -regex`
    AWK = auto()  # mawk's: on bytes, with C escapes and without counted repeats
    GAWK = auto()  # the same, with counted repeats and GNU's escapes
    PERL = auto()
    FIXED = auto()


class PatternError(Exception):
    """The pattern is refused. `str(error)` is the wording of the C library, or of PCRE."""
