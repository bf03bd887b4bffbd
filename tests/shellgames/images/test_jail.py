"""The jail and the recorder, on a root that holds Debian's BusyBox and a few scripts."""

import contextlib
import os
import shutil
import stat
import time

import pytest

from shellgames.images import Entry
from shellgames.images.errors import CannotBuildHere
from shellgames.images.jail import Jail, in_memory
from shellgames.images.recorder import Target, _host_facts, record
from shellgames.images.trees import unpack

SCRIPTS = {
    "plain": 'echo "Usage: $0 FILE"; exit 1',
    "hostname": 'echo "Usage: for $(busybox hostname)"',
    "kernel": 'echo "Usage: on $(busybox uname -r)"',
    "dated": 'echo "Usage: as of $(busybox date -u +%F)"',
    "timed": 'echo "Usage: at $(busybox date +%s)"',
    "filter": 'read line; echo "Usage: $line"',
    "stateful": '[ "$1" = --help ] && echo "Usage: stateful" || busybox ps',
}


@pytest.fixture
def root(rootfs, tmp_path):
    wanted = [each for each in rootfs.entries() if each.package in ("busybox", "libc6")]
    files = [(each, rootfs.read(each.digest)) for each in wanted if "gconv" not in each.path]
    files += [
        (Entry(f"/{name}", stat.S_IFLNK, target=f"usr/{name}"), b"") for name in ("lib", "lib64")
    ]
    files += [(Entry(f"/{name}", stat.S_IFDIR), b"") for name in ("dev", "proc", "run", "tmp")]
    for name, script in SCRIPTS.items():
        text = f"#!/usr/bin/busybox sh\n{script}\n"
        files.append((Entry(f"/usr/bin/{name}", stat.S_IFREG | 0o755), text.encode()))
    unpack(files, tmp_path)
    try:
        Jail(tmp_path, writable=False).close()
    except CannotBuildHere as error:
        pytest.skip(str(error))
    return tmp_path


def test_the_jail_shows_nothing_of_the_host_and_changes_nothing(root):
    with contextlib.closing(Jail(root, writable=False)) as jail:

        def run(script, seconds=30):
            return jail.run("/usr/bin/busybox", ["sh", "-c", script], seconds)

        assert run("busybox id -u; busybox hostname").stdout == b"0\nlocalhost\n"
        assert b"eth" not in run("busybox ip link").stdout
        assert run("busybox ip route").stdout == b""
        assert run("busybox grep CapEff /proc/self/status").stdout.endswith(
            b"\t" + b"0" * 16 + b"\n"
        )
        assert run(f"test -e /proc/cpuinfo -o -e /proc/{os.getpid()} -o -e /etc/passwd").status == 1
        assert b"Read-only" in run("echo > /usr/bin/plain").stderr
        assert run("busybox sleep 60", 0.05).status is None
        assert run("busybox yes").status is None
        assert run("busybox setsid busybox sleep 60 &").status == 0
        assert run("busybox pidof sleep busybox").stdout.count(b" ") == 0


def test_a_root_in_memory_serves_a_jail_and_leaves_nothing(root, tmp_path_factory):
    place = tmp_path_factory.mktemp("roots")
    with in_memory(place, 1 << 60) as too_large:
        assert too_large == place
    with in_memory(place, 1) as kept:
        shutil.copytree(root, kept / "root", symlinks=True)
        with contextlib.closing(Jail(kept / "root", writable=True)) as jail:
            jail.run("/usr/bin/busybox", ["sh", "-c", "echo made > /made"], 30)
        assert (kept / "root/made").read_text() == "made\n"
    assert [*place.iterdir()] == []


def test_only_what_any_machine_would_print_is_recorded(root):
    _host_facts.cache_clear()
    started = time.gmtime().tm_mday, time.time() // 10**5
    recorded = record(root, [Target(f"/usr/bin/{name}", "", True, "") for name in SCRIPTS])
    kept = {name: [*program.runs] for name, program in recorded.items() if program.runs}
    if (time.gmtime().tm_mday, time.time() // 10**5) == started:
        assert kept == {"plain": ["--help", "--version", "", "--zqxjkw"], "stateful": ["--help"]}
    assert recorded["plain"].runs[""] == (b"Usage: /usr/./bin/plain FILE\n", b"", 1)
