"""Parameter expansion: `$name` and every form of `${...}`."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shellgames.posix import escapes
from shellgames.posix.errors import Killed
from shellgames.posix.text import decode, encode
from shellgames.shell.assignment import ONE_KEY, REFERENCE, assign, key_of
from shellgames.shell.errors import BadExpression, ShellError, VariableError
from shellgames.shell.expansion import editing
from shellgames.shell.expansion.chunks import (
    BOUNDARY,
    EXPANDED,
    LITERAL,
    NO_ITEMS,
    QUOTED,
    Chunk,
    joined,
)
from shellgames.shell.limits import FIELDS, STRING_CHARACTERS
from shellgames.shell.listing import declaration, flag_letters, shown_key
from shellgames.shell.prompt import decode_prompt, expand_decoded
from shellgames.shell.quoting import always_quoted, double_quoted
from shellgames.shell.special import set_names
from shellgames.shell.syntax.tree import Parameter, Word
from shellgames.shell.variables import Variable

if TYPE_CHECKING:
    from shellgames.shell.expansion.words import Expander

_SPECIAL = re.compile(r"[0-9]{1,18}|[@*#?$!-]")
_AMPERSAND = re.compile(r"\\([&\\])|(&)")
_CASE_OPERATORS = {"@U": "^^", "@u": "^", "@L": ",,"}


@dataclass(slots=True)
class Value:
    name: str
    subscript: str | None = None
    variable: Variable | None = None
    text: str | None = None
    items: list[str] | None = None  # for `@` and `*`
    joins_as_star: bool = False  # where nothing is split

    @property
    def label(self) -> str:
        return (
            self.name
            if self.subscript is None
            else f"{self.name}[{self.subscript.lstrip(ONE_KEY)}]"
        )

    @property
    def starred(self) -> bool:
        return "*" in (self.name, self.subscript)


def _is_unbound(parameter: Parameter, value: Value) -> bool:
    measures_element = parameter.prefix == "#" and parameter.subscript and value.variable
    return value.text is None and value.items is None and not measures_element


class ParameterExpander:
    def __init__(self, words: "Expander") -> None:
        self._words = words
        self._shell = words.shell

    async def expand(self, parameter: Parameter, quoted: bool, chunks: list[Chunk]) -> None:
        operator = parameter.operator
        value = await self._value(parameter)
        if operator and operator[-1] in "-=?+":
            if await self._alternative(parameter, value, quoted, chunks):
                return
        elif "nounset" in self._shell.options and _is_unbound(parameter, value):
            reason = "parameter not set" if self._shell.dash else "unbound variable"
            bare = parameter.bare and not value.name.isidentifier() and not self._shell.dash
            label = f"!{parameter.name}" if parameter.prefix == "!" else "$" * bare + value.label
            raise VariableError(f"{label}: {reason}", fatal=True)
        elif parameter.prefix == "#":
            counted = value.items or self._shell.characters(value.text or "")
            counted = " ".join(counted) if value.items and self._shell.dash else counted
            value = Value("#", text=str(len(counted)))
        elif operator == ":":
            await self._slice(parameter, value)
        elif operator not in ("", "*", "@"):
            await self._edit(parameter, value)
            trims_array = operator[0] in "#%" and value.subscript and not quoted
            if trims_array and value.items and not self._shell.ifs:
                # Bash 5.2 joins these, and lets the mark that it puts before a space escape.
                marked = " ".join([item.replace(" ", "\x01 ") for item in value.items])
                value.text, value.items = marked, None
        self._emit(value, quoted, chunks)

    def _emit(self, value: Value, quoted: bool, chunks: list[Chunk]) -> None:
        kind = QUOTED if quoted else EXPANDED
        if value.items is None:
            chunks.append((value.text or "", kind))
            return
        if len(chunks) + 2 * len(value.items) > 2 * FIELDS:
            raise Killed
        uses_ifs = value.starred or self._shell.dash or (value.joins_as_star and self._shell.ifs)
        glue = self._shell.characters(self._shell.ifs[:1])[:1] if uses_ifs else " "
        if quoted and value.starred:
            chunks.append((glue.join(value.items), kind))
        elif value.items:
            spread = [(glue, BOUNDARY)] * (2 * len(value.items) - 1)
            spread[::2] = [(item, kind) for item in value.items]
            chunks += spread
        elif quoted:
            chunks.append(("", NO_ITEMS))

    async def _value(self, parameter: Parameter) -> Value:
        name, variables = parameter.name, self._shell.variables
        subscript = (
            await self._words.subscript(name, parameter.subscript) if parameter.subscript else None
        )
        if parameter.prefix == "#" and subscript in ("@", "*"):
            variable = variables.find(name)
            if not (variable and variable.is_set) and "nounset" in self._shell.options:
                raise VariableError(f"{name}: unbound variable")
            count = len(variable.elements or variable.values()) if variable else 0
            return Value(name, items=[""] * count)
        if parameter.prefix == "#" and parameter.subscript and variables.find(name):
            key = key_of(self._shell, name, subscript or "")
            if key == "" or (isinstance(key, int) and key < 0):
                raise VariableError(f"{parameter.subscript.source}]: bad array subscript")
            subscript = ONE_KEY + str(key)
        if parameter.prefix != "!":
            return await self.look_up(name, subscript)
        if parameter.operator in ("*", "@"):
            names = [each for each in set_names(self._shell) if each.startswith(name)]
            if parameter.operator == "*":
                return Value("*", text=self._shell.ifs[:1].join(names))
            return Value("@", items=names, joins_as_star=True)
        if subscript in ("@", "*") and not parameter.operator:
            variable = variables.find(name)
            return Value(
                name, subscript, items=[*map(str, variable.subscripts() if variable else ())]
            )
        if (target := variables.resolve(name)) != name and subscript is None:
            return Value(name, text=target)
        return await self._indirect(await self.look_up(name, subscript))

    async def _indirect(self, pointer: Value) -> Value:
        if pointer.items:
            pointer.text = joined([(f"{item} ", QUOTED) for item in pointer.items])[:-1]
        if pointer.text is None:
            declared = pointer.variable and "n" not in pointer.variable.flags
            if declared or not pointer.name.isidentifier():
                return Value(f"!{pointer.name}")
            raise VariableError(f"{pointer.label}: invalid indirect expansion")
        if not (REFERENCE.fullmatch(pointer.text) or _SPECIAL.fullmatch(pointer.text)):
            raise VariableError(f"{pointer.text}: invalid variable name")
        return await self.look_up(*await self._words.reference(pointer.text))

    async def look_up(self, name: str, subscript: str | None) -> Value:
        shell = self._shell
        if name in ("@", "*"):
            return Value(name, items=shell.arguments)
        if not name.isidentifier():
            return Value(name, text=shell.special_parameter(name))
        if "[" in (target := shell.variables.resolve(name)):
            if subscript is not None:
                return Value(name, subscript, items=[] if subscript in ("@", "*") else None)
            name, subscript = await self._words.reference(target)
        if shell.variables.is_own_reference(name):
            shell.warn(f"warning: {name}: circular name reference")
        value = Value(name, subscript, variable := shell.variables.find(name))
        if variable and "n" in variable.flags and variable.value:
            shell.warn(f"warning: {name}: circular name reference")
            return Value(name, subscript)
        if subscript in ("@", "*"):
            value.items = variable.values() if variable else []
            await shell.checkpoint()
        elif subscript is None:
            value.text = variable.scalar() if variable else None
        else:
            key = key_of(shell, name, subscript)
            if key == "" or (isinstance(key, int) and key < 0):
                shell.warn(f"{name}: bad array subscript")
            value.text = variable.element(key) if variable else None
        return value

    async def _alternative(
        self, parameter: Parameter, value: Value, quoted: bool, chunks: list[Chunk]
    ) -> bool:
        """Handle `-`, `=`, `?` and `+`, and say whether the operand took the value's place."""
        operator, operand = parameter.operator, parameter.operands[0]
        missing = not value.items if value.items is not None else value.text is None
        if operator[0] == ":":
            missing = value.items in ([], [""]) if value.items is not None else not value.text
            if quoted and value.starred and not self._shell.ifs:
                missing = not any(value.items or ())
        elif value.items is not None and self._shell.dash:
            missing = False
        if missing == (operator[-1] == "+"):
            return False
        if operator[-1] in "-+":
            inner = await self._words.chunks(operand.parts, quoted)
            inner = [chunk for chunk in inner if chunk[1] is not NO_ITEMS]
            chunks += ((text, EXPANDED if kind is LITERAL else kind) for text, kind in inner)
            chunks += [("", QUOTED)] if quoted and not inner else []
            return True
        text = await self._words.string(operand)
        if operator[-1] == "?":
            usual = "parameter not set or null" if self._shell.dash else "parameter null or not set"
            reason = text or (usual if operator[0] == ":" else "parameter not set")
            raise VariableError(f"{value.label}: {reason}", fatal=True)
        if not value.name.isidentifier() and self._shell.dash:
            raise VariableError(f"{value.name}: bad variable name")
        if not value.name.isidentifier():
            raise VariableError(f"${value.name}: cannot assign in this way")
        try:
            assign(self._shell, value.name, text, value.subscript)
        except VariableError as error:
            error.status = 2
            raise
        value.text, value.items = (await self.look_up(value.name, value.subscript)).text, None
        return False

    async def _slice(self, parameter: Parameter, value: Value) -> None:
        if value.text is None and value.items is None:
            return
        if value.items is None or (value.variable and not value.variable.is_array):
            size = len(self._shell.characters(value.text or "".join(value.items or ())))
        else:
            indexed = value.variable and "a" in value.variable.flags
            size = value.variable.end - 1 if value.variable and indexed else len(value.items) + 1
        try:
            offset = await self._words.number(parameter.operands[0])
            lengths = parameter.operands[1:] if offset <= size else ()
            rest = [await self._words.number(each) for each in lengths]
        except BadExpression as error:
            raise ShellError(f"{value.label}: {error.message}") from None
        length = rest[0] if rest else None
        too_short = ShellError(f"{parameter.operands[-1].source}: substring expression < 0")
        if value.items is None or (value.variable and not value.variable.is_array):
            text = self._shell.characters(value.text or "".join(value.items or ()))
            start = offset + len(text) if offset < 0 else offset
            end = len(text) if length is None else length + (len(text) if length < 0 else start)
            if end < start <= len(text) and start >= 0:
                raise too_short
            value.text, value.items = decode(encode(text[start:end])) if start >= 0 else "", None
            return
        if length is not None and length < 0:
            raise too_short
        items = value.items if value.subscript else [self._shell.name, *value.items]
        if value.variable and "a" in value.variable.flags:
            offset += value.variable.end if offset < 0 else 0
            skipped = sum(int(index) < offset for index in value.variable.subscripts())
            offset = skipped if offset >= 0 else len(items)
        elif value.variable and offset > 0:  # an associative array counts from 1
            offset -= 1
        value.items = items[offset:][:length] if offset >= -len(items) else []

    async def _edit(self, parameter: Parameter, value: Value) -> None:
        operator, operands = parameter.operator, parameter.operands
        if operator == "@!":
            if value.text is not None or value.items:
                raise ShellError(f"{operands[0].source}: bad substitution", fatal=True)
            return
        if operator in ("@a", "@A", "@K", "@k") and self._describe(operator, value):
            return
        pattern = await self._words.pattern(operands[0]) if operands else ""
        if operator[0] in "^,~" and not pattern and operands[0].source.startswith(("'", '"')):
            return
        from_variable = operands and operands[0].source.startswith("$")
        if operator == "/" and from_variable and pattern.startswith(("#", "%")):
            operator, pattern = operator + pattern[0], pattern[1:]
        replacement = await self._replacement(operands[1]) if operands[1:] else [""]
        if value.items is None:
            if value.text is not None:
                value.text = await self._edited(value.text, operator, pattern, replacement)
            return
        items, size = [], 0
        for item in value.items:
            items.append(await self._edited(item, operator, pattern, replacement))
            size += len(items[-1])
            if size > STRING_CHARACTERS:
                raise Killed
            await self._shell.checkpoint()
        value.items, value.joins_as_star = items, operator[0] in "^,~@" and not value.subscript

    async def _edited(self, text: str, operator: str, pattern: str, new: list[str]) -> str:
        shell = self._shell
        operator = _CASE_OPERATORS.get(operator, operator)
        if operator[0] != "@" and (narrow := shell.characters(text)) != text:
            edited = await self._edited(narrow, operator, shell.characters(pattern), new)
            return decode(encode(edited))
        if operator[0] in "#%":
            return await editing.trim(shell, text, operator, pattern)
        if operator[0] == "/":
            return await editing.substitute(shell, text, operator, pattern, new)
        if operator[0] in "^,~":
            return await editing.change_case(shell, text, operator, pattern)
        if operator == "@E":
            return decode(escapes.unescape(encode(text), escapes.ANSI_C).data.partition(b"\0")[0])
        if operator == "@P":
            text = decode_prompt(shell, text)
            return await expand_decoded(shell, text)
        return always_quoted(shell.characters(text))

    def _describe(self, operator: str, value: Value) -> bool:
        variable = value.variable
        if variable is None:
            if operator == "@a":
                value.text, value.items = "", value.items and [""] * len(value.items)
            elif operator == "@A" and value.items:
                first, *rest = map(always_quoted, value.items)
                start = [f"set -- {first}"] if value.starred else ["set", "--", first]
                value.items = start + rest
            elif operator == "@A":
                value.text = ""
            return operator in ("@a", "@A")
        if operator == "@a":
            value.text = flag_letters(variable)
            value.items = value.items and [value.text] * len(value.items)
        elif value.items is not None and not variable.is_array:
            if operator != "@A":
                return False
            value.text, value.items = variable.value, None
            return self._describe(operator, value)
        elif value.items is not None:
            whole = declaration(value.name, variable)
            pairs = [*zip(map(str, variable.subscripts()), value.items, strict=True)]
            keyed = " ".join(f"{shown_key(key)} {double_quoted(item)}" for key, item in pairs)
            keyed += " " * ("A" in variable.flags and bool(pairs))
            flat = [each for pair in pairs for each in pair]
            words = [whole] if value.starred and self._shell.ifs else whole.split(" ", 2)
            value.items = {"@A": words, "@K": [keyed], "@k": flat}[operator]
        elif operator == "@A":
            head = f"declare -{flag_letters(variable)} " if variable.flags else ""
            tail = "" if value.text is None else f"={always_quoted(value.text)}"
            value.text = head + value.name + tail if head or tail else ""
        else:
            return False
        return True

    async def _replacement(self, word: Word) -> list[str]:
        """Return the text between the unquoted ampersands, which stand for the match."""
        pieces = [""]
        for text, kind in await self._words.chunks(word.parts):
            position = 0
            if kind is not QUOTED and "patsub_replacement" in self._shell.shopts:
                for match in _AMPERSAND.finditer(text):
                    pieces[-1] += text[position : match.start()] + (match[1] or "")
                    pieces += [""] if match[2] else []
                    position = match.end()
                    await self._shell.checkpoint()
            pieces[-1] += text[position:]
            if len(pieces[-1]) > STRING_CHARACTERS:
                raise Killed
        return pieces
