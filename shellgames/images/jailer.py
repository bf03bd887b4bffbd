"""The first process of a jail in which an image is installed and recorded.

It runs as a script, with the standard library alone, since it can import nothing once its root
has changed. It makes new user, mount, network, process, IPC and host name namespaces, in which
the caller is root without capabilities. Then it runs one request for each line of its input,
and answers with one line. Both are JSON.

Given only a directory, it mounts a tmpfs there in a namespace of its own, and keeps that until
its input ends. Others reach it through /proc.
"""

import contextlib
import ctypes
import json
import os
import re
import resource
import select
import signal
import socket
import subprocess
import sys
from typing import Any

_USERS, _MOUNTS = 0x10000000, 0x20000
_NAMESPACES = _USERS | _MOUNTS | 0x40000000 | 0x20000000 | 0x8000000 | 0x4000000
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC = 1, 2, 4, 8
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 32, 4096, 16384, 1 << 18
_SET_PARENT_DEATH_SIGNAL, _DROP_CAPABILITY, _SET_NO_NEW_PRIVILEGES = 1, 24, 38
_DEVICES = ("null", "zero", "full", "random", "urandom")
_LOOK_S = 0.05
_WORK_FACTOR, _WAIT_FACTOR = 3, 30  # for CPU time, and for the wait for it on a busy machine
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _mount(source: str, target: str, flags: int, kind: str = "", options: str = "") -> None:
    words = [os.fsencode(each) for each in (source, target, kind)]
    _checked(_libc.mount(*words, ctypes.c_ulong(flags), options.encode() or None))


def _control(option: int, value: int) -> int:
    return int(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def _unshare(namespaces: int) -> None:
    uid, gid = os.geteuid(), os.getegid()
    _checked(_libc.unshare(namespaces))
    for name, text in (("setgroups", "deny"), ("uid_map", f"0 {uid} 1"), ("gid_map", f"0 {gid} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def _join_keeper(root: str) -> str:
    """A directory can be mounted only from within its own namespace. Return its path there."""
    if not (kept := re.fullmatch(r"(/proc/\d+)/root(/.*)", root, re.DOTALL)):
        return root
    with open(f"{kept[1]}/ns/user") as users, open(f"{kept[1]}/ns/mnt") as mounts:
        _checked(_libc.setns(users.fileno(), _USERS))
        _checked(_libc.setns(mounts.fileno(), _MOUNTS))
    return kept[2]


def _leave_host() -> None:
    _unshare(_NAMESPACES)
    _control(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    if child := os.fork():
        os._exit(bool(os.waitpid(child, 0)[1]))
    _control(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def _enter(root: str, hostname: str, is_writable: bool) -> None:
    _mount("", "/", _RECURSIVE | _PRIVATE)
    _mount(root, root, _BIND)
    for directory, mode in (("dev", "755"), ("run", "755"), ("tmp", "1777")):
        _mount("tmpfs", f"{root}/{directory}", _NO_SUID, "tmpfs", f"mode={mode}")
    for name in _DEVICES:
        open(f"{root}/dev/{name}", "w").close()
        _mount(f"/dev/{name}", f"{root}/dev/{name}", _BIND)
    for name, number in (("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")):
        os.symlink(f"/proc/self/fd{number}", f"{root}/dev/{name}")
    for directory in ("dev/shm", "run/lock"):
        os.mkdir(f"{root}/{directory}")
    # Processes only, so no cpuinfo. A container may refuse even that, and little needs it.
    with contextlib.suppress(OSError):
        _mount("proc", f"{root}/proc", _NO_SUID | _NO_DEVICES | _NO_EXEC, "proc", "subset=pid")
    if not is_writable:
        locked = os.statvfs(root).f_flag & (_NO_SUID | _NO_DEVICES | _NO_EXEC)
        _mount("", root, _REMOUNT | _BIND | _READ_ONLY | locked)
        with contextlib.suppress(FileNotFoundError):
            _mount("tmpfs", f"{root}/root", _NO_SUID, "tmpfs")
    socket.sethostname(hostname)
    os.chroot(root)
    os.chdir("/")
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for capability in range(64):
        _control(_DROP_CAPABILITY, capability)
    _checked(_control(_SET_NO_NEW_PRIVILEGES, 1))


def _end_all_others() -> None:
    if os.getpid() == 1:  # so that -1 means this jail's processes
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)


def _activity() -> tuple[bool, float]:
    """Say whether any program is at work, and how much CPU time the living ones have used."""
    is_working, ticks = False, 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as status:
            if pid != "1":
                fields = status.read().rpartition(b") ")[2].split()
                is_working |= fields[0] in b"RD"
                ticks += sum(map(int, fields[11:15]))
    return is_working, ticks / os.sysconf("SC_CLK_TCK")


def _wait(program: "subprocess.Popen[bytes]", seconds: float, stdin: int | None) -> int | None:
    """Give up on one that has read `stdin`, been idle so long, or worked for several times that."""
    patience_s, handle = seconds, os.pidfd_open(program.pid)
    try:
        while not select.select([handle], [], [], _LOOK_S)[0]:
            is_working, cpu_s = _activity()
            patience_s -= _LOOK_S / (_WAIT_FACTOR if is_working else 1)
            has_read = stdin is not None and os.lseek(stdin, 0, os.SEEK_CUR)
            if has_read or patience_s < 0 or cpu_s > _WORK_FACTOR * seconds:
                program.kill()
        return program.wait()
    finally:
        os.close(handle)


def _run(request: dict[str, Any]) -> dict[str, Any]:
    """Run one program to its end. The status is None if it could not start, or was stopped."""
    most = request["output_bytes"]
    outputs = [os.memfd_create("output") for _ in range(2)]
    stdin = os.memfd_create("input")
    os.pwrite(stdin, b"\n", 0)
    status = None
    with contextlib.suppress(OSError):
        program = subprocess.Popen(
            request["argv"],
            executable=request["path"],
            env=request["environment"],
            cwd=request["directory"],
            stdin=stdin,
            stdout=outputs[0],
            stderr=outputs[1],
            start_new_session=True,
        )
        if request["is_recording"]:
            resource.prlimit(program.pid, resource.RLIMIT_FSIZE, (most, most))
        status = _wait(program, request["seconds"], stdin if request["is_recording"] else None)
    _end_all_others()
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    texts = []
    for output in outputs:
        texts.append(os.pread(output, most, max(0, os.fstat(output).st_size - most)))
        os.close(output)
    stdout, stderr = (text.decode("latin-1") for text in texts)
    has_read = bool(os.lseek(stdin, 0, os.SEEK_CUR))
    os.close(stdin)
    status = status if (status or 0) >= 0 else None
    return {"stdout": stdout, "stderr": stderr, "status": status, "has_read": has_read}


def main(root: str, hostname: str, access: str) -> None:
    try:
        root = _join_keeper(root)
        _leave_host()
        _enter(root, hostname, access == "writable")
    except OSError as error:
        print(json.dumps({"refused": error.strerror}), flush=True)
        return
    print("{}", flush=True)
    for line in sys.stdin:
        print(json.dumps(_run(json.loads(line))), flush=True)


def keep(directory: str) -> None:
    with contextlib.suppress(OSError):
        _unshare(_USERS | _MOUNTS)
        _mount("", "/", _RECURSIVE | _PRIVATE)
        _mount("tmpfs", directory, _NO_SUID, "tmpfs", "mode=700")
        print("{}", flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[2:] else keep(sys.argv[1])
