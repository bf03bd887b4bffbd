"""A Docker engine of the tests' own."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from shellgames.sandbox.drivers import SandboxError
from shellgames.sandbox.drivers.docker import engine

START_S = 60


@contextlib.contextmanager
def docker_engine():
    if os.geteuid() or not shutil.which("dockerd"):
        pytest.skip("needs root, and Debian's docker.io")
    with (
        tempfile.TemporaryDirectory(prefix="sg-") as scratch,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("DOCKER_HOST", f"unix://{scratch}/socket")
        command = [
            *("unshare", "--mount", "--net", "dockerd", "--host", os.environ["DOCKER_HOST"]),
            *("--data-root", f"{scratch}/data", "--exec-root", f"{scratch}/run"),
            *("--pidfile", f"{scratch}/pid", "--bridge=none", "--iptables=false"),
            *("--ip-forward=false", "--ip-masq=false"),
        ]
        log = Path(scratch, "log")
        with log.open("w") as file:
            daemon = subprocess.Popen(command, stdout=file, stderr=file)
        try:
            _await_engine(daemon, log)
            yield
        finally:
            daemon.terminate()
            daemon.wait()


def _await_engine(daemon, log):
    deadline = time.monotonic() + START_S
    while daemon.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(SandboxError), engine():
            return
        time.sleep(0.2)
    raise AssertionError(f"dockerd did not start:\n{log.read_text()[-2000:]}")
