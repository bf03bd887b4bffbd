"""Builtins of the line editor: `history`, `fc`, `bind` and completion."""

import re

from shellgames.posix import globbing
from shellgames.shell import Shell, history
from shellgames.shell.builtins.registry import Invocation, Misuse, builtin, builtin_names
from shellgames.shell.completion import command_names, names_in
from shellgames.shell.errors import ShellError
from shellgames.shell.history_expansion import expand_history
from shellgames.shell.options import OPTIONS, SHOPTS
from shellgames.shell.predicates import parse_integer
from shellgames.shell.signals import SIGNAL_NAMES
from shellgames.shell.syntax.tokens import KEYWORDS

_RANGE = re.compile(r"(-?[0-9]{1,9})(?:-(-?[0-9]{1,9}))?")
_ACTIONS = {"a": "alias", "b": "builtin", "c": "command", "d": "directory", "e": "export"}
_ACTIONS |= {"f": "file", "g": "group", "k": "keyword", "u": "user", "v": "variable"}
_COMPLETION_OPTIONS = "abcdefgjksuvo:A:G:W:F:C:X:P:S:"
_COMPLETION_USAGE = (
    "[-o option] [-A action] [-G globpat] [-W wordlist] [-F function] [-C command] [-X filterpat]"
    " [-P prefix] [-S suffix]"
)


@builtin(
    "history [-c] [-d offset] [n] or history -anrw [filename] or history -ps arg [arg...]",
    "cd:anrwps",
    in_dash=False,
)
async def history_(call: Invocation) -> int:
    shell, options, past = call.shell, call.options, call.shell.history
    if "c" in options:
        past.lines, past.next_number, past.unsaved = (), 1, 0
    elif (position := options.get("d")) is not None:
        _delete(past, position)
    elif "s" in options or "p" in options:
        if past.lines and shell.at_prompt:
            past.delete(len(past.lines) - 1, len(past.lines))
        if "s" in options:
            past.extend([" ".join(call.operands)], history.size_limit(shell))
        else:
            await call.print(expand_history(past, word)[0] for word in call.operands)
    elif mode := options.last_of("a", "n", "r", "w"):
        return _use_file(shell, mode, call.operands[0] if call.operands else None)
    else:
        if call.operands[1:]:
            raise ShellError("too many arguments")
        count = call.number(call.operands[0]) if call.operands else len(past.lines)
        numbered = [*enumerate(past.lines, past.first_number)]
        await call.print(
            f"{number:5}  {line}" for number, line in numbered[max(0, len(numbered) - count) :]
        )
    return 0


def _use_file(shell: Shell, mode: str, path: str | None) -> int:
    path = path or shell.variables.get("HISTFILE") or f"{shell.variables.get('HOME')}/.history"
    try:
        if mode in "rn" and not shell.process.files.stat(path).is_file:
            return 1
        if mode == "r":
            history.read_file(shell, path)
        elif mode != "n":
            history.write_file(shell, path, append=mode == "a")
    except OSError:
        return 1
    return 0


def _delete(past: history.History, position: str) -> None:
    match = _RANGE.fullmatch(position)
    numbers = [int(match[1]), int(match[2] or match[1])] if match else [0, 0]
    first, last = (each + (len(past.lines) if each < 0 else -past.first_number) for each in numbers)
    if not 0 <= first <= last < len(past.lines):
        raise ShellError(f"{position}: history position out of range")
    past.delete(first, last + 1)


@builtin("fc [-e ename] [-lnr] [first] [last] or fc -s [pat=rep] [command]", None, in_dash=False)
async def fc(call: Invocation) -> int:
    shell, past = call.shell, call.shell.history
    positions = [word for word in call.operands if not re.match("-[a-z]", word)]
    call.operands = [word for word in call.operands if re.match("-[a-z]", word)]
    call.parse_options("lnrse")
    lines = past.lines[:-1] if shell.interactive else past.lines
    if "l" not in call.options:
        return await _repeat(call, lines, positions)
    if not lines:
        return 0
    first, last = (
        _position(past, lines, each) for each in [*positions, *["-16", "-1"][len(positions) :]][:2]
    )
    indexes = sorted(
        range(min(first, last), max(first, last) + 1),
        reverse=("r" in call.options) != (first > last),
    )
    numbered = "n" not in call.options
    await call.print(
        f"{past.first_number + each if numbered else ''}\t {lines[each]}" for each in indexes
    )
    return 0


def _position(past: history.History, lines: tuple[str, ...], word: str) -> int:
    number = parse_integer(word)
    if number is not None:
        index = number + (len(lines) if number <= 0 else -past.first_number)
        return max(0, min(index, len(lines) - 1))
    for index in reversed(range(len(lines))):
        if lines[index].startswith(word):
            return index
    raise ShellError("no command found")


async def _repeat(call: Invocation, lines: tuple[str, ...], words: list[str]) -> int:
    if not lines:
        raise ShellError("no command found")
    names = [word for word in words if "=" not in word]
    line = lines[_position(call.shell.history, lines, names[-1] if names else "-1")]
    for word in words[:1]:
        old, equals, new = word.partition("=")
        line = line.replace(old, new[:256]) if equals and old else line
    call.shell.write_error(f"{line}\n")
    call.shell.history.lines = (*lines, line)
    return await call.shell.run_text(line, "fc")


@builtin(
    "bind [-lpsvPSVX] [-m keymap] [-f filename] [-q name] [-u name] [-r keyseq]"
    " [-x keyseq:shell-command] [keyseq:readline-function or readline-command]",
    "lpsvPSVXm:f:q:u:r:x:",
    in_dash=False,
)
async def bind(call: Invocation) -> int:
    """Bindings are accepted so that start-up files run, but the gateway's keys are fixed."""
    if not call.shell.interactive:
        call.fail("warning: line editing not enabled")
    return 0


@builtin(
    f"complete [-abcdefgjksuv] [-pr] [-DEI] {_COMPLETION_USAGE} [name ...]",
    f"{_COMPLETION_OPTIONS}prDEI",
    in_dash=False,
)
async def complete(call: Invocation) -> int:
    """Specifications are accepted so that start-up files run, but are not kept."""
    if call.operands and (not call.options.given or call.options.last_of("p", "r")):
        raise ShellError(f"{call.operands[0]}: no completion specification")
    if not call.operands and call.options.given and not call.options.last_of(*"prDEI"):
        raise Misuse
    return 0


@builtin("compopt [-o|+o option] [-DEI] [name ...]", "+o:DEI", in_dash=False)
async def compopt(call: Invocation) -> int:
    raise ShellError("not currently executing completion function")


@builtin(f"compgen [-abcdefgjksuv] {_COMPLETION_USAGE} [word]", _COMPLETION_OPTIONS, in_dash=False)
async def compgen(call: Invocation) -> int:
    shell, options = call.shell, call.options
    word = call.operands[0] if call.operands else ""
    names: list[str] = []
    for action in dict.fromkeys(
        value if key == "A" else _ACTIONS.get(key) for key, value in options.given
    ):
        names += _candidates(shell, action, word) if action else []
    names += (await shell.expand.document(options.get("W", ""))).split()
    found = [name for name in names if name.startswith(word)]
    for name in found:
        await shell.checkpoint()
        if not globbing.matches(options.get("X", ""), name):
            await call.print([options.get("P", "") + name + options.get("S", "")])
    return int(bool(options.given) and not found)


def _candidates(shell: Shell, action: str, word: str) -> list[str]:
    accounts = shell.process.memory.accounts
    if action in ("file", "directory"):
        directory = word[: word.rfind("/") + 1]
        paths = [directory + name for name in names_in(shell, directory)]
        return [
            path for path in paths if action == "file" or shell.process.files.is_directory(path)
        ]
    candidates = {
        "alias": sorted(shell.aliases),
        "builtin": builtin_names(shell),
        "command": command_names(shell) if action == "command" else [],
        "export": sorted(shell.variables.exported()),
        "function": sorted(shell.functions),
        "group": [group.name for group in accounts.groups()],
        "keyword": [*KEYWORDS],
        "setopt": OPTIONS,
        "shopt": SHOPTS,
        "signal": [f"SIG{name}" for name in SIGNAL_NAMES.values()],
        "user": [user.name for user in accounts.users()],
        "variable": sorted(name for name, each in shell.variables.table.items() if each.is_set),
    }
    if action not in candidates:
        raise ShellError(f"{action}: invalid action name", 2)
    return candidates[action]
