"""getopt."""

import re

from shellgames.posix.errors import UsageError
from shellgames.posix.options import Argument
from shellgames.programs.call import Call
from shellgames.programs.registry import program

ENHANCED = 4  # the status of `getopt -T`
DECLARED_CHARACTERS = 8192
_ARGUMENTS = {"": Argument.NONE, ":": Argument.REQUIRED, "::": Argument.OPTIONAL}


class _Reader:
    """Puts a script's options first, and spells each out. Unlike `Grammar`, it survives errors."""

    def __init__(self, letters: str, names: str, words: list[str]) -> None:
        declared = [
            *(("-", *each) for each in re.findall(r"([^:])(:?:?)", letters.lstrip("+-"))),
            *(("--", *each) for each in re.findall(r"([^\s,:]+)(:?:?)", names)),
        ]
        self._known = {dashes + name: _ARGUMENTS[colons] for dashes, name, colons in declared}
        self.pending = words[::-1]
        self.shown: list[tuple[str, bool]] = []  # each word, and whether it is a value

    def long(self, word: str) -> None:
        prefix, equals, value = word.partition("=")
        names = [prefix] if prefix in self._known else []
        names = names or [name for name in self._known if name.startswith(prefix)]
        if not names:
            raise UsageError(f"unrecognized option '{word}'")
        if names[1:]:
            rivals = " ".join(f"'{name}'" for name in names)
            raise UsageError(f"option '{word}' is ambiguous; possibilities: {rivals}")
        if equals and self._known[names[0]] is Argument.NONE:
            raise UsageError(f"option '{names[0]}' doesn't allow an argument")
        self._show(names[0], value if equals else None, f"option '{names[0]}' requires an argument")

    def is_long(self, word: str) -> bool:
        """Say whether a word with one dash is a long option, as it may be under `-a`."""
        if word in self._known:
            return False
        named = any(name.startswith(f"-{word.partition('=')[0]}") for name in self._known)
        return named or word[:2] not in self._known

    def short(self, word: str) -> None:
        name, rest = word[:2], word[2:]
        if rest and self._known.get(name, Argument.NONE) is Argument.NONE:
            self.pending.append(f"-{rest.lstrip('-') or ':'}")
        if name not in self._known:
            raise UsageError(f"invalid option -- '{name[1]}'")
        self._show(name, rest or None, f"option requires an argument -- '{name[1]}'")

    def _show(self, name: str, value: str | None, lacking: str) -> None:
        argument = self._known[name]
        if argument is Argument.REQUIRED and value is None:
            if not self.pending:
                raise UsageError(lacking)
            value = self.pending.pop()
        self.shown.append((name, False))
        if argument is not Argument.NONE:
            self.shown.append((value or "", True))


@program(
    "getopt",
    options="+a|alternative l|longoptions= n|name= o|options= q|quiet Q|quiet-output s|shell= "
    "T|test u|unquoted",
    lacks="h V",
    failure_status=2,
)
async def getopt(call: Call) -> int:
    options, words = call.options, [*call.operands]
    if "T" in options:
        return ENHANCED
    if "o" not in options and not words:
        raise UsageError("missing optstring argument")
    letters = (options.get("o", "") if "o" in options else words.pop(0))[:DECLARED_CHARACTERS]
    reader = _Reader(letters, ",".join(options.all("l"))[:DECLARED_CHARACTERS], words)
    operands = []
    while reader.pending and (word := reader.pending.pop()) != "--":
        try:
            if word.startswith("-") and word != "-":
                word = (
                    f"-{word}"
                    if "a" in options and word[1] != "-" and reader.is_long(word)
                    else word
                )
                (reader.long if word.startswith("--") else reader.short)(word)
            else:
                operands.append(word)
                if letters.startswith("+"):
                    break
        except UsageError as error:
            call.status = 1
            if "q" not in options and not letters.lstrip("+-").startswith(":"):
                call.write_error(f"{options.get('n', call.name)}: {error.message}\n")
        await call.checkpoint()
    quotes = "u" not in options and call.arguments[0].startswith("-")
    shown = [
        *reader.shown,
        ("--", False),
        *((each, True) for each in operands + reader.pending[::-1]),
    ]
    if "Q" not in options:
        await call.print(
            "".join(f" {_quoted(each) if value and quotes else each}" for each, value in shown)
        )
    return call.status


def _quoted(word: str) -> str:
    return "'" + word.replace("'", "'\\''") + "'"
