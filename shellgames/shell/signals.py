"""The names of Linux's signals, and whom one is sent to."""

import contextlib
import errno
import signal

from shellgames.kernel.process import Process
from shellgames.kernel.processes import process_table, send_signal
from shellgames.memory.inode import os_error

_CLASSIC = """HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT
STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"""
SIGNAL_NAMES = {
    **dict(enumerate(_CLASSIC.split(), start=1)),
    34: "RTMIN",
    **{34 + step: f"RTMIN+{step}" for step in range(1, 16)},
    **{64 - step: f"RTMAX-{step}" for step in range(14, 0, -1)},
    64: "RTMAX",
}
_NUMBERS = {"EXIT": 0} | {name: number for number, name in SIGNAL_NAMES.items()}
_NUMBERS |= {str(number): number for number in range(65)}


def signal_number(text: str) -> int | None:
    """Read a signal's number or name, in any letter case, with or without SIG."""
    return _NUMBERS.get(
        text.lstrip("0") or "0" if text.isdigit() else text.upper().removeprefix("SIG")
    )


def describe_signal(number: int) -> str:
    return signal.strsignal(number) or f"Unknown signal {number}"


def signal_target(sender: Process, pid: int, number: int) -> None:
    """Signal as kill(2) does: 0 is the sender's group, -1 everybody else, and -N group N."""
    if pid > 0:
        send_signal(sender, pid, number)
        return
    tasks = process_table(sender).values()
    if pid == -1:
        targets = [task.pid for task in tasks if task.pid != sender.pid]
    else:
        targets = [task.pid for task in tasks if task.group == (-pid or sender.group)]
    if not targets:
        raise os_error(errno.ESRCH)
    for target in targets:
        with contextlib.suppress(OSError):
            send_signal(sender, target, number)
