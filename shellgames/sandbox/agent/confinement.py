"""Giving up privileges, and watching what the programs use."""

import contextlib
import ctypes
import errno
import os
import resource
import signal
import socket
import termios
from typing import NamedTuple

from . import system_calls

_PR_SET_DUMPABLE, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 4, 24, 38
_CAPABILITY_VERSION, _CAP_DAC_OVERRIDE = 0x20080522, 1
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000
_MASKED_EQUAL, _INT_MASK = 7, 0xFFFFFFFF
_CLONE_NEWUSER = 0x10000000
_FAMILIES = {socket.AF_UNIX, socket.AF_INET, socket.AF_INET6}
_FAMILY_COUNT = 48
OPEN_FILES = 256


class Allowance(NamedTuple):
    memory_bytes: int
    cpu_seconds: int
    processes: int
    disk_bytes: int
    files: int


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


def confine() -> None:
    """Keep only the right to pass over the modes of the sandbox's own files, and bequeath none."""
    libc = ctypes.CDLL(None, use_errno=True)
    for capability in range(64):
        if libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0) and ctypes.get_errno() != errno.EINVAL:
            raise OSError("cannot drop capabilities")
    kept = 1 << _CAP_DAC_OVERRIDE
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)(kept, kept)
    _require(libc.capset(header, sets), "drop capabilities")
    _require(libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up privileges")
    _require(libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0), "hide from the programs")
    _filter_system_calls()


def limit_program(allowance: Allowance) -> None:
    os.nice(10)
    for kind, most in (
        (resource.RLIMIT_DATA, allowance.memory_bytes),
        (resource.RLIMIT_CPU, allowance.cpu_seconds),
        (resource.RLIMIT_NPROC, allowance.processes),
        (resource.RLIMIT_NOFILE, OPEN_FILES),
        (resource.RLIMIT_CORE, 0),
    ):
        resource.setrlimit(kind, (most, most))


class Watchdog:
    """Limits on one process can be dodged by starting more, so this adds them up."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self.forgive()

    def forgive(self) -> None:
        """Start the count of CPU time anew."""
        self._forgiven_s = _reaped_cpu_s()

    def check(self) -> None:
        ticks = pages = 0
        for name in os.listdir("/proc"):
            if name.isdigit() and name != "1":
                with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:
                    fields = file.read().rpartition(b")")[2].split()
                    ticks += sum(map(int, fields[11:15]))
                    pages += int(fields[21])
        cpu_s = ticks / os.sysconf("SC_CLK_TCK") + _reaped_cpu_s() - self._forgiven_s
        disks = map(os.statvfs, ("/", "/dev/shm"))
        if (
            cpu_s > self._allowance.cpu_seconds
            or pages * resource.getpagesize() > self._allowance.memory_bytes
            or sum(disk.f_files - disk.f_ffree for disk in disks) > self._allowance.files
        ):
            kill_everything()


def kill_everything() -> None:
    if os.getpid() != 1:  # elsewhere, this would reach processes that are not the sandbox's
        raise RuntimeError("the agent is not in a process namespace of its own")
    with contextlib.suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)


def _reaped_cpu_s() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _filter_system_calls() -> None:
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(_ALLOW))

    def refuse(name: str, code: int, *when: tuple[int, int, int]) -> None:
        number = library.seccomp_syscall_resolve_name(name.encode())
        tests = [_Comparison(index, _MASKED_EQUAL, mask, value) for index, mask, value in when]
        if number >= 0:  # else this architecture has no such call
            array = (_Comparison * len(tests))(*tests)
            added = library.seccomp_rule_add_array(
                rules, _FAIL_WITH | code, number, len(tests), array
            )
            _require(added, f"forbid {name}")

    for name in system_calls.NEVER + system_calls.FOR_SETUP:
        refuse(name, errno.EPERM)
    for name in ["clone3", *system_calls.UNMETERED]:  # a filter cannot see clone3's flags
        refuse(name, errno.ENOSYS)
    refuse("clone", errno.EPERM, (0, _CLONE_NEWUSER, _CLONE_NEWUSER))
    refuse("ioctl", errno.EPERM, (1, _INT_MASK, termios.TIOCSTI))
    for family in set(range(_FAMILY_COUNT)) - _FAMILIES:
        refuse("socket", errno.EAFNOSUPPORT, (0, _INT_MASK, family))
    _require(library.seccomp_load(rules), "load the seccomp filter")


def _require(result: int, purpose: str) -> None:
    if result:
        raise OSError(f"cannot {purpose}")
