"""POSIX regular expressions and their dialects, rewritten for the `regex` library."""

from dataclasses import dataclass

import regex

from shellgames.posix.patterns.brackets import literal, read_bracket, read_c_escape
from shellgames.posix.patterns.syntax import (
    EXPANDED_ATOMS,
    PATTERN_DEPTH,
    STRAY_BYTES,
    TOO_BIG,
    PatternError,
    Syntax,
)

REPEAT_MAXIMUM = 32767
_ESCAPED_OPERATORS = {Syntax.BASIC: "(){|+?", Syntax.EMACS: "()|"}
_BARE_OPERATORS = {Syntax.BASIC: "*", Syntax.EMACS: "*+?", Syntax.AWK: "()|*+?"}
_ASSERTIONS = {"<": r"\m", ">": r"\M", "b": r"\b", "B": r"\B", "`": r"\A", "'": r"\Z"}
_GNU_ESCAPES = frozenset("<>B`'wWsS")
_INTERVAL = regex.compile(r"([0-9]*)(,?)([0-9]*)(\\?\})")


@dataclass
class _Piece:
    text: str
    atoms: int = 1
    anchor: bool = False
    repeated: bool = False
    group: bool = False


class Translation:
    def __init__(self, source: str, syntax: Syntax, *, multiline: bool, in_utf8: bool) -> None:
        self._in_utf8 = in_utf8
        self._source = source
        self._syntax = syntax
        self._multiline = multiline
        self._escaped = _ESCAPED_OPERATORS.get(syntax, "")
        self._bare = _BARE_OPERATORS.get(syntax, "(){|*+?")
        self._at = 0
        self._groups = 0
        self._closed: set[int] = set()
        self.ambiguous = False  # the first match that backtracking finds may not be the longest
        self.warnings: list[str] = []
        self.text = self._alternatives(0).text

    def _operator(self) -> str:
        """Return the operator that comes next, if one does, without taking it."""
        ahead = self._source[self._at : self._at + 2]
        if len(ahead) == 2 and ahead[0] == "\\":
            return ahead[1] if ahead[1] in self._escaped else ""
        return ahead[0] if ahead and ahead[0] in self._bare else ""

    def _take_operator(self) -> None:
        self._at += 2 if self._source[self._at] == "\\" else 1

    def _alternatives(self, depth: int) -> _Piece:
        branches = [self._branch(depth)]
        while self._operator() == "|":
            self._take_operator()
            self.ambiguous = True
            branches.append(self._branch(depth))
        atoms = sum(piece.atoms for branch in branches for piece in branch)
        if atoms > EXPANDED_ATOMS:
            raise PatternError(TOO_BIG)
        return _Piece("|".join("".join(piece.text for piece in each) for each in branches), atoms)

    def _branch(self, depth: int) -> list[_Piece]:
        pieces: list[_Piece] = []
        while self._at < len(self._source):
            operator = self._operator()
            if operator == "|" or (operator == ")" and depth):
                break
            if not operator:
                pieces.append(self._atom(first=not pieces))
                continue
            self._take_operator()
            if operator == "(":
                pieces.append(self._group(depth + 1))
            elif operator != ")":
                self._repeat(pieces, operator)
            elif self._escaped or self._syntax is Syntax.AWK:
                raise PatternError("Unmatched ) or \\)")
            else:
                pieces.append(_Piece(r"\)"))
        return pieces

    def _group(self, depth: int) -> _Piece:
        if depth > PATTERN_DEPTH:
            raise PatternError(TOO_BIG)
        self._groups += 1
        number = self._groups
        inner = self._alternatives(depth)
        if self._operator() != ")":
            raise PatternError("Unmatched ( or \\(")
        self._take_operator()
        self._closed.add(number)
        return _Piece(f"({inner.text})", inner.atoms + 1, group=True)

    def _repeat(self, pieces: list[_Piece], operator: str) -> None:
        leading = not pieces or pieces[-1].anchor
        if leading and (self._escaped or self._syntax is Syntax.GAWK):
            pieces.append(_Piece(literal(operator)))
            return
        if leading and self._syntax is not Syntax.EGREP:
            raise PatternError("Invalid preceding regular expression")
        quantifier, least = self._interval() if operator == "{" else (operator, operator == "+")
        if not quantifier:
            pieces.append(_Piece(r"\{"))
            return
        if leading:
            self.warnings.append(f"{operator.replace('{', '{...}')} at start of expression")
        if pieces:
            last = pieces.pop()
            if last.text.startswith("(?:" * PATTERN_DEPTH):
                raise PatternError(TOO_BIG)
            self.ambiguous |= last.group and operator == "?"
            text = f"(?:{last.text})" if last.repeated or last.anchor else last.text
            pieces.append(_Piece(text + quantifier, last.atoms * (least + 1), repeated=True))

    def _interval(self) -> tuple[str, int]:
        """Return the quantifier and its least count, or no quantifier for a literal brace."""
        closer = "\\}" if self._escaped else "}"
        found = _INTERVAL.match(self._source, self._at)
        if not found or found[4] != closer:
            if self._syntax in (Syntax.EGREP, Syntax.GAWK):
                return "", 0
            closed = closer in self._source[self._at :]
            raise PatternError("Invalid content of \\{\\}" if closed else "Unmatched \\{")
        least, most = (int(found[each].lstrip("0")[:9] or 0) for each in (1, 3))
        if not (found[1] or found[2]) or (found[3] and least > most):
            raise PatternError("Invalid content of \\{\\}")
        if max(least, most) > REPEAT_MAXIMUM:
            raise PatternError(TOO_BIG)
        self._at = found.end()
        return f"{{{least}{found[2]}{most if found[3] else ''}}}", least

    def _atom(self, *, first: bool) -> _Piece:
        character = self._source[self._at]
        self._at += 1
        if character == "\\":
            return self._escape()
        if character == "[":
            escapes = self._syntax in (Syntax.AWK, Syntax.GAWK)
            text, self._at = read_bracket(self._source, self._at, escapes=escapes)
            return _Piece(text.replace("[^", f"[^{STRAY_BYTES}", 1) if self._in_utf8 else text)
        if character == "^" and (first or not self._escaped):
            return _Piece("^" if self._multiline else r"\A", anchor=True)
        if character == "$":
            last = self._at == len(self._source) or self._operator() in (")", "|")
            if last or not self._escaped:
                return _Piece("$" if self._multiline else r"\Z", repeated=True)
        if character == "." and self._in_utf8:
            return _Piece(f"[^{STRAY_BYTES}{literal(chr(10)) * self._multiline}]")
        return _Piece("." if character == "." else literal(character))

    def _escape(self) -> _Piece:
        ahead = self._source[self._at : self._at + 1]
        if self._syntax is Syntax.GAWK and ahead == "y":
            self._at += 1
            return _Piece(r"\b", repeated=True)
        if self._syntax is Syntax.AWK or (
            self._syntax is Syntax.GAWK and ahead not in _GNU_ESCAPES
        ):
            character, self._at = read_c_escape(self._source, self._at - 1)
            return _Piece(literal(character))
        if self._at == len(self._source):
            raise PatternError("Trailing backslash")
        character = self._source[self._at]
        self._at += 1
        if character in "123456789":
            if int(character) not in self._closed:
                raise PatternError("Invalid back reference")
            return _Piece(f"\\g<{character}>")
        if character in _ASSERTIONS:
            return _Piece(_ASSERTIONS[character], repeated=True)
        return _Piece(f"\\{character}" if character in "wWsS" else literal(character))
