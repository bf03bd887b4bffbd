"""Starting a job's first process."""

import asyncio
import contextlib
import dataclasses
import errno
import re
import signal
import traceback
from collections.abc import Coroutine, Sequence
from typing import Any

from shellgames.events import Fault, JobFinished, JobStarted
from shellgames.kernel.process import Context, Login, Process
from shellgames.kernel.streams import Device
from shellgames.memory.accounts import User
from shellgames.memory.inode import os_error
from shellgames.memory.logbook import MESSAGE_CHARACTERS, Entry
from shellgames.memory.lookup import Lookup
from shellgames.posix.text import decode
from shellgames.timeline.reading import is_visitors

CANNOT_START = 126
OUTPUT_BYTES = 4096  # of a job, for the operator
LINES_PER_RUN = 1000  # that the journal takes, as its rate limit would
_PATH = re.compile(r"(?<![\w$])/[\w./+@-]{1,255}")


class JobOutput(Device):
    """Keeps the start of what a job prints, and gives its lines to the journal if it has a tag."""

    def __init__(self, process: Process, tag: str = "") -> None:
        super().__init__()
        self.start = b""
        self._process, self._tag, self._lines_left = process, tag, LINES_PER_RUN * bool(tag)
        self.path = f"socket:[{12_000 + process.pid}]"

    def write_now(self, data: bytes) -> None:
        self.start += data[: OUTPUT_BYTES - len(self.start)]
        process = self._process
        for line in data.split(b"\n", self._lines_left)[: self._lines_left]:
            if line:
                self._lines_left -= 1
                entry = Entry(0, self._tag, decode(line[:MESSAGE_CHARACTERS]), process.pid)
                uid = process.files.credentials.uid
                process.memory.machine.log_all([entry._replace(unit=process.unit, uid=uid)])


def named_paths(command: str) -> list[str]:
    return _PATH.findall(command[:4096])[:16]


def names_visitors_program(files: Lookup, command: str) -> bool:
    paths = (path for path in named_paths(command) if is_visitors(files, path))
    return any(files.stat(path).mode & 0o111 or "." in path[-5:] for path in paths)


def spawn(context: Context, login: Login, user: User, unit: str, parent: int = 1) -> Process:
    """Fails with EAGAIN before jobs take the processes that a login needs."""
    if len(context.running) >= context.limits.processes // 2:
        raise os_error(errno.EAGAIN)
    unattended = dataclasses.replace(login, terminal=None)
    process = Process(context, unattended, context.memory.accounts.credentials(user))
    process.depth, process.parent_pid, process.unit = 1, parent, unit
    process.descriptors = {0: Device()}
    process.environ = {"LANG": "C.UTF-8", "LOGNAME": user.name, "HOME": user.home}
    return process


async def run_job(
    process: Process, kind: str, name: str, argv: Sequence[str], output: JobOutput, shown: str
) -> int:
    """Run a spawned process to its end. An `OSError` means that it could not start."""
    user = process.memory.accounts.user(process.files.credentials.uid)
    process.emit(JobStarted(kind, name, user.name if user else "", shown))
    for number in {1, 2} - process.descriptors.keys():
        process.descriptors[number] = output.hold()
    status = CANNOT_START
    try:
        status = await process.supervise(lambda: process.execute(process.locate(argv[0]), argv))
    except asyncio.CancelledError:
        status = 128 + signal.SIGKILL
        raise
    finally:
        process.emit(JobFinished(kind, name, shown, int(status), decode(output.start)))
    return status


def in_background(
    context: Context, login: Login, key: str, work: Coroutine[Any, Any, object]
) -> None:
    """Keep the session loaded for as long as `work` takes."""

    async def run() -> None:
        try:
            with contextlib.suppress(OSError):
                await work
        except Exception:
            login.emit(Fault("job", traceback.format_exc()))
        finally:
            if context.jobs.get(key) is asyncio.current_task():
                del context.jobs[key]
            context.on_job_end()

    task = context.jobs[key] = asyncio.create_task(run())
    task.add_done_callback(lambda _: work.close())  # a task may be cancelled before it starts
