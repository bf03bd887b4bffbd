"""at, batch, atq and atrm. `kernel.jobs` runs what they store."""

import re
import shlex
import time

from shellgames.events import MachineChanged
from shellgames.kernel.jobs.scheduler import AT_JOB, AT_SPOOL, JOBS
from shellgames.memory.decoy import DAY_S
from shellgames.memory.inode import Inode
from shellgames.posix.dates import parse_date
from shellgames.posix.errors import Failure
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.timeline.reading import names_in, text_of

SCRIPT_BYTES = 1 << 14
_COUNTER = "at jobs"
_WORDS = {"midnight": "00:00", "noon": "12:00", "teatime": "16:00"}


def _queue(call: Call) -> dict[str, tuple[str, int, Inode]]:
    """Return the caller's jobs by number: each one's path, time and file."""
    files, jobs = call.files.acting_as(), {}
    for found in filter(None, map(AT_JOB.fullmatch, names_in(files, AT_SPOOL))):
        file = files.probe(path := f"{AT_SPOOL}/{found[0]}")
        if file and call.files.credentials.uid in (0, file.uid):
            jobs[str(int(found[1], 16))] = path, int(found[2], 16) * 60, file
    return jobs


def _when(moment: int) -> str:
    return time.asctime(time.gmtime(moment))


@program("at", "batch", "atq", "atrm", options="f= l r|d c m M q= v", lacks="h V t=", hint="")
async def at(call: Call) -> int:
    files, queue = call.files.acting_as(), _queue(call)
    action = {"atq": "l", "atrm": "r"}.get(call.program) or call.options.last_of("l", "r", "c")
    if action is None:
        return await _submit(call, len(queue))
    if action == "l":
        for number, (_, due, file) in queue.items():
            await call.print(f"{number}\t{_when(due)} a {call.memory.accounts.user_name(file.uid)}")
    for number in call.operands if action != "l" else ():
        if (job := queue.pop(number, None)) is None:
            call.write_error(f"Cannot find jobid {number}\n")
            call.status = 1
        elif action == "c":
            await call.write(text_of(files, job[0]))
        else:
            files.unlink(job[0])
            call.process.emit(MachineChanged("at", number, "removed"))
    return call.status


async def _submit(call: Call, queued: int) -> int:
    now, machine, who = time.time(), call.memory.machine, call.files.credentials
    text = " ".join(_WORDS.get(word, word) for word in call.operands) or "now" * (
        call.program == "batch"
    )
    moment = parse_date(re.sub(r"\+ *", "+", text), now) if text else None
    if moment is None or not 0 < moment < 2**33:
        call.write_error("Garbled time\n")
        return 1
    if queued >= JOBS:
        raise Failure("Cannot create atjob file: Disk quota exceeded")
    due = int(moment + DAY_S * (moment < now - 60)) // 60 * 60
    call.write_error("warning: commands will be executed using /bin/sh\n")
    script = decode((await call.read_file(call.options.get("f", "-")))[:SCRIPT_BYTES])
    names = (name for name in call.environ if name.isidentifier())
    exports = "".join(f"{n}={shlex.quote(call.environ[n])}; export {n}\n" for n in names)
    head = f"#!/bin/sh\n# atrun uid={who.uid} gid={who.gid}\n{exports * (len(exports) < 8192)}"
    number = int(machine.marks.get(_COUNTER, 0)) % 0xFFFFF + 1
    machine.mark(_COUNTER, number)
    files, path = call.files.acting_as(), f"{AT_SPOOL}/a{number:05x}{due // 60:08x}"
    files.make_directory(AT_SPOOL, parents=True)
    files.write(
        path, encode(f"{head}cd {shlex.quote(call.files.cwd)} || exit 1\n{script}\n"), mode=0o700
    )
    files.chown(path, who.uid, None)
    call.process.emit(MachineChanged("at", str(number), f"{_when(due)}: {script}"))
    call.write_error(f"job {number} at {_when(due)}\n")
    return 0
