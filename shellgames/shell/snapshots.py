"""A shell at its prompt, as JSON."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from shellgames.posix.errors import Killed
from shellgames.shell.errors import ParseError
from shellgames.shell.functions import define, function_text
from shellgames.shell.history import History
from shellgames.shell.limits import SNAPSHOT_CHARACTERS
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.parser import parse_line
from shellgames.shell.syntax.scanner import Dialect
from shellgames.shell.variables import Variable

if TYPE_CHECKING:
    from shellgames.shell import Shell

FORMAT = 1
LIST_ITEMS = 500  # of the history, and of the positional parameters
_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)
_Item = TypeVar("_Item")
_PLAIN_FIELDS = ["arguments", "input_flag", "input_line", "cwd", "directories", "started"]
_PLAIN_FIELDS += ["status", "pipe_status", "last_argument", "hostname"]


def _fitting(items: Iterable[_Item], size: Callable[[_Item], int]) -> list[_Item]:
    """Leave out what would make the snapshot large, since one is taken at every prompt."""
    kept, room = [], SNAPSHOT_CHARACTERS
    for item in items:
        if (cost := size(item)) <= room:
            kept.append(item)
            room -= cost
    return kept


def take(shell: "Shell") -> bytes:
    variables: Iterable[tuple[str, Variable]] = shell.variables.table.items()
    if sum([each.size for each in shell.variables.table.values()]) > SNAPSHOT_CHARACTERS:
        variables = _fitting(variables, lambda item: item[1].size)
    definitions = _fitting(shell.functions.values(), lambda each: each.function.size)
    history: Sequence[str] = shell.history.lines[-LIST_ITEMS:]
    if sum(map(len, history)) > SNAPSHOT_CHARACTERS:
        history = _fitting(history, len)
    state = {name: getattr(shell, name) for name in _PLAIN_FIELDS} | {
        "format": FORMAT,
        "name": shell.name[:SNAPSHOT_CHARACTERS],
        "interactive": shell.interactive,
        "dash": shell.dash,
        "ash": shell.ash,
        "arguments": _fitting(shell.arguments[:LIST_ITEMS], len),
        "last_argument": shell.last_argument[:4096],
        "physical_cwd": shell.process.files.cwd,
        "umask": shell.process.files.umask,
        "resource_limits": {**shell.process.files.resource_limits},
        "options": [*shell.options],
        "shopts": [*shell.shopts],
        "traps": _fitting(shell.traps.actions.items(), lambda item: len(item[1])),
        "aliases": _fitting(shell.aliases.items(), lambda item: len(item[1])),
        "hashed": shell.hashed,
        "exported_options": [*shell.exported_options],
        "commands_read": shell.commands_read,
        "ordinary": [*shell.ordinary],
        "completions": shell.completions,
        "bindings": shell.bindings,
        "history_times": shell.history.times[-LIST_ITEMS:],
        "functions": [
            (function_text(each.function), each.source, each.flags) for each in definitions
        ],
        "history": (history, shell.history.next_number, shell.history.unsaved),
    }
    rows = [
        (name, each.flags, each.value, None if each.elements is None else (*each.elements.items(),))
        for name, each in variables
    ]
    return f'{_ENCODER.encode(state)[:-1]},"variables":{_encoded(tuple(rows))}}}'.encode()


@functools.lru_cache(maxsize=8)
def _encoded(variables: tuple[object, ...]) -> str:
    """Most lines change no variable."""
    return _ENCODER.encode(variables)


def restore(new_shell: Callable[..., "Shell"], snapshot: bytes) -> "Shell":
    state = json.loads(snapshot)
    if state["format"] != FORMAT:
        return new_shell("-bash", interactive=True)
    shell = new_shell(
        state["name"],
        interactive=state["interactive"],
        dash=state["dash"],
        ash=state.get("ash", False),
    )
    for name in _PLAIN_FIELDS:
        setattr(shell, name, state[name])
    shell.options, shell.shopts = set(state["options"]), set(state["shopts"])
    shell.aliases = dict(state["aliases"])
    shell.hashed = {name: (path, hits) for name, (path, hits) in state["hashed"].items()}
    lines, next_number, unsaved = state["history"]
    times = tuple(state.get("history_times", ()))
    shell.history = History(tuple(lines), next_number, unsaved, times)
    shell.exported_options = frozenset(state.get("exported_options", ()))
    shell.commands_read = state.get("commands_read", 0)
    shell.ordinary = frozenset(state.get("ordinary", ()))
    shell.completions, shell.bindings = state.get("completions", {}), state.get("bindings", {})
    shell.process.files.umask = state["umask"]
    shell.process.files.resource_limits = state["resource_limits"]
    with contextlib.suppress(OSError):  # it was removed
        shell.process.files.change_directory(state["physical_cwd"])
    for name, action in state["traps"]:
        shell.traps.set(name, action)
    shell.variables.load(
        (name, Variable(value, flags, None if elements is None else dict(elements)))
        for name, flags, value, elements in state["variables"]
    )
    for text, source, flags in state["functions"]:
        with contextlib.suppress(ParseError, Killed):
            function = parse_line(text, Dialect(extglob=True)).command
            if isinstance(function, tree.Function):
                define(shell, function, source, flags)
    return shell
