"""Expanding words, in each of the contexts that differ: arguments, strings and patterns."""

import asyncio
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from shellgames.posix import globbing
from shellgames.posix.errors import Killed
from shellgames.shell import subshells
from shellgames.shell.assignment import ONE_KEY, Element
from shellgames.shell.errors import ParseError, ShellError, Unexpanded
from shellgames.shell.expansion.braces import expand_braces, has_braces
from shellgames.shell.expansion.chunks import (
    BOUNDARY,
    DEFAULT_IFS,
    EXPANDED,
    LITERAL,
    NO_ITEMS,
    QUOTED,
    Chunk,
    joined,
    split_fields,
)
from shellgames.shell.expansion.parameters import ParameterExpander
from shellgames.shell.expansion.pathnames import expand_pathname
from shellgames.shell.expansion.quick import as_field, as_string
from shellgames.shell.limits import FIELDS, STRING_CHARACTERS
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.parser import parse_document
from shellgames.shell.syntax.tree import Part, Word

if TYPE_CHECKING:
    from shellgames.shell import Shell

_WILDCARD = re.compile(r"[*?\[(]")
_PLAIN_WORDS = re.compile(r"[\t\n -'+->@-Z\\-~)]*")  # `str.split` finds them, and none is a pattern
_BRACE_LIST = re.compile(r"\{[^{]*?(?:,|\.\.)")
_SPLIT_AT_ONCE = 1 << 20
_BRACES_AT_ONCE = 64


class Fields(list[str]):
    """The words of one command, within the limits on their number and size."""

    _characters = 0

    def add(self, field: str) -> None:
        self._characters += len(field)
        if len(self) >= FIELDS or self._characters > 2 * STRING_CHARACTERS:
            raise Killed
        self.append(field)

    def add_all(self, fields: list[str]) -> None:
        self._characters += sum(map(len, fields))
        if len(self) + len(fields) > FIELDS or self._characters > 2 * STRING_CHARACTERS:
            raise Killed
        self.extend(fields)


class Expander:
    def __init__(self, shell: "Shell") -> None:
        self.shell = shell
        self.parameters = ParameterExpander(self)

    async def fields(self, words: Iterable[Word], into: Fields | None = None) -> Fields:
        """Expand fully, with braces, splitting and pathnames."""
        fields = Fields() if into is None else into
        shell = self.shell
        for word in words:
            if word.literal is not None:
                fields.append(word.literal)
            elif (text := (word.as_field or as_field(word))(shell)) is not None:
                fields.add(text)
                if len(fields) > 8:
                    await shell.checkpoint()
            elif "{" in word.source and "braceexpand" in shell.options and has_braces(word.parts):
                await self._add_braces(word, fields)
            else:
                await self._add_fields(word.parts, fields)
        return fields

    async def string(self, word: Word) -> str:
        """Expand to one string, as the value of an assignment is."""
        text = (word.as_string or as_string(word))(self.shell)
        return joined(await self.chunks(word.parts)) if text is None else text

    async def pattern(self, word: Word) -> str:
        if len(word.parts) == 1 and isinstance(part := word.parts[0], tree.Text):
            return globbing.escape(part.value) if part.quoted else part.value
        return joined(await self.chunks(word.parts), globbing.escape)

    async def expression(self, word: Word) -> str:
        """Expand arithmetic. What is put into a subscript is quoted, so that it stays one key."""
        if word.literal is not None or "[" not in word.source:
            return await self.string(word)
        chunks, depth = [], 0
        for text, kind in await self.chunks(word.parts):
            if kind is not EXPANDED:
                depth += text.count("[") - text.count("]")
            elif depth > 0:
                unpaired = "[]" * (text.count("[") != text.count("]"))
                text = globbing.backslashed(text, f"{unpaired}$`'\"")
            chunks.append((text, kind))
        return joined(chunks)

    async def subscript(self, name: str, word: Word) -> str:
        """An index is arithmetic, where only double quotes are removed."""
        if word.source.startswith(("'", "\\")) and "A" not in self.shell.variables.flags(name):
            return word.source
        text = await self.string(word)
        return ONE_KEY + text if text in ("@", "*") and text != word.source else text

    async def number(self, word: Word) -> int:
        return self.shell.calculate(await self.expression(word))

    async def document(self, text: str) -> str:
        """Expand text as if it were in double quotes. What does not parse stays as it is."""
        if "$" not in text and "`" not in text and "\\" not in text:
            return text
        try:
            word = parse_document(text, self.shell.dialect)
        except ParseError:
            return text
        with self.shell.deeper("expansion"):
            try:
                return await self.string(word)
            except Unexpanded as subscript:  # a prompt has no command to start again
                raise ShellError(f"{subscript.text}: bad array subscript") from None

    async def reference(self, text: str) -> tuple[str, str | None]:
        """Split `name[subscript]`, and expand the subscript."""
        name, bracket, subscript = text.partition("[")
        if not bracket:
            return name, None
        subscript = subscript[:-1]
        if subscript[:1] in ("'", '"') and subscript[1:].endswith(subscript[0]):
            if subscript[0] == "'":
                return name, subscript[1:-1]
            subscript = subscript[1:-1]
        return name, await self.document(subscript)

    async def elements(self, literal: tree.ArrayLiteral, *, associative: bool) -> list[Element]:
        elements: list[Element] = []
        fields = Fields()
        for word in literal.elements:
            start, keyed = len(fields), word.assignment
            if keyed and keyed.subscript and (associative or not has_brace_list(word)):
                subscript = await self.string(keyed.subscript)
                given = _untilded(keyed.value) if associative else keyed.value
                is_refused = associative and not subscript and keyed.value.literal is None
                fields.add("" if is_refused else await self.string(given))
                elements.append(Element(subscript, fields[-1], keyed.append, word.source))
                continue
            if associative:
                fields.add(await self.string(_untilded(word)))
            for value in (fields if associative else await self.fields([word], fields))[start:]:
                elements.append(Element(None, value))
                await self.shell.checkpoint()
        return elements

    async def chunks(self, parts: Sequence[Part], quoted: bool = False) -> list[Chunk]:
        chunks: list[Chunk] = []
        size = 0
        for part in parts:
            if isinstance(part, tree.Text):
                chunks.append((part.value, QUOTED if part.quoted else LITERAL))
                continue
            if isinstance(part, tree.Parameter):
                await self.parameters.expand(part, quoted, chunks)
            elif isinstance(part, tree.DoubleQuoted):
                inner = await self.chunks(part.parts, True)
                vanishes = ("", NO_ITEMS) in inner and not self.shell.dash
                if not vanishes or any(text or kind is BOUNDARY for text, kind in inner):
                    chunks += inner
            else:
                chunks.append(await self._chunk(part, quoted))
            size += len(chunks[-1][0]) if chunks else 0
            if size > STRING_CHARACTERS or len(chunks) > 2 * FIELDS:
                raise Killed
            if len(parts) > 2:
                await self.shell.checkpoint()
        return chunks

    async def _chunk(self, part: Part, quoted: bool) -> Chunk:
        shell, kind = self.shell, QUOTED if quoted else EXPANDED
        match part:
            case tree.Arithmetic():
                return str(await self.number(part.expression)), kind
            case tree.CommandSubstitution():
                return await subshells.capture(shell, part.body, part.line), kind
            case tree.Backquoted():
                return await subshells.capture(shell, part.text), kind
            case tree.ProcessSubstitution():
                return subshells.substitute_process(shell, part), QUOTED
            case tree.Tilde():
                return self._home(part.user), QUOTED
            case tree.ArrayLiteral():
                return f"({' '.join([await self.string(each) for each in part.elements])})", QUOTED
        assert isinstance(part, tree.BadSubstitution)
        raise ShellError("Bad substitution" if shell.dash else f"{part.source}: bad substitution")

    def _home(self, name: str) -> str:
        shell = self.shell
        variable = {"": "HOME", "+": "PWD", "-": "OLDPWD"}.get(name)
        if variable and (directory := shell.variables.get(variable)) is not None:
            return directory
        stack = [shell.cwd, *shell.directories]
        if re.fullmatch(r"[-+]?[0-9]{1,4}", name) and abs(int(name)) < len(stack):
            return stack[int(name) - name.startswith("-")]
        user = shell.process.memory.accounts.user(name or shell.process.files.credentials.uid)
        return user.home if user else f"~{name}"

    async def _add_braces(self, word: Word, fields: Fields) -> None:
        results = expand_braces(word.parts)
        at_once = _BRACES_AT_ONCE if len(word.source) < 256 else 1
        while batch := [*itertools.islice(results, at_once)]:
            for result in batch:
                if isinstance(result, str):
                    fields.add(result)
                else:
                    await self._add_fields(result, fields)
            await self.shell.checkpoint()

    async def _add_fields(self, parts: Sequence[Part], fields: Fields) -> None:
        shell = self.shell
        chunks, ifs, due = await self.chunks(parts), shell.ifs, shell.process.budget.due
        if len(chunks) == 1 and ifs == DEFAULT_IFS:
            text, kind = chunks[0]
            if kind is EXPANDED and len(text) <= _SPLIT_AT_ONCE and _PLAIN_WORDS.fullmatch(text):
                fields.add_all(text.split())
                await shell.checkpoint()
                return
        if not ifs.isascii():
            chunks = [(shell.characters(text), kind) for text, kind in chunks]
        for field in split_fields(chunks, shell.characters(ifs)):
            wild = any(kind is LITERAL and _WILDCARD.search(text) for text, kind in field)
            if not wild or not await self._add_pathnames(field, fields):
                fields.add(joined(field))
            if due():
                await asyncio.sleep(0)

    async def _add_pathnames(self, field: list[Chunk], fields: Fields) -> bool:
        """Say whether the field was replaced."""
        shell = self.shell
        if (
            "noglob" in shell.options
            or sum(len(text) for text, _ in field) > globbing.PATTERN_CHARACTERS
        ):
            return False
        pattern = joined(field, globbing.escape)
        if not globbing.has_magic(pattern):
            return False
        paths = await expand_pathname(shell, pattern)
        for path in paths:
            fields.add(path)
        if not paths and "failglob" in shell.shopts:
            raise ShellError(f"no match: {joined(field)}")
        return bool(paths) or "nullglob" in shell.shopts


def has_brace_list(word: Word) -> bool:
    texts = (part.value for part in word.parts if isinstance(part, tree.Text) and not part.quoted)
    return "{" in word.source and any(_BRACE_LIST.search(text[:4096]) for text in texts)


def _untilded(word: Word) -> Word:
    """An associative array gets `~` as it was written."""
    if "~" not in word.source:
        return word
    parts = [tree.Text(f"~{p.user}") if isinstance(p, tree.Tilde) else p for p in word.parts]
    return Word(parts, word.source)
