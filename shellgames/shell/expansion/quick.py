"""Most words only put variables and sums into text. Each such word becomes a plain function.

The function gives None whenever the full expansion is needed after all, and by then it has changed
nothing. That is why arithmetic, which can assign, may only be a word's last expansion.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

from shellgames.shell.expansion.chunks import DEFAULT_IFS, whole_characters
from shellgames.shell.limits import STRING_CHARACTERS
from shellgames.shell.special import COMPUTED
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.tree import Part, Word

if TYPE_CHECKING:
    from shellgames.shell import Shell

Quick: TypeAlias = Callable[["Shell"], str | None]
_PARTS = 16
_IS_ONE_FIELD = re.compile(r"[^ \t\n*?\[({]{1,4096}").fullmatch


def never(shell: "Shell") -> None:
    return None


def as_string(word: Word) -> Quick:
    """Return a function for the word's value where nothing is split."""
    if word.as_string is None:
        literal = word.literal
        word.as_string = (
            _joiner([*_flattened(word.parts)]) if literal is None else lambda _: literal
        )
    return word.as_string


def as_field(word: Word) -> Quick:
    """Return a function for the word's value as an argument, if that is exactly one."""
    if word.as_field is None:
        word.as_field = _field(word)
    return word.as_field


def calculates(word: Word) -> bool:
    return any(isinstance(part, tree.Arithmetic) for part in _flattened(word.parts))


def _flattened(parts: Sequence[Part]) -> Iterator[Part]:
    for part in parts:
        yield from part.parts if isinstance(part, tree.DoubleQuoted) else (part,)


def _field(word: Word) -> Quick:
    string = as_string(word)
    bare = [
        part
        for part in word.parts
        if not isinstance(part, tree.DoubleQuoted)
        and not (isinstance(part, tree.Text) and (part.quoted or _IS_ONE_FIELD(part.value)))
    ]
    if string is never or word.literal is not None or not bare:
        return string
    if calculates(word) and len(word.parts) > 1:
        return never

    def field(shell: "Shell") -> str | None:
        ifs = shell.variables.table.get("IFS")
        if ifs is not None and ifs.value != DEFAULT_IFS:
            return None
        text = string(shell)
        return text if text and (text.isalnum() or _IS_ONE_FIELD(text)) else None

    return field


def _joiner(parts: list[Part]) -> Quick:
    expansions = [part for part in parts if not isinstance(part, tree.Text)]
    if len(parts) > _PARTS or any(isinstance(part, tree.Arithmetic) for part in expansions[:-1]):
        return never
    pieces = [*map(_piece, parts)]
    if never in pieces or len(pieces) == 1:
        return never if never in pieces else pieces[0]

    def join(shell: "Shell") -> str | None:
        texts, size = [], 0
        for piece in pieces:
            text = piece(shell)
            if text is None or (size := size + len(text)) > STRING_CHARACTERS:
                return None
            texts.append(text)
        return whole_characters("".join(texts))

    return join


def _piece(part: Part) -> Quick:
    match part:
        case tree.Text(value=text):
            return lambda _: text
        case tree.Parameter(name=name, subscript=None, prefix="", operator=""):
            if name.isidentifier():
                return _variable(name)
            return never if name in "@*" else lambda shell: shell.special_parameter(name)
        case tree.Parameter(name=name, subscript=None, prefix="#", operator=""):
            if name.isidentifier():
                value = _variable(name)
                return lambda shell: (
                    None if (text := value(shell)) is None else str(len(shell.characters(text)))
                )
        case tree.Arithmetic(expression=tree.Word(literal=str(text))):
            return lambda shell: str(shell.calculate(text))
        case tree.Arithmetic(expression=word) if "[" not in word.source:
            inner = as_string(word)
            if inner is not never:
                return lambda shell: (
                    None if (text := inner(shell)) is None else str(shell.calculate(text))
                )
    return never


def _variable(name: str) -> Quick:
    is_computed = name in COMPUTED

    def value(shell: "Shell") -> str | None:
        variable = shell.variables.table.get(name)
        if variable is None:
            return None if is_computed or "nounset" in shell.options else ""
        return None if "n" in variable.flags else variable.value

    return value
