"""Entering the empty root, and giving up privileges, for the agent and for every program."""

import ctypes
import errno
import functools
import math
import os
import socket
import stat
import struct
import termios
import time
from collections.abc import Iterable

from . import system_calls

ROOT = "/mnt"  # where the driver has mounted an empty tmpfs
DEVICES = {"null": 3, "zero": 5, "full": 7, "random": 8, "urandom": 9}  # by their minor numbers
PR_SET_SECCOMP, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 22, 24, 38
_CAPABILITY_VERSION, _CAPABILITIES = 0x20080522, 41
_DAC_OVERRIDE, _SYS_PTRACE = 1 << 1, 1 << 19
# chown, dac_override, fowner, fsetid, kill, setgid, setuid and net_bind_service
AS_ROOT = 0b100_1111_1011
_ALLOW, _FAIL_WITH, _TRACE = 0x7FFF0000, 0x00050000, 0x7FF00000
_NOT_EQUAL, _AT_LEAST, _MASKED_EQUAL = 1, 5, 7
_CLONE_NEWTIME, _CLONE_UNTRACED, _CLONE_NEWUSER = 0x80, 0x800000, 0x10000000
_BIND, _RECURSIVE = 1 << 12, 1 << 14
_FAMILIES = {socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK}
_FAMILY_COUNT = 48

Condition = tuple[int, int, int, int]  # an argument's index, an operator, and two operands

libc = ctypes.CDLL(None, use_errno=True)


def equal(index: int, value: int, mask: int = 0xFFFFFFFF) -> Condition:
    return index, _MASKED_EQUAL, mask, value


def not_null(index: int) -> Condition:
    return index, _NOT_EQUAL, 0, 0


@functools.cache
def _seccomp() -> ctypes.CDLL:
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    return library


@functools.cache
def number_of(name: str) -> int:
    return int(_seccomp().seccomp_syscall_resolve_name(name.encode()))


def prepare_root() -> bool:
    """Give the root its devices, and say whether its files can have different owners."""
    os.makedirs(f"{ROOT}/dev/pts", exist_ok=True)
    if not os.path.exists(f"{ROOT}/dev/pts/ptmx"):
        _bind("/dev/pts")
    os.symlink("pts/ptmx", f"{ROOT}/dev/ptmx")
    for name, minor in DEVICES.items():
        try:
            os.mknod(f"{ROOT}/dev/{name}", stat.S_IFCHR | 0o666, os.makedev(1, minor))
        except PermissionError:
            os.mknod(f"{ROOT}/dev/{name}")
            _bind(f"/dev/{name}")
    try:
        os.chown(f"{ROOT}/dev", 1, 1)
    except OSError:
        return False
    return True


def enter_root(uid: int, gid: int, uptime_s: float, *, owners: bool) -> None:
    """Where there is one uid only, it becomes the visitor's, in a further user namespace."""
    if not owners:
        _require(libc.unshare(_CLONE_NEWUSER), "make a user namespace")
        for name, inner in (("uid_map", uid), ("gid_map", gid)):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(f"{inner} 0 1\n")
        _shift_clocks(uptime_s)
    os.chroot(ROOT)
    os.chdir("/")
    bequeathed = AS_ROOT if owners else 0
    for number in range(_CAPABILITIES):
        failed = not bequeathed >> number & 1 and libc.prctl(_PR_CAPBSET_DROP, number, 0, 0, 0)
        _require(failed and ctypes.get_errno() != errno.EINVAL, "drop capabilities")
    kept = bequeathed | _DAC_OVERRIDE | _SYS_PTRACE * owners
    _require(libc.capset(*capability_sets(kept)), "drop capabilities")
    _require(libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up privileges")


def capability_sets(capabilities: int) -> tuple[bytes, bytes]:
    """Return the arguments of `capset`."""
    return struct.pack("I4x", _CAPABILITY_VERSION), struct.pack("2I16x", capabilities, capabilities)


def own_descriptors(proc: int) -> list[int]:
    directory = os.open("self/fd", os.O_RDONLY, dir_fd=proc)
    try:
        return [*map(int, os.listdir(directory))]
    finally:
        os.close(directory)


def refusals() -> bytes:
    """Return the filter that the agent shares with its programs."""
    refuse, no_family = _FAIL_WITH | errno.EPERM, _FAIL_WITH | errno.EAFNOSUPPORT
    rules: list[tuple[int, str, *tuple[Condition, ...]]] = [
        *((refuse, name) for name in system_calls.NEVER + system_calls.FOR_SETUP),
        *((_FAIL_WITH | errno.ENOSYS, name) for name in system_calls.ABSENT),
        *((refuse, "clone", equal(0, flag, flag)) for flag in (_CLONE_NEWUSER, _CLONE_UNTRACED)),
        *(  # gVisor would let anybody make a device
            (refuse, name, equal(index, kind, 0o170000))
            for name, index in (("mknod", 1), ("mknodat", 2))
            for kind in (stat.S_IFCHR, stat.S_IFBLK)
        ),
        (refuse, "ioctl", equal(1, termios.TIOCSTI)),
        *((no_family, "socket", equal(0, n)) for n in {*range(_FAMILY_COUNT)} - _FAMILIES),
        # Of netlink, only the list of interfaces, which the agent gives.
        (no_family, "socket", equal(0, socket.AF_NETLINK), (2, _AT_LEAST, 1, 0)),
    ]
    return _compile(rules)


def tracing(traced: Iterable[tuple[str, *tuple[Condition, ...]]]) -> bytes:
    """Return the filter that stops a program at the calls that the agent handles."""
    return _compile([(_FAIL_WITH | errno.EPERM, "ptrace"), *((_TRACE, *each) for each in traced)])


def load_filter(code: bytes) -> None:
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    _require(libc.prctl(PR_SET_SECCOMP, 2, program, 0, 0), "load the seccomp filter")


def _compile(rules: Iterable[tuple[int, str, *tuple[Condition, ...]]]) -> bytes:
    library = _seccomp()
    context = ctypes.c_void_p(library.seccomp_init(_ALLOW))
    for action, name, *conditions in rules:
        if (number := number_of(name)) >= 0:  # else this architecture has no such call
            tests = b"".join(struct.pack("IiQQ", *each) for each in conditions)
            added = library.seccomp_rule_add_array(context, action, number, len(conditions), tests)
            _require(added, f"filter {name}")
    reading, writing = os.pipe()
    _require(library.seccomp_export_bpf(context, writing), "compile the seccomp filter")
    os.close(writing)
    with open(reading, "rb", buffering=0) as file:
        return file.readall()


def _shift_clocks(uptime_s: float) -> None:
    """Give programs the decoy's uptime for the host's. Linux can since 5.6."""
    if libc.unshare(_CLONE_NEWTIME) == 0:
        with open("/proc/self/timens_offsets", "w") as file:
            for clock in (time.CLOCK_MONOTONIC, time.CLOCK_BOOTTIME):
                file.write(f"{clock} {math.ceil(uptime_s - time.clock_gettime(clock))} 0\n")
        # Before Linux 6.2, a child that shares our memory must share our clocks.
        with open("/proc/self/ns/time_for_children") as clocks:
            _require(libc.setns(clocks.fileno(), _CLONE_NEWTIME), "take the decoy's clocks")


def _bind(path: str) -> None:
    flags = ctypes.c_ulong(_BIND | _RECURSIVE)
    _require(libc.mount(path.encode(), (ROOT + path).encode(), b"", flags, None), f"mount {path}")


def _require(result: int, purpose: str) -> None:
    if result:
        raise RuntimeError(f"cannot {purpose}: {os.strerror(ctypes.get_errno())}")
