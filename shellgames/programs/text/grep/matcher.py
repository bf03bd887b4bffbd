"""grep's patterns: which lines they select, and which parts of a line they cover."""

import re
from collections.abc import Callable, Iterator

from shellgames.posix.errors import Failure
from shellgames.posix.patterns import Pattern, PatternError, Syntax, compile_pattern
from shellgames.programs.call import Call

PATTERN_OVERHEAD_BYTES = 2048
_SYNTAXES = {"G": Syntax.BASIC, "E": Syntax.EGREP, "F": Syntax.FIXED, "P": Syntax.PERL}
_SPECIAL = re.compile(r"[][\\.*^$+?(){}|]")
_BARE_CLASS = re.compile(r"(?<![\\\[])\[:[a-z]+:\]")
_BRACKET = re.compile(r"\[\^?\]?(?:\[:[a-z]+:\]|[^]])*+\]?")


class Matcher:
    def __init__(self, call: Call, sources: list[str], kind: str) -> None:
        self._call = call
        self._sources = sources
        self._syntax = _SYNTAXES[kind]
        self._patterns: list[Pattern] = []
        plain = kind == "F" or not any(map(_SPECIAL.search, sources))
        self._literal = plain and not call.options.last_of("i", "w")
        self._whole_lines = frozenset(sources) if self._literal and "x" in call.options else None
        # One test for each pattern, so that a long list can be interrupted.
        self.tests: list[Callable[[str], bool]] = []

    async def compile(self, *, extents: bool) -> None:
        """Prepare `tests`, and `spans` too if the `extents` of matches are needed."""
        if self._syntax is Syntax.PERL and len(self._sources) > 1:
            raise Failure("the -P option only supports a single pattern")
        for source in self._sources if extents or not self._literal else ():
            self._patterns.append(self._compile(source))
            self._call.require_memory(len(self._patterns) * (PATTERN_OVERHEAD_BYTES + len(source)))
            await self._call.checkpoint()
        if self._whole_lines is not None:
            self.tests = [self._whole_lines.__contains__]
        elif self._literal:
            self.tests = [_containing(source) for source in self._sources]
        else:
            self.tests = [pattern.test for pattern in self._patterns]

    @property
    def is_quick(self) -> bool:
        """Whether a whole block of lines can be tested between two checkpoints."""
        return self._literal

    def _compile(self, source: str) -> Pattern:
        options = self._call.options
        posix = self._syntax in (Syntax.BASIC, Syntax.EGREP)
        if posix and any(_BARE_CLASS.fullmatch(each) for each in _BRACKET.findall(source)):
            raise Failure("character class syntax is [[:space:]], not [:space:]")
        try:
            pattern = compile_pattern(
                source,
                self._syntax,
                ignore_case=options.last_of("i", "no-ignore-case") == "i",
                whole_words="w" in options,
                whole_text="x" in options,
            )
        except PatternError as error:
            raise Failure(str(error)) from None
        for warning in pattern.warnings:
            self._call.warn(f"warning: {warning}")
        return pattern

    def spans(self, line: str) -> Iterator[tuple[int, int]]:
        """Yield the leftmost and longest matches; empty ones too, as chances to checkpoint."""
        start = 0
        ahead = dict.fromkeys(self._patterns, (-1, 0))
        while ahead and start < len(line):
            for pattern, span in [*ahead.items()]:
                if span[0] < start:
                    if found := pattern.search(line, start):
                        ahead[pattern] = found.span()
                    else:
                        del ahead[pattern]
                    yield start, start
            if ahead:
                begin, end = min(ahead.values(), key=lambda span: (span[0], -span[1]))
                yield begin, end
                start = max(end, begin + 1)


def _containing(source: str) -> Callable[[str], bool]:
    return lambda line: source in line
