"""Running an image's own programs while it is built: no network, no root and no host in sight."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from shellgames.images.errors import CannotBuildHere
from shellgames.memory.accounts import ROOT_PATH

HOSTNAME = "localhost"
OUTPUT_BYTES = 1 << 18
_ENVIRONMENT = {"PATH": ROOT_PATH, "HOME": "/root", "USER": "root", "LANG": "C.UTF-8"}


class Outcome(NamedTuple):
    stdout: bytes
    stderr: bytes
    status: int | None  # None if it could not start, or was killed
    has_read: bool  # from its standard input


class Jail:
    """It runs one program at a time, and ends with the thread that made it."""

    def __init__(self, root: Path, *, writable: bool, hostname: str = HOSTNAME) -> None:
        self._is_writable = writable
        script = Path(__file__).with_name("jailer.py")
        access = "writable" if writable else "read-only"
        self._jailer = subprocess.Popen(
            [sys.executable, "-I", "-S", script, root, hostname, access],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        if cause := self._answer().get("refused"):
            self.close()
            raise CannotBuildHere(
                f"this kernel gives no user namespace to build an image in ({cause}); "
                "build it on another machine, and bring it here with `shellgames image load`"
            )

    def close(self) -> None:
        with self._jailer:
            self._jailer.kill()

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
            "limits_files": not self._is_writable,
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
