"""Running an image's own programs while it is built: no network, no root and no host in sight."""

import contextlib
import itertools
import json
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from shellgames.images.errors import CannotBuildHere
from shellgames.memory.accounts import ROOT_PATH

HOSTNAME = "localhost"
OUTPUT_BYTES = 1 << 18
_ENVIRONMENT = {"PATH": ROOT_PATH, "HOME": "/root", "USER": "root", "LANG": "C.UTF-8"}
_MEMORY_LIMITS = ("/sys/fs/cgroup/{}/memory.max", "/sys/fs/cgroup/memory/{}/memory.limit_in_bytes")
_open: set["Jail"] = set()
_all_end = threading.Event()


class Outcome(NamedTuple):
    stdout: bytes
    stderr: bytes
    status: int | None  # None if it could not start, or was killed
    has_read: bool  # from its standard input


def _start_jailer(*arguments: str | Path) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-I", "-S", Path(__file__).with_name("jailer.py"), *arguments]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)


@contextlib.contextmanager
def in_memory(directory: Path, size: int) -> Iterator[Path]:
    """Lend a place for roots: a tmpfs if `size` bytes are easily spared, or else `directory`.

    Writing and deleting so many files can take a disk minutes. The tmpfs ends with this process.
    """
    if 2 * size > _free_bytes():
        yield directory
        return
    with _start_jailer(directory := directory.resolve()) as keeper:
        assert keeper.stdout is not None
        kept = Path(f"/proc/{keeper.pid}/root{directory}")
        try:
            is_kept = keeper.stdout.readline() and kept.stat().st_dev != directory.stat().st_dev
        except OSError:
            is_kept = False
        try:
            yield kept if is_kept else directory
        finally:
            keeper.kill()


def _free_bytes() -> int:
    """Heed the limits of this process's control groups too."""
    free = [psutil.virtual_memory().available]
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            own = Path(line.split(":", 2)[2].lstrip("/"))
            for group, pattern in itertools.product((own, *own.parents), _MEMORY_LIMITS):
                with contextlib.suppress(OSError, ValueError):
                    free.append(int(Path(pattern.format(group)).read_text()))
    return int(min(free))


@contextlib.contextmanager
def all_ended() -> Iterator[None]:
    """Kill this process's jails, and those that its threads start meanwhile."""
    _all_end.set()
    try:
        for jail in [*_open]:
            jail.kill()
        yield
    finally:
        _all_end.clear()


class Jail:
    """It runs one program at a time, and ends with the thread that made it."""

    def __init__(self, root: Path, *, writable: bool, hostname: str = HOSTNAME) -> None:
        self._is_writable = writable
        self._jailer = _start_jailer(root, hostname, "writable" if writable else "read-only")
        _open.add(self)
        if _all_end.is_set():
            self.kill()
        if cause := self._answer().get("refused"):
            self.close()
            raise CannotBuildHere(
                f"this kernel gives no user namespace to build an image in ({cause}); "
                "build it on another machine, and bring it here with `shellgames image load`"
            )

    def kill(self) -> None:
        self._jailer.kill()

    def close(self) -> None:
        _open.discard(self)
        with contextlib.suppress(BrokenPipeError), self._jailer:
            self.kill()

    def run(
        self,
        path: str,
        argv: Sequence[str],
        seconds: float,
        environment: Mapping[str, str] | None = None,
    ) -> Outcome:
        """`seconds` is how long the program may be idle. It may work for longer."""
        request = {
            "path": path,
            "argv": argv,
            "environment": {**_ENVIRONMENT, **(environment or {})},
            "directory": "/" if self._is_writable else "/dev/shm",
            "seconds": seconds,
            "output_bytes": OUTPUT_BYTES,
            "is_recording": not self._is_writable,
        }
        assert self._jailer.stdin is not None
        self._jailer.stdin.write(json.dumps(request).encode() + b"\n")
        self._jailer.stdin.flush()
        answer = self._answer()
        stdout, stderr = (answer[name].encode("latin-1") for name in ("stdout", "stderr"))
        return Outcome(stdout, stderr, answer["status"], answer["has_read"])

    def _answer(self) -> Any:
        assert self._jailer.stdout is not None
        if not (line := self._jailer.stdout.readline()):
            raise CannotBuildHere("the jail of the image's build was killed; try again")
        return json.loads(line)
