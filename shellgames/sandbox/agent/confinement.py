"""Giving up privileges, for the agent and for every program that it starts."""

import ctypes
import errno
import os
import socket
import termios

from . import system_calls
from .interception import Handler, Interceptor

_PR_SET_DUMPABLE, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 4, 24, 38
_CAPABILITY_VERSION, _CAP_DAC_OVERRIDE = 0x20080522, 1
_ALLOW, _FAIL_WITH, _ASK_AGENT = 0x7FFF0000, 0x00050000, 0x7FC00000
_ASKING_LEVEL = 5  # of libseccomp's; gVisor and Linux before 5.0 stay below it
_MASKED_EQUAL, _INT_MASK = 7, 0xFFFFFFFF
_CLONE_NEWUSER = 0x10000000
_FAMILIES = {socket.AF_UNIX, socket.AF_INET, socket.AF_INET6}
_FAMILY_COUNT = 48

_libc = ctypes.CDLL(None, use_errno=True)


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


def become(uid: int, gid: int, own_proc: int) -> None:
    """Take the visitor's ids, in a user namespace that has no say over the jail's mounts."""
    _require(_libc.unshare(_CLONE_NEWUSER), "make a user namespace")
    for name, inner in (("uid_map", uid), ("gid_map", gid)):
        with open(os.open(name, os.O_WRONLY, dir_fd=own_proc), "w") as file:
            file.write(f"{inner} 0 1\n")


def drop_privileges() -> None:
    """Keep only the right to pass over the modes of the sandbox's own files, and bequeath none."""
    for capability in range(64):
        failed = _libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0)
        _require(failed and ctypes.get_errno() != errno.EINVAL, "drop capabilities")
    kept = 1 << _CAP_DAC_OVERRIDE
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)(kept, kept)
    _require(_libc.capset(header, sets), "drop capabilities")
    _require(_libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up privileges")
    _require(_libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0), "hide from the programs")


def filter_system_calls(handlers: dict[str, Handler]) -> Interceptor | None:
    """Load the filter. The calls in `handlers` go to the agent, where the kernel can do that."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(_ALLOW))

    def add(name: str, action: int, *when: tuple[int, int, int]) -> int:
        number: int = library.seccomp_syscall_resolve_name(name.encode())
        tests = [_Comparison(index, _MASKED_EQUAL, mask, value) for index, mask, value in when]
        if number >= 0:  # else this architecture has no such call
            array = (_Comparison * len(tests))(*tests)
            added = library.seccomp_rule_add_array(rules, action, number, len(tests), array)
            _require(added, f"filter {name}")
        return number

    refuse = _FAIL_WITH | errno.EPERM
    for name in system_calls.NEVER + system_calls.FOR_SETUP:
        add(name, refuse)
    for name in ["clone3", *system_calls.UNMETERED]:  # a filter cannot see clone3's flags
        add(name, _FAIL_WITH | errno.ENOSYS)
    add("clone", refuse, (0, _CLONE_NEWUSER, _CLONE_NEWUSER))
    add("ioctl", refuse, (1, _INT_MASK, termios.TIOCSTI))
    add("prlimit64", refuse, (0, _INT_MASK, os.getpid()))  # which could cripple the watchdog
    for family in set(range(_FAMILY_COUNT)) - _FAMILIES:
        add("socket", _FAIL_WITH | errno.EAFNOSUPPORT, (0, _INT_MASK, family))
    can_ask = library.seccomp_api_get() >= _ASKING_LEVEL
    asked = {add(name, _ASK_AGENT): each for name, each in handlers.items() if can_ask}
    _require(library.seccomp_load(rules), "load the seccomp filter")
    return Interceptor(library.seccomp_notify_fd(rules), asked) if asked else None


def _require(result: int, purpose: str) -> None:
    if result:
        raise OSError(f"cannot {purpose}")
