"""grep's patterns: which lines they select, and which parts of a line they cover."""

import itertools
import re
from collections.abc import Iterable, Iterator

from shellgames.posix.errors import Failure
from shellgames.posix.patterns import Bounded, Pattern, PatternError, Syntax, compile_pattern
from shellgames.programs.call import Call
from shellgames.programs.text.inputs import line_end, paced

PATTERN_OVERHEAD_BYTES = 2048
FEW_CHARACTERS = 4096  # searched line by line sooner than a pattern is analysed
FEW_STRINGS = 16
_SYNTAXES = {"G": Syntax.BASIC, "E": Syntax.EGREP, "F": Syntax.FIXED, "P": Syntax.PERL}
_SPECIAL = re.compile(r"[][\\.*^$+?(){}|]")
_BARE_CLASS = re.compile(r"(?<![\\\[])\[:[a-z]+:\]")
_BRACKET = re.compile(r"\[\^?\]?(?:\[:[a-z]+:\]|[^]])*+\]?")


class Matcher:
    """Searches blocks of lines, each of which has its end."""

    def __init__(self, call: Call, sources: list[str], kind: str) -> None:
        self._call = call
        self._sources = sources
        self._syntax = _SYNTAXES[kind]
        self._end = line_end(call).decode()
        self._patterns: list[Pattern] = []
        plain = kind == "F" or not any(map(_SPECIAL.search, sources))
        self._literal = plain and not call.options.last_of("i", "w")
        self._whole_lines = frozenset(sources) if self._literal and "x" in call.options else None

    async def compile(self, *, extents: bool) -> None:
        """Prepare for `spans` too, if the `extents` of matches are needed."""
        if self._syntax is Syntax.PERL and len(self._sources) > 1:
            raise Failure("the -P option only supports a single pattern")
        few = len(self._sources) <= FEW_STRINGS and sum(map(len, self._sources)) < FEW_CHARACTERS
        for source in self._sources if extents or few or not self._literal else ():
            self._patterns.append(self._compile(source))
            self._call.require_memory(len(self._patterns) * (PATTERN_OVERHEAD_BYTES + len(source)))
            await self._call.checkpoint()

    async def hits(self, block: str) -> list[int]:
        """Return the indexes of the lines that match."""
        found: set[int] = set()
        if self._whole_lines is not None:
            return _indexes(map(self._whole_lines.__contains__, self.lines(block)))
        lines: list[str] = []
        for pattern in self._patterns:
            if (parts := await self._split(pattern, block)) is None:
                lines = lines or self.lines(block)
                hits = _indexes(await paced(self._call, pattern.test, lines))
            else:
                gaps = [gap.count("\n") + 1 for gap in parts[:-1:2]]
                hits = [*itertools.accumulate(gaps, initial=-1)][1:]
            if len(self._patterns) == 1:
                return hits
            found.update(hits)
            await self._call.checkpoint()
        if not self._patterns:
            lines = self.lines(block)

            def add(source: str) -> None:
                if source in block:
                    found.update([index for index, line in enumerate(lines) if source in line])

            await paced(self._call, add, self._sources)
        return sorted(found)

    async def count(self, block: str) -> int:
        if len(self._patterns) == 1 and (cut := self._cut(self._patterns[0], block)):
            return sum(map(len, await paced(self._call, cut[0].tails.findall, cut[1])))
        return len(await self.hits(block))

    async def selected(self, block: str, *, inverted: bool) -> str | None:
        """Return the lines that match, or the others, if that can be done without indexes."""
        if len(self._patterns) != 1 or not (cut := self._cut(self._patterns[0], block)):
            return None
        select = cut[0].others if inverted else cut[0].matching
        return "".join(await paced(self._call, select, cut[1]))

    async def matched_parts(self, block: str) -> str | None:
        """Return each match on a line of its own, if that can be done without `spans`."""
        pattern = self._patterns[0] if len(self._patterns) == 1 else None
        if not (pattern and (cut := self._cut(pattern, block)) and pattern.for_extents):
            return None
        found = await paced(self._call, cut[0].parts.findall, cut[1])
        return "\n".join([*filter(None, itertools.chain.from_iterable(found)), ""])

    def lines(self, block: str) -> list[str]:
        return block.split(self._end)[:-1]

    def _cut(self, pattern: Pattern, block: str) -> tuple[Bounded, list[str]] | None:
        if len(block) < FEW_CHARACTERS or self._end != "\n" or not (bounded := pattern.for_tests):
            return None
        return (bounded, pieces) if (pieces := bounded.pieces(block)) else None

    async def _split(self, pattern: Pattern, block: str) -> list[str] | None:
        """Cut a block before each line's first match, and after the end of that line."""
        if not (cut := self._cut(pattern, block)):
            return None
        parts = [""]
        for more in await paced(self._call, cut[0].tails.split, cut[1]):
            more[0] = parts.pop() + more[0]
            parts += more
        return parts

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
                in_utf8=not self._call.in_c_locale,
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


def _indexes(flags: Iterable[bool]) -> list[int]:
    return [*itertools.compress(itertools.count(), flags)]
