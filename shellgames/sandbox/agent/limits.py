"""What a sandbox's programs may use, each alone and all together."""

import contextlib
import os
import resource
import signal
from typing import NamedTuple

OPEN_FILES = 256
NICENESS = 10


class Allowance(NamedTuple):
    memory_bytes: int
    cpu_seconds: int
    processes: int
    quota_bytes: int  # the most that can come back to the session
    files: int


def volunteer_for_oom_killer() -> None:
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")


def limit_program(allowance: Allowance) -> None:
    os.nice(NICENESS)
    for kind, wanted in (
        (resource.RLIMIT_DATA, allowance.memory_bytes),
        (resource.RLIMIT_CPU, allowance.cpu_seconds),
        (resource.RLIMIT_NPROC, allowance.processes),
        (resource.RLIMIT_NOFILE, OPEN_FILES),
        (resource.RLIMIT_CORE, 0),
    ):
        inherited = resource.getrlimit(kind)[1]
        most = wanted if inherited == resource.RLIM_INFINITY else min(wanted, inherited)
        resource.setrlimit(kind, (most, most))


class Watchdog:
    """Limits on one process can be dodged by starting more, so this adds them up."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self.forgive()

    def forgive(self) -> None:
        """Start the count of CPU time anew."""
        self._spent_s = 0.0
        self._last_total_s = _own_cpu_s()

    def check(self) -> None:
        ticks = pages = 0
        for name in os.listdir("/proc"):
            if name.isdigit() and name != "1":
                with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:
                    fields = file.read().rpartition(b")")[2].split()
                    ticks += sum(map(int, fields[11:15]))
                    pages += sum(map(int, fields[21:22]))
        # The total falls when a child ends that nobody waits for, which must earn no credit.
        total_s = ticks / os.sysconf("SC_CLK_TCK") + _own_cpu_s()
        self._spent_s += max(0, total_s - self._last_total_s)
        self._last_total_s = total_s
        disks = map(os.statvfs, ("/", "/dev/shm"))
        if (
            self._spent_s > self._allowance.cpu_seconds
            or pages * resource.getpagesize() > self._allowance.memory_bytes
            or sum(disk.f_files - disk.f_ffree for disk in disks) > self._allowance.files
        ):
            kill_everything()


def kill_everything() -> None:
    if os.getpid() != 1:  # elsewhere, this would reach processes that are not the sandbox's
        raise RuntimeError("the agent is not in a process namespace of its own")
    with contextlib.suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)


def _own_cpu_s() -> float:
    """The agent's work for the programs counts, and so do the children that it has reaped."""
    return sum(os.times()[:4])
