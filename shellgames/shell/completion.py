"""What the Tab key offers: commands, paths and variables."""

import re
from typing import TYPE_CHECKING

from shellgames.posix import globbing
from shellgames.shell.builtins.registry import builtin_names
from shellgames.shell.quoting import backslash_quoted
from shellgames.shell.syntax.tokens import KEYWORDS

if TYPE_CHECKING:
    from shellgames.shell import Shell

CANDIDATES = 2000
SEARCHED_DIRECTORIES = 32
_CONSIDERED_CHARACTERS = 4096
_WORD = re.compile(r"""(?:\\.|[^\s;&|<>()=:`"'])+""")
_COMMAND_EXPECTED = re.compile(r"(?:\A|[;&|({`])\s*(?:\w+=\S*\s+)*\Z")
_VARIABLE = re.compile(r"\$(\w*)")


def complete(shell: "Shell", text: str) -> tuple[int, list[str]]:
    words = [*_WORD.finditer(text, max(0, len(text) - _CONSIDERED_CHARACTERS))]
    start = words[-1].start() if words and words[-1].end() == len(text) else len(text)
    word = globbing.unescape(text[start:])
    if variable := _VARIABLE.fullmatch(word):
        names = [f"${name} " for name in shell.variables.table if name.startswith(variable[1])]
    elif "/" not in word and _COMMAND_EXPECTED.search(text[max(0, start - 200) : start]):
        names = [f"{name} " for name in command_names(shell) if name.startswith(word)]
        names = names or _paths(shell, word)
    else:
        names = _paths(shell, word)
    return start, sorted(set(names))[:CANDIDATES]


def command_names(shell: "Shell") -> list[str]:
    names = [*shell.aliases, *KEYWORDS, *shell.functions, *builtin_names(shell)]
    search_path = (shell.variables.get("PATH") or "").split(":", SEARCHED_DIRECTORIES)
    for directory in search_path:
        names += names_in(shell, directory)[:CANDIDATES]
    return names


def names_in(shell: "Shell", directory: str) -> list[str]:
    try:
        return shell.process.files.list(directory or ".")
    except OSError:
        return []


def _paths(shell: "Shell", word: str) -> list[str]:
    head, slash, prefix = word.rpartition("/")
    typed = directory = head + slash
    if typed.startswith("~/"):
        directory = (shell.variables.get("HOME") or "") + typed[1:]
    matching = [name for name in names_in(shell, directory) if name.startswith(prefix)]
    return [
        backslash_quoted(typed + name).removeprefix("\\" * typed.startswith("~"))
        + ("/" if shell.process.files.is_directory(directory + name) else " ")
        for name in matching[:CANDIDATES]
    ]
