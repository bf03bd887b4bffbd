"""The table of jobs that run in the background or are stopped."""

import asyncio
import functools
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shellgames.kernel.process import Process, Signalled
from shellgames.shell.errors import ShellError
from shellgames.shell.signals import describe_signal
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.printer import format_command

FINISHED_JOBS = 256  # whose status `wait` can still tell
JOB_TEXT_CHARACTERS = 4096


@dataclass(eq=False)
class Job:
    """A command, or a pipeline whose parts each have a task."""

    processes: Sequence[Process]
    tasks: Sequence["asyncio.Task[int]"]
    command: tree.Command
    number: int = 0  # until it enters the table
    rank: int = 0  # the highest was the last to start or stop
    reported_stop: bool = False
    spared: bool = False  # from the shell's SIGHUP, by `disown -h`
    forget: Callable[[], None] | None = None  # tidies up once its end has been noticed

    @property
    def process(self) -> Process:
        return self.processes[0]

    @functools.cached_property
    def text(self) -> str:
        return format_command(self.command)[:JOB_TEXT_CHARACTERS]

    @property
    def has_ended(self) -> bool:
        return all(task.done() for task in self.tasks)

    @property
    def status(self) -> int | None:
        if not self.has_ended:
            return None
        last = self.tasks[-1]
        return Signalled(128 + signal.SIGKILL) if last.cancelled() else last.result()

    @property
    def stop_signal(self) -> int:
        """What it is stopped by, if it is."""
        stopped = self.process.context.stopped
        return next((each.stop_signal for each in stopped if self._includes(each)), 0)

    def _includes(self, process: Process) -> bool:
        return any(process.gate is each.gate for each in self.processes)

    @property
    def state(self) -> str:
        status = self.status
        if status is None:
            return "Stopped" if self.stop_signal else "Running"
        if isinstance(status, Signalled):
            return describe_signal(status - 128)
        return f"Exit {status}" if status else "Done"

    def signal(self, number: int) -> None:
        leader = self.process
        if leader.group == leader.pid:
            leader.context.signal_group(leader.group, number)
        else:
            leader.signal(number)

    def resume(self) -> None:
        self.reported_stop = False
        self.signal(signal.SIGCONT)
        for process in [*filter(self._includes, self.process.context.stopped)]:
            process.signal(signal.SIGCONT)  # it has made a group of its own


class Jobs:
    def __init__(self) -> None:
        self.table: list[Job] = []
        self.finished: dict[int, int] = {}  # statuses by pid, of jobs that have left the table
        self.last_pid = 0
        self.substitution: asyncio.Task[int] | None = None  # the last `<(...)`, for `wait $!`
        self.inherited = False  # a subshell can list its parent's jobs, but not wait for them
        self.seems_stopped: Job | None = None  # killed, but bash prompts before it hears of that
        self.warned_at = 0  # the input line at which `exit` was refused over stopped jobs

    def fork(self) -> "Jobs":
        twin = Jobs()
        twin.table, twin.last_pid, twin.inherited = self.table.copy(), self.last_pid, True
        return twin

    def add(self, job: Job) -> None:
        """Enter a job if it is new, and make it the current one."""
        if self.inherited:
            self.table, self.inherited = [], False
        job.rank = 1 + max((each.rank for each in self.table), default=0)
        if not job.number:
            if len(self.table) > FINISHED_JOBS:
                self.take_news()
            job.number = self.table[-1].number + 1 if self.table else 1
            self.table.append(job)

    def remove(self, job: Job) -> None:
        self.table.remove(job)
        if job.status is not None:
            if job.forget and not self.inherited:
                job.forget()
            self.finished[job.process.pid] = job.status
        if len(self.finished) > FINISHED_JOBS:
            del self.finished[next(iter(self.finished))]

    def take_news(self) -> str:
        """Return the lines that tell of jobs that have stopped, or ended and are now removed."""
        killed, self.seems_stopped = self.seems_stopped, None
        if killed and killed in self.table:
            return f"\n{self.describe(killed, state='Stopped')}\n"
        stopped = [job for job in self.table if job.stop_signal and not job.reported_stop]
        for job in stopped:
            job.reported_stop = True
            self.add(job)
        news = [job for job in self.table if job.has_ended or job in stopped]
        report = "".join("\n" * (job in stopped) + f"{self.describe(job)}\n" for job in news)
        for job in news:
            if job.has_ended:
                self.remove(job)
        return report

    def _by_recency(self) -> list[Job]:
        return sorted(self.table, key=lambda job: (not job.reported_stop, -job.rank))

    def mark(self, job: Job) -> str:
        return dict(zip(self._by_recency(), "+-", strict=False)).get(job, " ")

    def describe(self, job: Job, *, with_pid: bool = False, state: str = "") -> str:
        pid, state = f" {job.process.pid:5}" if with_pid else " ", state or job.state
        if with_pid and job.stop_signal:
            state = describe_signal(job.stop_signal)
        ampersand = " &" if state == "Running" else ""
        return f"[{job.number}]{self.mark(job)}{pid} {state:<24}{job.text}{ampersand}"

    def find(self, name: str) -> Job:
        """Look up `%1`, `%+`, `%-`, `%prefix` or `%?text`."""
        key = name.removeprefix("%")
        if key in ("", "%", "+", "-"):
            found = self._by_recency()[: 2 if key == "-" else 1][-1:]
        elif key.isdigit():
            found = [job for job in self.table if str(job.number) == key]
        elif key.startswith("?"):
            found = [job for job in self.table if key[1:] in job.text]
        else:
            found = [job for job in self.table if job.text.startswith(key)]
        if len(found) != 1:
            raise ShellError(
                f"{key}: ambiguous job spec" if found else f"{name or 'current'}: no such job"
            )
        return found[0]

    def hang_up(self, *, running_too: bool) -> None:
        for job in self.table:
            if not job.spared and (running_too or job.stop_signal):
                job.signal(signal.SIGHUP)
                job.resume()
