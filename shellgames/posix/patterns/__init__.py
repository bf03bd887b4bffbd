"""Visitors' regular expressions, with bounded compile time and bounded matching time."""

from shellgames.posix.patterns.bounded import Bounded
from shellgames.posix.patterns.pattern import Match, Pattern, compile_pattern
from shellgames.posix.patterns.syntax import PatternError, Syntax

__all__ = ["Bounded", "Match", "Pattern", "PatternError", "Syntax", "compile_pattern"]
