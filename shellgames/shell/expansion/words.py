"""Expanding words, in each of the contexts that differ: arguments, strings and patterns."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from shellgames.posix import globbing
from shellgames.posix.errors import Killed
from shellgames.shell import subshells
from shellgames.shell.assignment import Element
from shellgames.shell.errors import ParseError, ShellError
from shellgames.shell.expansion.braces import expand_braces, has_braces
from shellgames.shell.expansion.chunks import (
    EXPANDED,
    LITERAL,
    QUOTED,
    Chunk,
    joined,
    split_fields,
)
from shellgames.shell.expansion.parameters import ParameterExpander
from shellgames.shell.expansion.pathnames import expand_pathname
from shellgames.shell.limits import FIELDS, STRING_CHARACTERS
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.parser import parse_document
from shellgames.shell.syntax.tree import Part, Word

if TYPE_CHECKING:
    from shellgames.shell import Shell

_WILDCARD = re.compile(r"[*?\[(]")


class Fields(list[str]):
    """The words of one command, within the limits on their number and size."""

    _characters = 0

    def add(self, field: str) -> None:
        self._characters += len(field)
        if len(self) >= FIELDS or self._characters > 2 * STRING_CHARACTERS:
            raise Killed
        self.append(field)


class Expander:
    def __init__(self, shell: "Shell") -> None:
        self.shell = shell
        self.parameters = ParameterExpander(self)

    async def fields(self, words: Iterable[Word], into: Fields | None = None) -> Fields:
        """Expand fully, with braces, splitting and pathnames."""
        fields = Fields() if into is None else into
        for word in words:
            if word.literal is not None:
                fields.append(word.literal)
            elif (
                "{" in word.source
                and "braceexpand" in self.shell.options
                and has_braces(word.parts)
            ):
                for parts in expand_braces(word.parts):
                    await self._add_fields(parts, fields)
            else:
                await self._add_fields(word.parts, fields)
        return fields

    async def string(self, word: Word) -> str:
        """Expand to one string, as the value of an assignment is."""
        return joined(await self.chunks(word.parts)) if word.literal is None else word.literal

    async def pattern(self, word: Word) -> str:
        return joined(await self.chunks(word.parts), globbing.escape)

    async def number(self, word: Word) -> int:
        return self.shell.calculate(await self.string(word))

    async def document(self, text: str) -> str:
        """Expand text as if it were in double quotes. What does not parse stays as it is."""
        if "$" not in text and "`" not in text and "\\" not in text:
            return text
        try:
            word = parse_document(text, self.shell.dialect)
        except ParseError:
            return text
        with self.shell.deeper("expansion"):
            return await self.string(word)

    async def reference(self, text: str) -> tuple[str, str | None]:
        """Split `name[subscript]`, and expand the subscript."""
        name, bracket, subscript = text.partition("[")
        if not bracket:
            return name, None
        subscript = subscript[:-1]
        if subscript[:1] in ("'", '"') and subscript[1:].endswith(subscript[0]):
            subscript = subscript[1:-1]
        return name, await self.document(subscript)

    async def elements(self, literal: tree.ArrayLiteral) -> list[Element]:
        elements: list[Element] = []
        fields = Fields()
        for word in literal.elements:
            start = len(fields)
            if (keyed := word.assignment) and keyed.subscript:
                fields.add(await self.string(keyed.value))
                written = None
                match keyed.value.parts:
                    case [tree.Text(value=""), tree.Tilde(user=user), *_]:
                        written = f"~{user}{fields[-1].removeprefix(self._home(user))}"
                subscript = await self.string(keyed.subscript)
                elements.append(Element(subscript, fields[-1], keyed.append, written))
                continue
            for value in (await self.fields([word], fields))[start:]:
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
                chunks += await self.chunks(part.parts, True)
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
                return await subshells.capture(shell, part.body), kind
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

    async def _add_fields(self, parts: Sequence[Part], fields: Fields) -> None:
        shell = self.shell
        only = parts[0] if len(parts) == 1 else None
        if isinstance(only, tree.Text) and not _WILDCARD.search(only.value):
            fields.add(only.value)
            await shell.checkpoint()
            return
        due = shell.process.budget.due
        for field in split_fields(await self.chunks(parts), shell.ifs):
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
