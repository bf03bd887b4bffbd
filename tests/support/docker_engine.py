"""A Docker engine of the tests' own, and a small image made of this machine's Debian packages."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from shellgames.sandbox.drivers import SandboxError
from shellgames.sandbox.drivers.docker import engine, import_image
from shellgames.sandbox.rootfs import REQUIRED

IMAGE = "shellgames-test"
START_S = 60
_PROGRAMS = ("coreutils", "dash", "less", "nano", "ncurses-base", "util-linux")


@contextlib.contextmanager
def docker_engine():
    if os.geteuid() or not all(map(shutil.which, ["dockerd", "dpkg", "bwrap", "nano"])):
        pytest.skip("needs root, and Debian's docker.io, bubblewrap and nano")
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
            import_image(_small_debian(Path(scratch, "rootfs")), IMAGE)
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


def _small_debian(rootfs):
    skipped = ("recommends", "suggests", "conflicts", "breaks", "replaces", "enhances")
    depends = ["apt-cache", "depends", "--recurse", "--installed", *(f"--no-{s}" for s in skipped)]
    lines = subprocess.check_output([*depends, *REQUIRED, *_PROGRAMS], text=True).splitlines()
    packages = {line for line in lines if line[0].isalpha()}
    listed = subprocess.run(["dpkg", "-L", *packages], capture_output=True, text=True).stdout
    for name in listed.splitlines():
        path = Path(name).parent.resolve() / Path(name).name
        wanted = name.startswith("/") and not any(each in name for each in ("/locale/", "/doc/"))
        if wanted and (path.is_symlink() or path.is_file()):
            copy = rootfs / path.relative_to("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(copy):
                shutil.copy(path, copy, follow_symlinks=False)
    for link in ("bin", "sbin", "lib", "lib64"):
        if not (rootfs / link).is_symlink():
            (rootfs / link).symlink_to(f"usr/{link}")
    (rootfs / "tmp").mkdir(exist_ok=True)
    return rootfs
