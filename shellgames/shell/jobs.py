"""The table of background jobs."""

import asyncio
import signal
from dataclasses import dataclass, field

from shellgames.kernel.process import Process, Signalled
from shellgames.kernel.streams import Stream
from shellgames.shell.errors import ShellError
from shellgames.shell.signals import describe_signal

FINISHED_JOBS = 256  # whose status `wait` can still tell


class BackgroundTerminal(Stream):
    """A background job's stdin: reading it stops the job until `fg`."""

    is_terminal = True

    def __init__(self, terminal: Stream) -> None:
        super().__init__()
        self._terminal = terminal
        self.is_blocked = False
        self.in_foreground = asyncio.Event()

    def write_now(self, data: bytes) -> None:
        self._terminal.write_now(data)

    async def _receive(self) -> bytes:
        self.is_blocked = True
        await self.in_foreground.wait()
        self.is_blocked = False
        return await self._terminal.read()


@dataclass(eq=False)
class Job:
    number: int
    process: Process
    task: "asyncio.Task[int]"
    text: str
    stdin: Stream | None = field(default=None, repr=False)
    spared: bool = False  # from the shell's SIGHUP, by `disown -h`

    @property
    def status(self) -> int | None:
        if not self.task.done():
            return None
        return Signalled(128 + signal.SIGKILL) if self.task.cancelled() else self.task.result()

    @property
    def state(self) -> str:
        status = self.status
        if status is None:
            blocked = isinstance(self.stdin, BackgroundTerminal) and self.stdin.is_blocked
            return "Stopped" if blocked else "Running"
        if isinstance(status, Signalled):
            return describe_signal(status - 128)
        return f"Exit {status}" if status else "Done"


class Jobs:
    def __init__(self) -> None:
        self.table: list[Job] = []
        self.finished: dict[int, int] = {}  # statuses by pid, of jobs that have left the table
        self.last_pid = 0
        self.substitution: asyncio.Task[int] | None = None  # the last `<(...)`, for `wait $!`
        self.inherited = False  # a subshell can list its parent's jobs, but not wait for them

    def fork(self) -> "Jobs":
        twin = Jobs()
        twin.table, twin.last_pid, twin.inherited = self.table.copy(), self.last_pid, True
        return twin

    def add(self, process: Process, task: "asyncio.Task[int]", text: str) -> Job:
        if self.inherited:
            self.table, self.inherited = [], False
        if len(self.table) > FINISHED_JOBS:
            self.take_finished()
        number = self.table[-1].number + 1 if self.table else 1
        self.table.append(Job(number, process, task, text, process.descriptors.get(0)))
        self.last_pid = process.pid
        return self.table[-1]

    def remove(self, job: Job) -> None:
        self.table.remove(job)
        if job.status is not None:
            self.finished[job.process.pid] = job.status
            if len(self.finished) > FINISHED_JOBS:
                del self.finished[next(iter(self.finished))]

    def take_finished(self) -> str:
        """Remove the jobs that have ended, and return the lines that tell of them."""
        ended = [job for job in self.table if job.task.done()]
        report = "".join(f"{self.describe(job)}\n" for job in ended)
        for job in ended:
            self.remove(job)
        return report

    def describe(self, job: Job, *, with_pid: bool = False) -> str:
        mark = "+" if job is self.table[-1] else "-" if job is self.table[-2] else " "
        pid = f"{job.process.pid:5}" if with_pid else ""
        ampersand = " &" if job.state == "Running" else ""
        return f"[{job.number}]{mark} {pid} {job.state:<24}{job.text}{ampersand}"

    def find(self, name: str) -> Job:
        """Look up `%1`, `%+`, `%-`, `%prefix` or `%?text`."""
        key = name.removeprefix("%")
        if key in ("", "%", "+", "-"):
            found = self.table[-2:][:1] if key == "-" else self.table[-1:]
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

    def hang_up(self) -> None:
        for job in self.table:
            if not job.spared:
                job.process.context.signal_group(job.process.group, signal.SIGHUP)
