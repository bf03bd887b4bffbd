"""Visitors' regular expressions, with bounded compile time and bounded matching time."""

from shellgames.patterns.pattern import Match, Pattern, compile_pattern
from shellgames.patterns.syntax import PatternError, Syntax

__all__ = ["Match", "Pattern", "PatternError", "Syntax", "compile_pattern"]
