"""The root file system that the builder made for the default persona."""

import hashlib
import re
import socket
import stat
import time

import pytest

from shellgames.images.debs import merged
from shellgames.personas import build_image, load_persona
from tests.support.shell import image_of


@pytest.fixture(scope="module")
def entries(rootfs):
    return {entry.path: entry for entry in rootfs.entries()}


@pytest.mark.parametrize("package", ["coreutils", "openssh-server", "nginx-common"])
def test_files_are_those_that_dpkg_installed(rootfs, entries, package):
    lines = rootfs.read(entries[f"/var/lib/dpkg/info/{package}.md5sums"].digest).decode()
    for checksum, path in map(str.split, lines.splitlines()):
        entry = entries[merged(f"/{path}")]
        assert hashlib.md5(rootfs.read(entry.digest)).hexdigest() == checksum
        assert entry.package == package


def test_the_packages_scripts_have_run(rootfs, entries):
    status = rootfs.read(entries["/var/lib/dpkg/status"].digest)
    assert status.count(b"\nStatus: install ok installed\n") == len(rootfs.packages) > 250
    assert entries["/etc/ld.so.cache"].size > 4000
    assert entries["/etc/alternatives/awk"].target == "/usr/bin/mawk"
    crontab = entries["/usr/bin/crontab"]
    assert crontab.gid and crontab.mode & stat.S_ISGID
    assert entries["/var/lib/mysql/ibdata1"].uid == entries["/var/lib/mysql"].uid > 0


def test_nothing_tells_of_the_machine_that_built_it(rootfs, entries):
    own = r"ssh_host_|snakeoil|/machine-id$|/resolv\.conf$|/hostname$|shadow-?$|^/var/log/.*\.log$"
    made = [entry for entry in entries.values() if entry.is_file and not entry.package]
    assert [entry.path for entry in made if re.search(own, entry.path)] == []
    built = rootfs.pack_files[0].stat().st_mtime
    assert [path for path, entry in entries.items() if abs(entry.mtime - built) < 600] == []
    day = time.strftime("%Y-%m-%d", time.gmtime(built))
    facts = [b"PRIVATE KEY-----", day.encode(), f" {socket.gethostname()}\n".encode()]
    for entry in (each for each in made if each.size < 1 << 20 and "/apt/lists/" not in each.path):
        content = rootfs.read(entry.digest)
        assert entry.path.endswith(".pyc") or not any(fact in content for fact in facts), entry.path


def test_a_package_can_be_left_out_without_another_build():
    image = build_image(load_persona("web"), without={"php8.2-cli"})
    names = {name for inode in image.inodes.values() for name in inode.entries or ()}
    assert image.rootfs == image_of("web").rootfs
    assert "php8.2-cli" not in image.packages
    assert {"php8.2", "php-fpm8.2", "php8.2-cli.list"} & names == {"php-fpm8.2"}
