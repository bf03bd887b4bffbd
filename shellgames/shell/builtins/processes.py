"""Jobs and signals: `jobs`, `wait`, `kill`, `trap` and their kin."""

import asyncio
import contextlib
import signal

from shellgames.kernel.process import Signalled
from shellgames.shell import Shell, foreground, subshells
from shellgames.shell.assignment import assign_reference
from shellgames.shell.builtins.registry import MISUSE, Invocation, Misuse, builtin
from shellgames.shell.commands import NOT_FOUND
from shellgames.shell.errors import ShellError
from shellgames.shell.jobs import Job
from shellgames.shell.predicates import parse_integer
from shellgames.shell.quoting import dash_quoted, single_quoted
from shellgames.shell.signals import SIGNAL_NAMES, signal_number, signal_target

_CONDITIONS = ("DEBUG", "ERR", "RETURN")
_TRAP_ORDER = ["EXIT", *SIGNAL_NAMES.values(), *_CONDITIONS]


@builtin("jobs [-lnprs] [jobspec ...] or jobs -x command [args]", "lnprsx")
async def jobs(call: Invocation) -> int:
    table, options = call.shell.jobs, call.options
    await asyncio.sleep(0)
    if "x" in options:
        words = (str(table.find(w).process.pid) if w[:1] == "%" else w for w in call.operands)
        return await call.shell.run_text(" ".join(map(single_quoted, words)), "jobs")
    wanted = {"r": "Running", "s": "Stopped"}.get(options.last_of("r", "s") or "")
    chosen = [table.find(name) for name in call.operands] or table.table
    chosen = [job for job in dict.fromkeys(chosen) if wanted in (None, job.state)]
    ended = [job for job in chosen if job.has_ended]
    if "p" in options:
        await call.print(str(job.process.pid) for job in chosen)
        return 0
    await call.print([table.describe(job, with_pid="l" in options) for job in chosen])
    for job in chosen:
        job.reported_stop = bool(job.stop_signal)
    for job in ended:
        table.remove(job)
    return 0


def _job(shell: Shell, name: str) -> Job | None:
    if name.startswith("%"):
        return shell.jobs.find(name)
    return next((job for job in shell.jobs.table if str(job.process.pid) == name), None)


async def _wait_for_one(shell: Shell, candidates: list[Job]) -> Job | None:
    """Return the first to end or stop, or None when a trapped signal comes before."""
    while True:
        for job in candidates:
            if job.has_ended or (shell.at_prompt and job.stop_signal):
                return job
        if shell.traps.pending:
            return None
        await shell.process.context.next_change()


async def _collect(call: Invocation, candidates: list[Job]) -> int:
    shell = call.shell
    job = await _wait_for_one(shell, candidates)
    if job is None:
        return 128 + shell.traps.pending[0]
    if not job.has_ended:
        shell.warn(f"wait: warning: job {job.number}[{job.process.pid}] stopped")
        return 128 + job.stop_signal
    if (name := call.options.get("p")) and (call.operands or "n" in call.options):
        assign_reference(shell, name, str(job.process.pid))
    if shell.at_prompt:
        shell.write_error("" if shell.frames else f"{shell.jobs.describe(job)}\n")
    elif isinstance(job.status, Signalled) and (
        bool(call.operands) if shell.dash else job.status != 128 + signal.SIGTERM
    ):
        outer, shell.command = shell.command, job.command
        subshells.reap(shell, job.process, job.status)
        shell.command = outer
    shell.jobs.remove(job)
    return int(job.status or 0)


async def _wait_for_next(call: Invocation) -> int:
    chosen = [] if call.operands else [*call.shell.jobs.table]
    for name in call.operands:
        job = None
        with contextlib.suppress(ShellError):
            job = _job(call.shell, name)
        if job:
            chosen.append(job)
        else:
            call.fail(f"{name}: no such job")
    return await _collect(call, chosen) if chosen else NOT_FOUND


async def _wait_for_all(call: Invocation) -> int:
    jobs, pending = call.shell.jobs, call.shell.traps.pending
    for job in [*jobs.table]:
        if job in jobs.table and not pending:
            await _collect(call, [job])
    if not call.shell.dash:
        jobs.finished.clear()
    return 128 + pending[0] if pending else 0


@builtin("wait [-fn] [-p var] [id ...]", "fnp:")
async def wait(call: Invocation) -> int:
    shell, table = call.shell, call.shell.jobs
    if (variable := call.options.get("p")) is not None:
        call.require_name(variable, subscript=True)
    if table.inherited:
        table.table = []
    if "n" in call.options:
        return await _wait_for_next(call)
    if not call.operands:
        return await _wait_for_all(call)
    for name in call.operands:
        try:
            job, pid = _job(shell, name), parse_integer(name)
        except ShellError as error:
            call.fail(error.message, NOT_FOUND)
            continue
        if job:
            call.status = await _collect(call, [job])
        elif pid is None:
            if shell.dash:
                call.number(name)
            call.fail(f"`{name}': not a pid or valid job spec")
        elif pid in table.finished:
            call.status = int(table.finished[pid])
        elif table.substitution and pid == table.last_pid:
            call.status = int(await asyncio.shield(table.substitution))
        elif shell.dash:
            call.status = NOT_FOUND
        else:
            call.fail(f"pid {name} is not a child of this shell", NOT_FOUND)
    return call.status


def _controlled_job(call: Invocation, name: str) -> Job:
    if "monitor" not in call.shell.options or call.shell.subshell_depth:
        raise ShellError("no job control")
    job = call.shell.jobs.find(name)
    if job.has_ended:
        raise ShellError("job has terminated")
    return job


@builtin("fg [job_spec]")
async def fg(call: Invocation) -> int:
    shell, job = call.shell, _controlled_job(call, call.operands[0] if call.operands else "")
    await call.print([job.text])
    job.resume()
    shell.process.context.note_change()  # to a part of it that waits for the terminal
    if stopped := await foreground.attend(shell, job):
        return stopped
    shell.jobs.remove(job)
    return subshells.reap(shell, job.process, job.status or 0)


@builtin("bg [job_spec ...]")
async def bg(call: Invocation) -> int:
    for name in call.operands or [""]:
        try:
            job = _controlled_job(call, name)
        except ShellError as error:
            call.fail(error.message)
            continue
        if job.state == "Running":
            call.fail(f"job {job.number} already in background", 0)
            continue
        await call.print([f"[{job.number}]{call.shell.jobs.mark(job).strip()} {job.text} &"])
        job.resume()
        call.shell.jobs.last_pid = job.process.pid
    return call.status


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
            shell.jobs.finished.setdefault(job.process.pid, 0)
    return 0


@builtin("suspend [-f]", "f", in_dash=False)
async def suspend(call: Invocation) -> int:
    if "login_shell" in call.shell.shopts:
        raise ShellError("cannot suspend a login shell")
    raise ShellError("cannot suspend: no job control")


async def _list_signals(call: Invocation, words: list[str]) -> int:
    if not words and call.shell.dash:
        await call.print(SIGNAL_NAMES.get(number, str(number)) for number in range(65))
    elif not words and "posix" in call.shell.options:
        await call.print([" ".join(SIGNAL_NAMES.values())])
    elif not words:
        cells = [f"{number:2}) SIG{name}" for number, name in SIGNAL_NAMES.items()]
        rows = ("\t".join(cells[start : start + 5]) for start in range(0, len(cells), 5))
        await call.write("\n".join(rows) + "\t\n")
    for word in words:
        number = parse_integer(word)
        if number is not None and (
            name := {0: "EXIT", **SIGNAL_NAMES}.get(number - 128 if number > 128 else number)
        ):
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
            return await _list_signals(call, words[words[:1] == ["--"] :])
        case [first, *rest] if (
            first[:2] in ("-s", "-n")
            and (first[2:3].isalpha() if first[1] == "s" else first[2:].isdigit())
            and (signal_number(first[1:]) is None)
        ):
            name, targets = first[2:], rest
        case ["-s" | "-n" as option]:
            raise ShellError(f"{option}: option requires an argument")
        case ["-s" | "-n", given, *rest]:
            name, targets = given, rest
        case [first, *rest] if first.startswith("-") and first != "--":
            name, targets = first[1:], rest
    number = signal_number(name)
    if number is None and call.shell.dash:
        raise ShellError(f"Illegal option -{name[:1]}", MISUSE)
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
        job = shell.jobs.find(target)
        if job.stop_signal and number in (signal.SIGTERM, signal.SIGHUP):
            shell.jobs.seems_stopped = job
        job.signal(number)
        if number in (signal.SIGCONT, signal.SIGTERM, signal.SIGHUP):
            job.resume()
    elif not target:
        raise ShellError("`': not a pid or valid job spec")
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
            is_bare = call.shell.dash or "posix" in call.shell.options
            prefix = "SIG" * bool(signal_number(name) and not is_bare)
            if name in actions:
                action = (dash_quoted if call.shell.dash else single_quoted)(actions[name])
                await call.print([f"trap -- {action} {prefix}{name}"])
            elif "posix" in call.shell.options and "p" in call.options:
                await call.print([f"trap -- - {name}"])
        return call.status
    resets = signal_number(names[0]) is not None and (names[0].isdigit() or not names[1:])
    resets = resets and (names[0].isdigit() or "posix" not in call.shell.options)
    if not names[1:] and not resets and names[0].upper() not in _CONDITIONS:
        raise Misuse
    command, names = (None, names) if resets or not names[1:] else (names[0], names[1:])
    for word in names:
        if known := _trap_name(call, word):
            traps.set(known, None if command == "-" else command)
    return call.status


def _trap_name(call: Invocation, word: str) -> str | None:
    number = signal_number(word)
    prefixed = word.upper().startswith("SIG") and call.shell.dash and not call.shell.ash
    if number is not None and not prefixed:
        return SIGNAL_NAMES.get(number, "EXIT")
    if word.upper() in _CONDITIONS and not call.shell.dash:
        return word.upper()
    if call.shell.dash:
        call.shell.write_error(f"trap: {word}: bad trap\n")
        call.status = 1
    else:
        call.fail(f"{word}: invalid signal specification")
    return None
