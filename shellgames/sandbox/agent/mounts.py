"""Finishing the jail's tree, while the agent may still mount."""

import contextlib
import ctypes
import os
from collections.abc import Collection, Mapping

from .layout import CONFIGURATION, PROVIDED, SOFTWARE, STAGE

OPENED_DIRECTORIES = 32  # each costs a mount for every file in it
_READ_ONLY, _NO_SUID, _NO_DEV, _REMOUNT, _BIND, _RECURSIVE = 1, 2, 4, 32, 1 << 12, 1 << 14
_DETACH = 2
_MASKS = f"{STAGE}/masks"

_libc = ctypes.CDLL(None, use_errno=True)


def copy_configuration() -> None:
    for path in CONFIGURATION:
        if os.path.lexists(STAGE + path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            _copy(path)


def open_software(shown: Collection[str], replaced: Collection[str]) -> set[str]:
    """Make the directories in `shown` writable, and return all that is still not the session's.

    An overlay would be simpler, but exposes a part of the kernel that has had many escapes.
    """
    provided, pending = set(PROVIDED), []
    for top in SOFTWARE:
        if top in shown and os.path.isdir(top):
            os.makedirs(STAGE + top)
            _bind(top, STAGE + top)
            _unmount(top)
            provided.remove(top)
            pending.append(top)
    for directory in pending:
        for entry in os.scandir(STAGE + directory):
            path = f"{directory}/{entry.name}"
            if path in replaced:
                continue
            if entry.is_symlink():
                os.symlink(os.readlink(entry), path)
            elif entry.is_dir():
                os.mkdir(path)
                if path in shown and len(pending) < OPENED_DIRECTORIES:
                    pending.append(path)
                    continue
                _bind(entry.path, path)
            else:
                _write(path, b"")
                _bind(entry.path, path)
            provided.add(path)
    return provided


def mask_kernel(masks: Mapping[str, str]) -> None:
    """Cover /sys, process 1, and all of /proc that is about the machine, with `masks` or blanks."""
    covered = ["/sys", "/proc/1"]
    for entry in os.scandir("/proc"):
        if not (entry.name.isdigit() or entry.is_symlink()) and os.access(entry, os.R_OK):
            covered.append(entry.path)
    for path, content in masks.items():
        os.makedirs(os.path.dirname(_MASKS + path), exist_ok=True)
        _write(_MASKS + path, os.fsencode(content))
    os.makedirs(f"{_MASKS}/proc", exist_ok=True)
    for path in covered:
        if os.path.isdir(path):
            os.makedirs(_MASKS + path, exist_ok=True)
        elif path not in masks:
            _write(_MASKS + path, b"")
    _mount(STAGE, STAGE, _REMOUNT | _BIND | _READ_ONLY | _NO_SUID | _NO_DEV)
    with contextlib.suppress(OSError):  # a link, which only Linux itself lets us cover
        link = os.open("/proc/mounts", os.O_PATH | os.O_NOFOLLOW)
        _bind(f"{_MASKS}/proc/mounts", f"/proc/self/fd/{link}")
    for path in covered:
        _bind(_MASKS + path, path)


def remove_stage() -> None:
    _unmount(STAGE)
    os.rmdir(STAGE)


def _copy(path: str) -> None:
    source = STAGE + path
    if os.path.islink(source):
        os.symlink(os.readlink(source), path)
    elif os.path.isdir(source):
        os.mkdir(path)
        for name in os.listdir(source):
            _copy(f"{path}/{name}")
    else:
        with open(source, "rb") as file:
            _write(path, file.read())


def _write(path: str, content: bytes) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(content)


def _bind(source: str, target: str) -> None:
    """The new mount is read-only if the source's is."""
    _mount(source, target, _BIND | _RECURSIVE)


def _mount(source: str, target: str, flags: int) -> None:
    if _libc.mount(os.fsencode(source), os.fsencode(target), b"none", ctypes.c_ulong(flags), None):
        raise OSError(f"cannot mount {target}: {os.strerror(ctypes.get_errno())}")


def _unmount(path: str) -> None:
    if _libc.umount2(os.fsencode(path), _DETACH):
        raise OSError(f"cannot unmount {path}: {os.strerror(ctypes.get_errno())}")
