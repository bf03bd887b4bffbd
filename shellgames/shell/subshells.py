"""Commands that run in processes of their own: pipelines, jobs and substitutions."""

import asyncio
import contextlib
import signal
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any

from shellgames.events import Fault
from shellgames.kernel.process import Process, Signalled
from shellgames.kernel.streams import Buffer, Device, pipe
from shellgames.posix.errors import Killed
from shellgames.posix.text import decode
from shellgames.shell import foreground
from shellgames.shell.errors import Abandon, ExitShell, LeaveLoop, ParseError, Return, ShellError
from shellgames.shell.jobs import Job
from shellgames.shell.limits import STRING_CHARACTERS
from shellgames.shell.signals import describe_signal
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.parser import parse
from shellgames.shell.syntax.printer import format_command
from shellgames.shell.tracing import announce

if TYPE_CHECKING:
    from shellgames.shell import Shell

HIGHEST_SUBSTITUTION = 63  # the descriptor of the first `<(...)`


class _Captured(Buffer):
    def __init__(self) -> None:
        super().__init__(limit=STRING_CHARACTERS)
        self.closed = asyncio.Event()
        self.overflowed = False

    def write_now(self, data: bytes) -> None:
        self.overflowed |= len(self.written) + len(data) > STRING_CHARACTERS
        super().write_now(data)

    def _close(self) -> None:
        self.closed.set()


async def live(shell: "Shell", work: Callable[[], Awaitable[int]]) -> int:
    """Run `work` as all that a shell does, and then its EXIT trap."""
    try:
        return await _until_exit(shell, work)
    finally:
        shell.ledger.close()
        if shell.subshell_depth:  # a shell refers to itself, and would wait for the collector
            shell.variables.table, shell.arguments, shell.last_argument = {}, [], ""


async def _until_exit(shell: "Shell", work: Callable[[], Awaitable[int]]) -> int:
    try:
        async with shell.traps.interruptible():
            status = await work()
    except (ExitShell, Abandon, Return) as leaving:
        status = leaving.status
    except LeaveLoop:
        status = 0
    except ShellError as error:
        status = shell.give_up(error).status
    except Killed:
        if shell.traps.dying:
            await shell.traps.fire_exit(shell.status)
        raise
    except Exception as error:
        if not isinstance(error, RecursionError | MemoryError):
            shell.process.emit(Fault("shell", traceback.format_exc()))
        raise Killed(signal.SIGSEGV) from None
    if isinstance(status, Signalled):
        raise Killed(status - 128)  # a program had replaced the shell
    return (await shell.traps.fire_exit(status) if shell.traps.actions else status) & 0xFF


async def _supervised(child: "Shell", command: tree.Command | str) -> int:
    if isinstance(command, tree.Subshell):
        command = command.body
    if isinstance(command, str):
        text = command
        return await child.process.supervise(lambda: live(child, lambda: _backquoted(child, text)))
    child.final_command = node = command
    return await child.process.supervise(lambda: live(child, lambda: child.run(node)))


async def _backquoted(child: "Shell", text: str) -> int:
    return await child.run_text(text, "command substitution")


def _start(child: "Shell", command: tree.Command) -> "asyncio.Task[int]":
    return foreground.start(child.process, _supervised(child, command))


async def run_as_job(
    shell: "Shell", child: Process, life: Coroutine[Any, Any, int], command: tree.Command
) -> int:
    """Await a child's life. Under job control it gets the terminal, and may stop."""
    shell.traps.awaited = [child]
    if not foreground.controls_jobs(shell):
        return await life
    child.job = child.group = child.pid
    job = Job([child], [foreground.start(child, life)], command)
    return await foreground.attend(shell, job) or job.tasks[0].result()


def reap(shell: "Shell", process: Process, status: int, *, quiet: bool = False) -> int:
    """Report how a foreground child ended, and return its status as a plain number."""
    shell.traps.note_child()
    if isinstance(status, Signalled):
        number = status - 128
        if shell.process.budget.left_s <= 0 or (number == signal.SIGINT and shell.at_prompt):
            raise Killed(number)
        if number not in (signal.SIGINT, signal.SIGPIPE) and not quiet:
            _report_death(shell, process, number)
    return int(status)


def _report_death(shell: "Shell", process: Process, number: int) -> None:
    cause = describe_signal(number)
    if shell.at_prompt or shell.dash or number == signal.SIGTERM:
        shell.write_error(f"{cause}\n")
    else:
        text = format_command(shell.command) if shell.command else ""
        shell.warn(f"{process.pid:5} {cause:<24}{text}")


async def run_subshell(shell: "Shell", command: tree.Command) -> int:
    child = shell.fork()
    status = await run_as_job(shell, child.process, _supervised(child, command), command)
    return reap(shell, child.process, status)


async def run_pipeline(shell: "Shell", node: tree.Pipeline) -> list[int]:
    """Return the status of each command."""
    commands, controlled = node.commands, foreground.controls_jobs(shell)
    last_is_here = "lastpipe" in shell.shopts and "monitor" not in shell.options
    children: list[Process] = []
    tasks = []
    upstream = None
    try:
        for command in commands[: -1 if last_is_here else None]:
            child = shell.fork()
            if isinstance(command, tree.Simple):  # bash forks for it as for a program
                child.subshell_number, child.loops = shell.subshell_number, shell.loops
                child.forked_for = child.inverted = command
            children.append(child.process)
            if controlled:
                child.process.job = child.process.group = children[0].pid
            if upstream:
                child.process.attach(0, upstream)
                upstream = None
            if len(children) < len(commands):
                upstream, writer = pipe()
                child.process.attach(1, writer)
            tasks.append(_start(child, command))
        shell.traps.awaited = children
        here = []
        if upstream:
            stdin = shell.process.stream(0).hold()
            shell.process.attach(0, upstream)
            upstream = None
            try:
                here.append(await shell.run(commands[-1]))
            finally:
                shell.process.attach(0, stdin)
        elif node is shell.job_command and not node.timed:
            # In bash no process stands above `a | b &`, so none keeps the caller's pipes open.
            for number in [*shell.process.descriptors]:
                shell.process.attach(number, Device())
        if not controlled:
            await asyncio.wait(tasks)
    except BaseException:
        if upstream:
            upstream.release()
        for process in children:
            process.signal(signal.SIGHUP)
        raise
    if controlled and (stopped := await foreground.attend(shell, Job(children, tasks, node))):
        return [stopped] * len(commands)
    return [
        reap(shell, process, task.result(), quiet=task is not tasks[-1])
        for process, task in zip(children, tasks, strict=True)
    ] + here


def start_job(shell: "Shell", child: "Shell", command: tree.Command) -> None:
    process = child.process
    if shell.at_prompt:
        process.job = process.group = process.pid
    else:
        process.ignored_signals |= {signal.SIGINT, signal.SIGQUIT}
    job = Job([process], [_start(child, command)], command)
    shell.jobs.add(job)
    shell.jobs.last_pid = process.pid
    if shell.at_prompt and not shell.dash:
        shell.write_error(f"[{job.number}] {process.pid}\n")


async def run_background(shell: "Shell", node: tree.Background) -> int:
    if isinstance(node.command, tree.Simple):
        shell.line = node.command.line
        await announce(shell, node.command)
    child = shell.fork()
    if not shell.at_prompt:
        child.process.attach(0, Device())
    child.job_command = node.command
    if isinstance(node.command, tree.Simple):
        child.forked_for = child.inverted = node.command
    start_job(shell, child, node.command)
    return 0


async def run_coprocess(shell: "Shell", node: tree.Coprocess) -> int:
    child = shell.fork()
    (stdin, to_child), (from_child, stdout) = pipe(), pipe()
    child.process.attach(0, stdin)
    child.process.attach(1, stdout)
    start_job(shell, child, node.body)
    shell.jobs.table[-1].command = node
    numbers: list[int] = []
    for stream in (from_child, to_child):  # bash's other ends take the two numbers between
        numbers.append(_free_descriptor(shell, numbers[0] - 3 if numbers else HIGHEST_SUBSTITUTION))
        shell.process.attach(numbers[-1], stream)
    shell.variables.set_array(node.name, map(str, numbers))
    shell.variables.set(f"{node.name}_PID", str(child.process.pid))

    def forget() -> None:
        if shell.variables.get(f"{node.name}_PID") == str(child.process.pid):
            for name in (node.name, f"{node.name}_PID"):
                shell.variables.unset(name)
            for number, stream in zip(numbers, (from_child, to_child), strict=True):
                if shell.process.descriptors.get(number) is stream:
                    shell.process.attach(number, None)

    shell.jobs.table[-1].forget = forget
    return 0


async def capture(shell: "Shell", command: tree.Command | str, line: int = 0) -> str:
    """Return the output of `$(...)`. Bash counts its first `line` as that of the outer command."""
    child, output = shell.fork(), _Captured()
    child.process.attach(1, output)
    child.line_shift += shell.line - line if line and not shell.dash else 0
    child.trace_depth, child.loops = shell.trace_depth + 1, shell.loops
    if "inherit_errexit" not in shell.shopts and not shell.dash:
        child.options.discard("errexit")
    shell.traps.awaited = [child.process]
    status = await _supervised(child, (None if shell.dash else _reading_file(command)) or command)
    await output.closed.wait()  # background jobs may still write
    if output.overflowed:
        raise Killed
    shell.status = shell.substitution_status = reap(shell, child.process, status, quiet=True)
    if b"\0" in output.written and not shell.dash:
        shell.warn("warning: command substitution: ignored null byte in input")
    return decode(output.written.replace(b"\0", b"").rstrip(b"\n"))


def _reading_file(command: tree.Command | str) -> tree.Command | None:
    if isinstance(command, str) and command.lstrip().startswith("<") and "\n" not in command:
        with contextlib.suppress(ParseError):
            command = parse(command) or command
    if not isinstance(command, tree.Simple) or command.words or command.assignments:
        return None
    if [redirect.operator for redirect in command.redirects] != ["<"]:
        return None
    return tree.FileContent(command.redirects[0], command.line)


def substitute_process(shell: "Shell", part: tree.ProcessSubstitution) -> str:
    number = _free_descriptor(shell)
    child = shell.fork()
    reader, writer = pipe()
    ours, theirs = (reader, writer) if part.direction == "<" else (writer, reader)
    child.process.attach(1 if part.direction == "<" else 0, theirs)
    shell.jobs.substitution = _start(child, part.body)
    shell.jobs.last_pid = child.process.pid
    shell.process.attach(number, ours)
    shell.substitutions.append(number)
    return f"/dev/fd/{number}"


def _free_descriptor(shell: "Shell", highest: int = HIGHEST_SUBSTITUTION) -> int:
    for number in range(highest, 2, -1):
        if number not in shell.process.descriptors:
            return number
    raise ShellError("cannot make pipe for process substitution: Too many open files")
