"""Finding processes by name, and signalling them: pgrep, pkill, pidof and killall."""

import os
import posixpath
import re
import signal
from collections.abc import Sequence

from shellgames.kernel.processes import NAME_CHARACTERS, Task, process_table, send_signal
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.options import Grammar
from shellgames.posix.patterns import Pattern, PatternError, Syntax, compile_pattern
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.procps import let_pipeline_start, visible

_SIGNALS = {each.name.removeprefix("SIG"): int(each) for each in signal.Signals}
_MATCHING = (
    "c|count f|full i|ignore-case n|newest o|oldest x|exact P|parent= u|euid= U|uid= g|pgroup= "
    "s|session= t|terminal= signal="
)
_PGREP = Grammar(f"{_MATCHING} l|list-name a|list-full d|delimiter= v|inverse", "F= G= w h V")
_PKILL = Grammar(f"{_MATCHING} e|echo", "F= G= h V")
_KILLALL = Grammar(
    "e|exact I|ignore-case l|list q|quiet r|regexp s|signal= u|user= v|verbose w|wait",
    "g i o= y= V",
)
_PROCPS_HINT = "Try `{name} --help' for more information.\n"


def _signal_number(text: str) -> int | None:
    if re.fullmatch("[0-9]{1,2}", text):
        return int(text) if int(text) <= signal.SIGRTMAX else None
    return _SIGNALS.get(text.upper().removeprefix("SIG"))


def _parse(call: Call, grammar: Grammar, signal_option: str) -> int:
    """Read the options, among which may be one such as -9 or -KILL, and return the signal."""
    words = list(call.arguments)
    for index, word in enumerate(words):
        if word.startswith("-") and _signal_number(word[1:]) is not None:
            words[index] = f"--signal={word[1:]}"
            break
    call.options, call.operands = grammar.parse(words)
    name = call.options.get(signal_option, "TERM")
    if (number := _signal_number(name)) is None:
        raise UsageError(f'Unknown signal "{name}".')
    return number


def _others(call: Call) -> list[Task]:
    return [task for task in process_table(call.process).values() if task.pid != call.process.pid]


def _pattern(text: str, *, ignore_case: bool) -> Pattern:
    try:
        return compile_pattern(text, Syntax.EXTENDED, ignore_case=ignore_case)
    except PatternError as error:
        raise Failure(f"regex error: {error}") from None


def _criteria(call: Call) -> dict[str, set[object]]:
    """Return the values that are wanted of a task's attributes."""
    uids = {user.name: user.uid for user in call.memory.accounts.users()}

    def value(key: str, word: str) -> object:
        if key == "t":
            return word
        if re.fullmatch("[0-9]{1,10}", word):
            return int(word)
        if key not in "uU":
            raise UsageError(f"not a number: {word}")
        if word not in uids:
            raise Failure(f"invalid user name: {word}")
        return uids[word]

    attributes = {"P": "parent", "u": "uid", "U": "uid", "g": "group", "s": "session"}
    return {
        attribute: {value(key, word) for word in {*call.options.get(key, "").split(",")}}
        for key, attribute in (attributes | {"t": "terminal"}).items()
        if key in call.options
    }


async def _matching(call: Call) -> list[Task]:
    options, criteria = call.options, _criteria(call)
    if len(call.operands) > 1:
        raise UsageError("only one pattern can be provided")
    if not (call.operands or criteria or options.last_of("n", "o")):
        raise UsageError("no matching criteria specified")
    text = call.operands[0] if call.operands else ""
    pattern = _pattern(f"^({text})$" if "x" in options else text, ignore_case="i" in options)
    found = []
    for task in _others(call):
        await call.checkpoint()
        subject = " ".join(task.argv) if "f" in options and task.argv else task.name
        fits = all(getattr(task, name) in wanted for name, wanted in criteria.items())
        if (fits and pattern.test(subject)) != ("v" in options):
            found.append(task)
    if not found and len(text) > NAME_CHARACTERS and "f" not in options:
        call.warn(
            "pattern that searches for process name longer than 15 characters will result in zero "
            f"matches\nTry `{call.name} -f' option to match against the complete command line."
        )
    if found and (extreme := options.last_of("n", "o")):
        return [(max if extreme == "n" else min)(found, key=lambda task: (task.started, task.pid))]
    return found


@program("pgrep", failure_status=2, hint=_PROCPS_HINT, short_name=True)
async def pgrep(call: Call) -> int:
    _parse(call, _PGREP, "signal")
    await let_pipeline_start()
    found = await _matching(call)
    form = "{0} {2}" if "a" in call.options else "{0} {1}" if "l" in call.options else "{0}"
    if "c" in call.options:
        await call.print(str(len(found)))
    elif found:
        shown = (visible(form.format(task.pid, task.name, task.command)) for task in found)
        await call.print(call.options.get("d", "\n")[:255].join(shown))
    return int(not found)


@program("pkill", failure_status=2, hint=_PROCPS_HINT, short_name=True)
async def pkill(call: Call) -> int:
    number = _parse(call, _PKILL, "signal")
    found, signalled = await _matching(call), False
    for task in found:
        if error := _send(call, task, number):
            call.warn(f"killing pid {task.pid} failed: {error}")
            continue
        signalled = True
        if "e" in call.options:
            await call.print(f"{visible(task.name)} killed (pid {task.pid})")
    if "c" in call.options:
        await call.print(str(len(found)))
    return int(not signalled)


def _send(call: Call, task: Task, number: int) -> str | None:
    """Return why the signal could not be sent. A worker that went with its master is no fault."""
    try:
        send_signal(call.process, task.pid, number)
    except PermissionError as error:
        return os.strerror(error.errno or 0)
    except ProcessLookupError:
        pass
    return None


@program("pidof", options="s x c q n z o= d=", hint="")
async def pidof(call: Call) -> int:
    omitted = {pid for each in call.options.all("o") for pid in each.split(",")}
    tasks = [task for task in reversed(_others(call)) if task.argv and str(task.pid) not in omitted]
    pids: list[str] = []
    for name in call.operands:
        await call.checkpoint()
        found = [str(task.pid) for task in tasks if name in _names(task, "x" in call.options)]
        pids += found[:1] if "s" in call.options else found
    if pids and "q" not in call.options:
        await call.print(call.options.get("d", " ")[:1].join(pids))
    return int(not pids)


def _names(task: Task, scripts_too: bool) -> Sequence[str]:
    paths = (task.executable, *task.argv[: 1 + scripts_too])
    return (*paths, *map(posixpath.basename, paths), task.name)


@program("killall")
async def killall(call: Call) -> int:
    number, options = _parse(call, _KILLALL, "s"), call.options
    if "l" in options:
        await call.print(" ".join(sorted(_SIGNALS, key=_SIGNALS.__getitem__)[:31]))
        return 0
    tasks = _others(call)
    if name := options.get("u"):
        if (user := call.memory.accounts.user(name)) is None:
            call.write_error(f"Cannot find user {name}\n")
            return 1
        tasks = [task for task in tasks if task.uid == user.uid]
    elif not call.operands:
        raise UsageError("")
    names: Sequence[str | None] = call.operands
    for name in names or [None]:
        found = tasks if name is None else await _named(call, tasks, name)
        signalled = [_kill_one(call, task, number) for task in found]
        if not any(signalled):
            call.status = 1
            if name is not None and "q" not in options:
                call.write_error(f"{name}: no process found\n")
    return call.status


async def _named(call: Call, tasks: list[Task], name: str) -> list[Task]:
    fold = str.lower if "I" in call.options else str
    pattern = _pattern(name, ignore_case="I" in call.options) if "r" in call.options else None
    found = []
    for task in tasks:
        await call.checkpoint()
        is_named = fold(task.name) == fold(name[:NAME_CHARACTERS]) or task.executable == name
        if pattern.test(task.name) if pattern else is_named:
            found.append(task)
    return found


def _kill_one(call: Call, task: Task, number: int) -> bool:
    error = _send(call, task, number)
    if error and "q" not in call.options:
        call.write_error(f"{task.name}({task.pid}): {error}\n")
    elif not error and "v" in call.options:
        call.write_error(f"Killed {task.name}({task.pid}) with signal {number}\n")
    return not error
