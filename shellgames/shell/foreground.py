"""Job control: giving the terminal to a command, until it ends or Ctrl-Z stops it."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from shellgames.kernel.process import Process
from shellgames.kernel.stopping import Gate
from shellgames.shell.errors import LeaveLoop
from shellgames.shell.jobs import Job

if TYPE_CHECKING:
    from shellgames.shell import Shell

_tasks: set["asyncio.Task[int]"] = set()  # the event loop holds its tasks only weakly


def start(process: Process, life: Coroutine[Any, Any, int]) -> "asyncio.Task[int]":
    """Run a process's life in a task of its own, which can be stopped."""
    gate = process.gate = Gate()
    task = asyncio.create_task(_behind(gate, life, process))
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


async def _behind(gate: Gate, life: Coroutine[Any, Any, int], process: Process) -> int:
    try:
        return await gate.run(life)
    finally:
        _release_terminal(process)
        process.context.note_change()


def _release_terminal(process: Process) -> None:
    """Have Ctrl-C reach the shell from the moment that its job is over, not only once it wakes."""
    terminal, running = process.terminal, process.context.running
    if terminal and process.job == terminal.foreground and process.parent_pid in running:
        parent = running[process.parent_pid]
        if parent.job != process.job and not any(
            each.job == process.job and each.parent_pid == parent.pid for each in running.values()
        ):
            terminal.foreground = parent.group


def controls_jobs(shell: "Shell") -> bool:
    process = shell.process
    in_front = process.terminal is not None and process.terminal.foreground == process.pid
    return shell.at_prompt and in_front and "monitor" in shell.options


async def attend(shell: "Shell", job: Job) -> int | None:
    """Wait for a job that leads its own group. If it stops, say so and return a status."""
    process, terminal = shell.process, shell.process.terminal
    shell.traps.awaited = job.processes
    if terminal:
        terminal.foreground = job.process.group
    try:
        while not (job.has_ended or job.stop_signal):
            await process.context.next_change()
    except BaseException:
        job.signal(signal.SIGHUP)
        raise
    finally:
        shell.traps.awaited = ()
        if terminal:
            terminal.foreground = process.group
    if job.has_ended:
        return None
    shell.jobs.add(job)
    shell.report_jobs()
    if shell.loops:
        raise LeaveLoop(shell.loops, resume=False, status=128 + job.stop_signal)
    return 128 + job.stop_signal
