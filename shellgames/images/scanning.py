"""Turning an installed directory into a manifest, without what belongs to one machine only."""

import os
import posixpath
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from shellgames.images.debs import merged
from shellgames.images.installing import BUILD_DIRECTORY, LONGEST_S, PRETENDED_START, Installation
from shellgames.images.pack import Entry, PackWriter
from shellgames.posix.text import decode

# Each decoy gets its own of these, or does without.
_LEFT_OUT = re.compile(
    rf"{re.escape(BUILD_DIRECTORY)}$|/(dev|proc|sys|run|tmp|var/tmp)/"
    r"|/etc/(hostname|hosts|mailname|resolv\.conf|machine-id|g?shadow-?)$"
    r"|/etc/ssh/ssh_host_|/etc/ssl/\w+/ssl-cert-snakeoil|/var/lib/dbus/machine-id$"
    r"|/var/lib/systemd/random-seed$|/var/cache/(ldconfig|fontconfig)/"
)


def scan(installation: Installation, pack: PackWriter) -> list[Entry]:
    """Add the content to `pack`. A time that is the build's is not kept."""
    root, owners, started = installation.root, installation.owners, installation.started
    packages = _packages_by_path(root)
    entries = {"/": Entry("/", stat.S_IFDIR | 0o755)}
    first_links: dict[int, Entry] = {}
    for path, status in _walk(str(root), ""):
        permissions, uid, gid = owners[path]
        above, package = entries[posixpath.dirname(path)], packages.get(path, "")
        if above.uid and not (uid or package):  # fakeroot does not see who creates a file
            uid, gid = above.uid, above.gid
        entry = Entry(path, stat.S_IFMT(status.st_mode) | permissions, uid, gid)
        if not entry.is_directory:
            is_pretended = 0 <= status.st_mtime - PRETENDED_START < LONGEST_S
            is_older = status.st_mtime < started - 1 and not is_pretended
            entry = entry._replace(mtime=int(status.st_mtime) * is_older, package=package)
        if entry.is_symlink:
            entry = entry._replace(target=os.readlink(f"{root}{path}"))
        elif first := first_links.get(status.st_ino):
            entry = entry._replace(size=first.size, digest=first.digest, target=first.path)
        elif entry.is_file:
            entry = entry._replace(size=status.st_size, digest=pack.add_file(f"{root}{path}"))
            first_links[status.st_ino] = entry
        if "ssl-cert-snakeoil" not in entry.target:
            entries[path] = entry
    return [*entries.values()][1:]


def _walk(root: str, directory: str) -> Iterator[tuple[str, os.stat_result]]:
    for name in sorted(os.listdir(root + directory)):
        path = f"{directory}/{name}"
        if not _LEFT_OUT.match(path):
            status = os.lstat(root + path)
            if not (stat.S_ISREG(status.st_mode) and path.startswith("/var/log/")):
                yield path, status
            if stat.S_ISDIR(status.st_mode):
                yield from _walk(root, path)


def _packages_by_path(root: Path) -> dict[str, str]:
    owners = {}
    for file in sorted((root / "var/lib/dpkg/info").glob("*.*"), reverse=True):
        package = file.stem.partition(":")[0]
        owners[f"/var/lib/dpkg/info/{file.name}"] = package
        if file.suffix == ".list":
            owners |= {merged(path): package for path in decode(file.read_bytes()).splitlines()}
    return owners
