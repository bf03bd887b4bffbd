"""Terminals, and what gVisor's lack.

It turns Ctrl-C into a signal even when told not to, so we move the keys. It also never hangs up.
"""

import contextlib
import os
import signal
import struct
import termios
import tty
from collections.abc import Iterable
from typing import Any

from .tracee import Process

SETTING_REQUESTS = (termios.TCSETS, termios.TCSETSW, termios.TCSETSF)
KERNEL_MODES = struct.Struct("4IB19s")
_LOCAL_FLAGS = 3
_SIGNAL_KEYS = {termios.VINTR: 0x03, termios.VQUIT: 0x1C, termios.VSUSP: 0x1A}
_NO_KEY = 0xFF  # which UTF-8 never has


def with_signal_keys_moved(packed: bytes) -> bytes:
    """Return a program's new modes as they are to be set."""
    *flags, keys = KERNEL_MODES.unpack(packed)
    keys = bytearray(keys)
    for index, usual in _SIGNAL_KEYS.items():
        if not flags[_LOCAL_FLAGS] & termios.ISIG:
            keys[index] = _NO_KEY
        elif keys[index] == _NO_KEY:
            keys[index] = usual
    return KERNEL_MODES.pack(*flags, keys)


def set_mode(descriptor: int, usual: list[Any], mode: str) -> None:
    """`mode` is line, hidden, keys (as at readline's prompt) or raw."""
    termios.tcsetattr(descriptor, termios.TCSANOW, usual)
    if mode == "line":
        return
    if mode == "raw":
        tty.setraw(descriptor, termios.TCSANOW)
    modes = termios.tcgetattr(descriptor)
    modes[_LOCAL_FLAGS] &= ~termios.ECHO
    if mode != "hidden":
        modes[_LOCAL_FLAGS] &= ~(termios.ICANON | termios.ISIG)
        for index, key in {termios.VMIN: 1, termios.VTIME: 0}.items():
            modes[-1][index] = key
        for index in _SIGNAL_KEYS:
            modes[-1][index] = _NO_KEY
    termios.tcsetattr(descriptor, termios.TCSANOW, modes)


def leave_echo_to_session(descriptor: int) -> None:
    """The session's own terminal then echoes, and ends lines."""
    modes = termios.tcgetattr(descriptor)
    modes[tty.OFLAG] &= ~termios.OPOST
    modes[_LOCAL_FLAGS] &= ~termios.ECHO
    termios.tcsetattr(descriptor, termios.TCSANOW, modes)


def hang_up_closed(processes: Iterable[Process]) -> None:
    """Signal the processes whose terminal a program such as tmux has closed."""
    for process in processes:
        if process.terminal and not process.in_job and not os.path.exists(process.terminal):
            process.terminal = ""
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.real_pid, signal.SIGHUP)
