"""A compiled pattern, each of whose searches ends soon or kills the process that asked."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import regex

from shellgames.posix.errors import Killed
from shellgames.posix.patterns.bounded import Bounded, Unbounded
from shellgames.posix.patterns.brackets import literal
from shellgames.posix.patterns.perl import perl_message, translate_perl
from shellgames.posix.patterns.posix import Translation
from shellgames.posix.patterns.syntax import PATTERN_CHARACTERS, TOO_BIG, PatternError, Syntax

Match: TypeAlias = "regex.Match[str] | re.Match[str]"

SEARCH_S = 0.05  # CPU time for one search, during which the event loop stands still
SEARCH_S_PER_CHARACTER = 2e-8  # so that an honest scan of a very long line can finish
CACHED_PATTERNS = 64
SEARCHES_BEFORE_ANALYSIS = 100  # which take about as long as it does


class Pattern:
    """Searches do not yield, so a loop over them has to checkpoint between them."""

    def __init__(self, text: str, flags: int, ambiguous: bool, warnings: Sequence[str]) -> None:
        self._first = regex.compile(text, flags, cache_pattern=False)
        self._ambiguous = ambiguous
        self.groups = self._first.groups
        self.is_empty = not text
        self.warnings = warnings
        self._searches = 0
        self._tester: Bounded | None = None
        self._finder: Bounded | None = None

    @functools.cached_property
    def for_tests(self) -> Bounded | None:
        """A quicker form, if there is one, that tells whether and where a match begins."""
        with contextlib.suppress(Unbounded):
            return Bounded(self._first.pattern, self._first.flags)
        return None

    @functools.cached_property
    def for_extents(self) -> Bounded | None:
        """The same, if it also tells where a match ends."""
        bounded = self.for_tests
        return bounded if bounded and (bounded.first_is_longest or not self._ambiguous) else None

    def finder(self, text: str) -> re.Pattern[str] | None:
        """Return the quicker form, once it has paid to make one, if `text` is within its reach."""
        bounded = self._finder
        return bounded.text if bounded and bounded.fits(text) else None

    @functools.cached_property
    def _longest(self) -> "regex.Pattern[str]":
        """Trying every alternative is slow, so it is done only where the extent can differ."""
        if not self._ambiguous:
            return self._first
        flags = self._first.flags | regex.POSIX
        return regex.compile(self._first.pattern, flags, cache_pattern=False)

    def test(self, text: str) -> bool:
        """Tell whether there is a match anywhere."""
        bounded = self._tester
        if bounded and len(text) <= bounded.reach and (text.isascii() or bounded.fits(text)):
            return bounded.text.search(text) is not None
        return self._in_time(self._first.search, text, 0) is not None

    def search(self, text: str, start: int = 0) -> "Match | None":
        """Return the leftmost and longest match."""
        if finder := self.finder(text):
            return finder.search(text, start)
        return self._in_time(self._longest.search, text, start)

    def match(self, text: str, start: int = 0) -> "Match | None":
        return self._in_time(self._longest.match, text, start)

    def fullmatch(self, text: str) -> "Match | None":
        if (bounded := self._tester) and bounded.fits(text):
            return bounded.text.fullmatch(text)
        return self._in_time(self._first.fullmatch, text, 0)

    def matches(self, text: str) -> Iterator[Match]:
        """Yield matches as `s///g` takes them: no empty one right after another."""
        start, last_end = 0, -1
        while start <= len(text) and (found := self.search(text, start)):
            begin, end = found.span()
            if end != last_end:
                yield found
            last_end = end
            start = max(end + (begin >= end), start + 1)

    def _in_time(
        self, find: "Callable[..., Match | None]", text: str, start: int
    ) -> "Match | None":
        self._searches += 1
        if self._searches == SEARCHES_BEFORE_ANALYSIS:
            self._tester, self._finder = self.for_tests, self.for_extents
        seconds = SEARCH_S + len(text) * SEARCH_S_PER_CHARACTER
        try:
            # Positional for speed: string, pos, endpos, concurrent, partial, timeout.
            return find(text, start, None, False, False, seconds)
        except (TimeoutError, MemoryError):
            raise Killed from None


@functools.lru_cache(CACHED_PATTERNS)
def compile_pattern(
    source: str,
    syntax: Syntax = Syntax.BASIC,
    *,
    ignore_case: bool = False,
    multiline: bool = False,
    whole_words: bool = False,
    whole_text: bool = False,
    in_utf8: bool = False,
) -> Pattern:
    """Compile a visitor's pattern, or raise `PatternError`.

    With `in_utf8`, a byte that is part of no character matches neither `.` nor a negated set.
    """
    if len(source) > PATTERN_CHARACTERS:
        raise PatternError(TOO_BIG)
    flags = regex.VERSION0 | (regex.IGNORECASE if ignore_case else 0)
    flags |= regex.MULTILINE if multiline else 0 if syntax is Syntax.PERL else regex.DOTALL
    flags |= regex.ASCII if syntax in (Syntax.AWK, Syntax.GAWK) else 0
    ambiguous = False
    warnings: list[str] = []
    if syntax is Syntax.PERL:
        text = translate_perl(source)
    elif syntax is Syntax.FIXED:
        text = "".join(map(literal, source))
    else:
        translation = Translation(source, syntax, multiline=multiline, in_utf8=in_utf8)
        text, ambiguous, warnings = translation.text, translation.ambiguous, translation.warnings
    if whole_text:
        text = rf"\A(?:{text})\Z"
    elif whole_words:
        text = rf"(?<!\w)(?:{text})(?!\w)"
    try:
        return Pattern(text, flags, ambiguous, warnings)
    except regex.error as error:
        raise PatternError(perl_message(str(error))) from None
    except (RecursionError, OverflowError, ValueError):
        raise PatternError(TOO_BIG) from None
