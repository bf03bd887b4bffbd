"""Rebuilds the listing of Debian's files. Run as root, with debootstrap and access to Debian:

python -m shellgames.personas.rebuild_listing SCRATCH_DIRECTORY
"""

import json
import os
import re
import stat
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from shellgames.memory.decoy import DAY_S
from shellgames.memory.packages import Package
from shellgames.personas.listing import DATA, FORMAT, LISTING, UNOWNED, Entry

# What describes the machine that made the listing, or is written afresh for each decoy.
_PRIVATE = re.compile(
    r"/(dev|proc|sys|run|tmp|home|root|var/(log|tmp|cache/apt|lib/apt/lists))/|/\.ready$"
    r"|/etc/(hosts|hostname|resolv\.conf|machine-id|apt/sources\.list)$"
    r"|/etc/ssh/sshd_config\.d/|/usr/sbin/policy-rc\.d|/var/lib/dpkg/info/|.*\.dpkg-\w+$"
)
_ALTERNATIVE = re.compile(r"--(?:install|slave)\s+(/usr/s?bin/[\w+-]+)\s+([\w+-]+)\s+(/[\w./+-]+)")
_MERGED = re.compile(r"^/(?=(bin|sbin|lib|lib64)/)")
_APT = ("apt-get", "--yes", "--no-install-recommends", "-o", "Dpkg::Options::=--force-unsafe-io")
_HEAD_BYTES = 80


class Lister:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.made = (root / "etc/passwd").stat().st_mtime
        self.packages: dict[str, Package] = {}
        self.provided: dict[str, list[str]] = defaultdict(list)
        self.files: dict[str, list[Entry]] = defaultdict(list)
        self.scripts: dict[str, str] = {}

    def run(self, *command: str) -> str:
        environment = {"DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C.UTF-8"}
        return subprocess.check_output(
            ["chroot", self.root, *command], text=True, env={**os.environ, **environment}
        )

    def list_installed(self) -> list[str]:
        for paragraph in (self.root / "var/lib/dpkg/status").read_text().strip().split("\n\n"):
            self._describe(paragraph, 0)
        owners = {
            _merged(path): listed.stem.partition(":")[0]
            for listed in (self.root / "var/lib/dpkg/info").glob("*.list")
            for path in listed.read_text().splitlines()
        }
        for path, status in self._walk(""):
            owner = UNOWNED if stat.S_ISDIR(status.st_mode) else owners.get(path, UNOWNED)
            real = self.root / path[1:]
            target = os.readlink(real) if stat.S_ISLNK(status.st_mode) else ""
            size = status.st_size if stat.S_ISREG(status.st_mode) else 0
            if size and status.st_mode & 0o111:
                with real.open("rb") as content:
                    self._note_script(path, content)
            is_packaged = owner != UNOWNED and status.st_mtime < self.made - DAY_S
            built = int(status.st_mtime) * is_packaged
            entry = Entry(path, status.st_mode, status.st_uid, status.st_gid, size, built, target)
            self.files[owner].append(entry)
        return sorted(self.packages)

    def list_archive(self, archive: Path) -> None:
        name = self._describe(_dpkg_deb("--field", archive), archive.stat().st_size)
        entries: dict[str, Entry] = {}
        command = ["dpkg-deb", "--fsys-tarfile", str(archive)]
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE) as unpacker,
            tarfile.open(fileobj=unpacker.stdout, mode="r|") as members,
        ):
            for member in members:
                path = _merged(member.name[1:])
                if member.islnk():
                    entries[path] = entries[_merged(member.linkname[1:])]._replace(path=path)
                elif path and not (member.isdir() and (self.root / path[1:]).is_dir()):
                    entries[path] = _archived(path, member)
                    if (
                        member.isfile()
                        and member.mode & 0o111
                        and (f := members.extractfile(member))
                    ):
                        self._note_script(path, f)
        script = _dpkg_deb("--info", archive, "postinst").replace("\\\n", " ").replace('"', "")
        if loop := re.search(r"for (\w+) in ([\w. ]+); do", script):
            script = "".join(script.replace(f"${{{loop[1]}}}", each) for each in loop[2].split())
        for link, alternative, target in _ALTERNATIVE.findall(script):
            between = f"/etc/alternatives/{alternative}"
            for path, to in ((link, between), (between, target)):
                entries[path] = Entry(path, stat.S_IFLNK | 0o777, 0, 0, 0, 0, to)
        self.files[name] = sorted(entries.values())

    def write(self, base: list[str]) -> None:
        packages = [self._resolved(package) for _, package in sorted(self.packages.items())]
        members = {
            "index": json.dumps({"format": FORMAT, "base": base, "packages": packages}),
            "scripts": json.dumps(self.scripts, sort_keys=True),
            **{f"files/{name}": json.dumps(entries) for name, entries in self.files.items()},
        }
        with zipfile.ZipFile(LISTING, "w") as listing:
            for name, text in sorted(members.items()):
                listing.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED, 9)

    def _walk(self, directory: str) -> Iterator[tuple[str, os.stat_result]]:
        for name in sorted(os.listdir(self.root / directory[1:])):
            path = f"{directory}/{name}"
            if not _PRIVATE.match(path):
                status = (self.root / path[1:]).lstat()
                yield path, status
                if stat.S_ISDIR(status.st_mode):
                    yield from self._walk(path)

    def _describe(self, control: str, archive_bytes: int) -> str:
        fields = defaultdict(str, re.findall(r"^([\w-]+): (.*)", control, re.MULTILINE))
        name: str = fields["Package"]
        self.packages[name] = Package(
            name,
            fields["Version"],
            fields["Architecture"],
            fields["Description"],
            fields["Section"],
            _names(f"{fields['Pre-Depends']},{fields['Depends']}"),
            int(fields["Installed-Size"] or 0),
            archive_bytes,
            fields["Multi-Arch"] == "same",
            fields["Essential"] == "yes",
        )
        for virtual in _names(fields["Provides"]):
            self.provided[virtual].append(name)
        return name

    def _resolved(self, package: Package) -> Package:
        """Settle each "a|b" and each virtual name on one listed package, installed ones first."""
        chosen = []
        for choice in package.depends:
            names = [each for name in choice.split("|") for each in (name, *self.provided[name])]
            known = [name for name in names if name in self.packages]
            chosen += sorted(known, key=lambda name: self.packages[name].archive_bytes > 0)[:1]
        return package._replace(depends=tuple(dict.fromkeys(chosen)))

    def _note_script(self, path: str, content: IO[bytes]) -> None:
        if match := re.match(
            rb"#! ?(/[\w/.]+(?: python3| perl| bash)?)", content.read(_HEAD_BYTES)
        ):
            self.scripts[path] = match[1].decode()


def _names(relations: str) -> tuple[str, ...]:
    return tuple(filter(None, re.sub(r"\(.*?\)|:any| ", "", relations).split(",")))


def _merged(path: str) -> str:
    return _MERGED.sub("/usr/", path)


def _archived(path: str, member: tarfile.TarInfo) -> Entry:
    kind = stat.S_IFDIR if member.isdir() else stat.S_IFLNK if member.issym() else stat.S_IFREG
    built = 0 if member.isdir() else int(member.mtime)
    return Entry(
        path, kind | member.mode, member.uid, member.gid, member.size, built, member.linkname
    )


def _dpkg_deb(action: str, archive: Path, *rest: str) -> str:
    """Return what dpkg-deb prints: nothing, for a control file that the package lacks."""
    command = ["dpkg-deb", action, str(archive), *rest]
    return subprocess.run(command, capture_output=True, text=True).stdout


def rebuild(root: Path) -> None:
    wanted = tomllib.loads((DATA / "packages.toml").read_text())
    if not (root / "usr/bin/apt-get").exists():
        subprocess.run(["debootstrap", "--variant=minbase", "bookworm", root], check=True)
    no_daemons = root / "usr/sbin/policy-rc.d"
    no_daemons.write_text("#!/bin/sh\nexit 101\n")
    no_daemons.chmod(0o755)
    lister = Lister(root)
    lister.run(*_APT, "update")
    lister.run(*_APT, "install", *wanted["base"].split())
    base = lister.list_installed()
    lister.run(*_APT, "install", "--download-only", *wanted["available"].split())
    for archive in sorted((root / "var/cache/apt/archives").glob("*.deb")):
        lister.list_archive(archive)
    lister.write(base)


if __name__ == "__main__":
    rebuild(Path(sys.argv[1]))
