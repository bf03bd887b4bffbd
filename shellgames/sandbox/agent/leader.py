"""The parent that a program on a terminal needs.

Linux drops SIGTSTP unless a process's group has a parent elsewhere in its session, as a shell is.
"""

import contextlib
import ctypes
import os
import signal
from typing import NoReturn

TITLE = b"-bash"
_PR_SET_NAME = 15
_ARGUMENT_FIELDS = slice(45, 47)  # of /proc/PID/stat, after the name


def fork_job(terminal: int) -> None:
    """Return in a child that has the terminal. The caller stays, to stop and end as it does."""
    if job := os.fork():
        _follow(job)
    os.setpgid(0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
    os.tcsetpgrp(terminal, os.getpid())


def _follow(job: int) -> NoReturn:
    code = 127
    try:
        signal.set_wakeup_fd(-1)
        with contextlib.suppress(OSError, ValueError):
            _retitle()
        os.closerange(0, max(map(int, os.listdir("/proc/self/fd"))) + 1)
        while os.WIFSTOPPED(status := os.waitpid(job, os.WUNTRACED)[1]):
            os.kill(os.getpid(), signal.SIGSTOP)
        code = os.waitstatus_to_exitcode(status)
        if code < 0:
            with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
                signal.signal(-code, signal.SIG_DFL)
            os.kill(os.getpid(), -code)
    finally:
        os._exit(code)


def _retitle() -> None:
    """Or `ps` would show the agent's command line."""
    ctypes.CDLL(None).prctl(_PR_SET_NAME, TITLE[1:], 0, 0, 0)
    with open("/proc/self/stat", "rb") as file:
        start, end = map(int, file.read().rpartition(b")")[2].split()[_ARGUMENT_FIELDS])
    ctypes.memmove(start, TITLE.ljust(end - start, b"\0"), end - start)
