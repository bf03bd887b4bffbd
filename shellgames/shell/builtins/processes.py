"""Jobs and signals: `jobs`, `wait`, `kill`, `trap` and their kin."""

import asyncio

from shellgames.shell import Shell, subshells
from shellgames.shell.builtins.registry import Invocation, Misuse, builtin
from shellgames.shell.commands import NOT_FOUND
from shellgames.shell.errors import ShellError
from shellgames.shell.jobs import BackgroundTerminal, Job
from shellgames.shell.predicates import parse_integer
from shellgames.shell.quoting import single_quoted
from shellgames.shell.signals import SIGNAL_NAMES, signal_number, signal_target

_CONDITIONS = ("DEBUG", "ERR", "RETURN")
_TRAP_ORDER = ["EXIT", *SIGNAL_NAMES.values(), *_CONDITIONS]


@builtin("jobs [-lnprs] [jobspec ...] or jobs -x command [args]", "lnprs")
async def jobs(call: Invocation) -> int:
    table, options = call.shell.jobs, call.options
    await asyncio.sleep(0)
    wanted = {"r": "Running", "s": "Stopped"}.get(options.last_of("r", "s") or "")
    chosen = [table.find(name) for name in call.operands] or table.table
    chosen = [job for job in dict.fromkeys(chosen) if wanted in (None, job.state)]
    ended = [job for job in chosen if job.task.done()]
    if "p" in options:
        await call.print(str(job.process.pid) for job in chosen)
        return 0
    await call.print([table.describe(job, with_pid="l" in options) for job in chosen])
    for job in ended:
        table.remove(job)
    return 0


def _job(shell: Shell, name: str) -> Job | None:
    if name.startswith("%"):
        return shell.jobs.find(name)
    return next((job for job in shell.jobs.table if str(job.process.pid) == name), None)


async def _wait_for_one(shell: Shell, candidates: list[Job]) -> Job | None:
    """Return the first to end, or None when a trapped signal comes before."""
    shell.traps.arrived.clear()
    signalled = asyncio.ensure_future(shell.traps.arrived.wait())
    try:
        if not shell.traps.pending:
            awaited = [signalled, *(job.task for job in candidates)]
            await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
    finally:
        signalled.cancel()
    return next((job for job in candidates if job.task.done()), None)


async def _collect(shell: Shell, candidates: list[Job]) -> int:
    job = await _wait_for_one(shell, candidates)
    if job is None:
        return 128 + shell.traps.pending[0]
    if shell.at_prompt and not shell.frames:
        shell.write_error(f"{shell.jobs.describe(job)}\n")
    shell.jobs.remove(job)
    return int(job.status or 0)


@builtin("wait [-fn] [-p var] [id ...]", "fnp:")
async def wait(call: Invocation) -> int:
    shell, table = call.shell, call.shell.jobs
    if table.inherited:
        table.table = []
    if "n" in call.options:
        chosen = [job for name in call.operands if (job := _job(shell, name))] or table.table
        return await _collect(shell, [*chosen]) if chosen else NOT_FOUND
    if not call.operands:
        while table.table and not shell.traps.pending:
            await _collect(shell, table.table[:1])
        return 128 + shell.traps.pending[0] if shell.traps.pending else 0
    for name in call.operands:
        try:
            job, pid = _job(shell, name), parse_integer(name)
        except ShellError as error:
            call.fail(error.message, NOT_FOUND)
            continue
        if job:
            call.status = await _collect(shell, [job])
        elif pid is None:
            call.fail(f"`{name}': not a pid or valid job spec")
        elif pid in table.finished:
            call.status = int(table.finished[pid])
        elif table.substitution and pid == table.last_pid:
            call.status = int(await asyncio.shield(table.substitution))
        else:
            call.fail(f"pid {name} is not a child of this shell", NOT_FOUND)
    return call.status


def _controlled_job(call: Invocation) -> Job:
    if "monitor" not in call.shell.options or call.shell.subshell_depth:
        raise ShellError("no job control")
    job = call.shell.jobs.find(call.operands[0] if call.operands else "")
    if job.task.done():
        raise ShellError("job has terminated")
    return job


@builtin("fg [job_spec]")
async def fg(call: Invocation) -> int:
    shell, job = call.shell, _controlled_job(call)
    await call.print([job.text])
    if isinstance(job.stdin, BackgroundTerminal):
        job.stdin.in_foreground.set()
    terminal = shell.process.terminal
    if terminal:
        terminal.foreground = job.process.group
    try:
        await asyncio.wait([job.task])
    finally:
        if terminal:
            terminal.foreground = shell.process.group
    shell.jobs.remove(job)
    return subshells.reap(shell, job.process, job.status or 0)


@builtin("bg [job_spec ...]")
async def bg(call: Invocation) -> int:
    job = _controlled_job(call)
    if job.state == "Running":
        raise ShellError(f"job {job.number} already in background", 0)
    await call.print([f"[{job.number}]+ {job.text} &"])
    return 0


@builtin("disown [-h] [-ar] [jobspec ... | pid ...]", "har", in_dash=False)
async def disown(call: Invocation) -> int:
    shell = call.shell
    every = not call.operands and ("a" in call.options or "r" in call.options)
    named = (_job(shell, name) or shell.jobs.find(name) for name in call.operands or [""])
    for job in [*shell.jobs.table] if every else named:
        if "h" in call.options:
            job.spared = True
        else:
            shell.jobs.remove(job)
    return 0


@builtin("suspend [-f]", "f", in_dash=False)
async def suspend(call: Invocation) -> int:
    if "login_shell" in call.shell.shopts:
        raise ShellError("cannot suspend a login shell")
    raise ShellError("cannot suspend: no job control")


async def _list_signals(call: Invocation, words: list[str]) -> int:
    if not words:
        cells = [f"{number:2}) SIG{name}" for number, name in SIGNAL_NAMES.items()]
        rows = ("\t".join(cells[start : start + 5]) for start in range(0, len(cells), 5))
        await call.write("\n".join(rows) + "\t\n")
    for word in words:
        number = parse_integer(word)
        if number is not None and (name := {0: "EXIT", **SIGNAL_NAMES}.get(number % 128)):
            await call.print([name])
        elif number is None and (number := signal_number(word)) is not None:
            await call.print([str(number)])
        else:
            call.fail(f"{word}: invalid signal specification")
    return call.status


@builtin("kill [-s sigspec | -n signum | -sigspec] pid | jobspec ... or kill -l [sigspec]", None)
async def kill(call: Invocation) -> int:
    name, targets = "TERM", call.operands
    match targets:
        case ["-l" | "-L", *words]:
            return await _list_signals(call, words)
        case ["-s" | "-n" as option]:
            raise ShellError(f"{option}: option requires an argument")
        case ["-s" | "-n", given, *rest]:
            name, targets = given, rest
        case [first, *rest] if first.startswith("-") and first != "--":
            name, targets = first[1:], rest
    number = signal_number(name)
    if number is None:
        raise ShellError(f"{name}: invalid signal specification")
    targets = targets[1:] if targets[:1] == ["--"] else targets
    if not targets:
        raise Misuse
    delivered = False
    for target in targets:
        try:
            _signal(call.shell, target, number)
            delivered = True
        except ShellError as error:
            call.fail(error.message)
        except OSError as error:
            call.fail(
                f"{error.strerror}\n" if call.shell.dash else f"({target}) - {error.strerror}"
            )
        await call.shell.checkpoint()
    await asyncio.sleep(0)  # a signal to the shell itself takes effect here
    return int(not delivered)


def _signal(shell: Shell, target: str, number: int) -> None:
    process = shell.process
    if target.startswith("%"):
        job = shell.jobs.find(target).process
        if job.group == job.pid:
            process.context.signal_group(job.group, number)
        else:
            job.signal(number)
    elif (pid := parse_integer(target)) is None:
        raise ShellError(f"{target}: arguments must be process or job IDs")
    else:
        signal_target(process, pid, number)


@builtin("trap [-lp] [[arg] signal_spec ...]", "lp")
async def trap(call: Invocation) -> int:
    traps, names = call.shell.traps, call.operands
    if "l" in call.options:
        return await _list_signals(call, [])
    if "p" in call.options or not names:
        actions = traps.inherited | traps.actions
        for name in filter(None, [_trap_name(call, word) for word in names] or _TRAP_ORDER):
            prefix = "SIG" * bool(signal_number(name) and not call.shell.dash)
            if name in actions:
                await call.print([f"trap -- {single_quoted(actions[name])} {prefix}{name}"])
        return call.status
    resets = signal_number(names[0]) is not None and (names[0].isdigit() or not names[1:])
    if not names[1:] and not resets and names[0].upper() not in _CONDITIONS:
        raise Misuse
    action, names = (None, names) if resets or not names[1:] else (names[0], names[1:])
    for word in names:
        if known := _trap_name(call, word):
            traps.set(known, None if action == "-" else action)
    return call.status


def _trap_name(call: Invocation, word: str) -> str | None:
    number = signal_number(word)
    if number is not None:
        return SIGNAL_NAMES.get(number, "EXIT")
    if word.upper() in _CONDITIONS and not call.shell.dash:
        return word.upper()
    if call.shell.dash:
        call.shell.write_error(f"trap: {word}: bad trap\n")
        call.status = 1
    else:
        call.fail(f"{word}: invalid signal specification")
    return None
