"""Installing packages into an empty directory, as debootstrap does, but without being root."""

import contextlib
import copy
import os
import re
import shlex
import shutil
import stat
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from shellgames.errors import OperatorError
from shellgames.images import debs
from shellgames.images.archive import Archive, Candidate
from shellgames.images.control import relations
from shellgames.images.errors import CannotBuildHere
from shellgames.images.jail import Jail
from shellgames.images.pack import Entry
from shellgames.images.progress import step
from shellgames.images.trees import unpack
from shellgames.posix.text import decode, encode

TOOLS = ("fakeroot", "libfakeroot", "libfaketime", "libeatmydata1")  # used, and not installed
BUILD_DIRECTORY = "/.build"
LONGEST_S = 3600
PRETENDED_START = 1_704_067_200  # 2024-01-01, before any decoy was installed
_FIRST = ("base-passwd", "base-files", "dpkg", "libc6", "perl-base", "mawk", "debconf")
_IN_INITRD = ("initramfs-tools", "busybox", "zstd")
_MOUNTED = re.compile(r"/(dev|proc|run|tmp)$")
_ANSWERS = """\
grub-pc grub-pc/install_devices_empty boolean true
man-db man-db/auto-update boolean false
"""


class Ownership(NamedTuple):
    permissions: int
    uid: int
    gid: int


def require_jail(empty: Path, architecture: str, host_architecture: str) -> None:
    """Refuse before anything is downloaded, if the packages' scripts could not run here."""
    if architecture != host_architecture:
        raise CannotBuildHere(
            f"an {architecture} image cannot be built on {host_architecture}; "
            "build it on another machine, and bring it here with `shellgames image load`"
        )
    for name in ("dev", "proc", "run", "tmp"):
        (empty / name).mkdir()
    Jail(empty, writable=True).close()


class Installation:
    """A directory into which packages are installed, in one go or in several."""

    def __init__(self, archive: Archive, files: Mapping[str, Path], root: Path) -> None:
        self.root, self.started = root, time.time()
        self.owners: dict[str, Ownership] = {}  # that its files would have on a real machine
        self._archive, self._files = archive, files
        self._installed = frozenset[str]()

    def add(self, packages: Mapping[str, Candidate]) -> None:
        """Install those that are not installed yet."""
        new = {name: each for name, each in packages.items() if name not in self._installed}
        if not new:
            return
        build = self.root / BUILD_DIRECTORY[1:]
        build.mkdir()
        for name in TOOLS:
            unpack(_merged_files(self._files[name]), build)
        essential = {} if self._installed else self._unpack_essential()
        for name in new:  # copies, since the jail could change a link
            shutil.copyfile(self._files[name], build / f"{name}.deb")
        self._installed |= {*new}
        among = {*self._installed}
        boot = _for_booting(self._archive, new, among)
        first = {name: each for name, each in new.items() if name in boot or name in essential}
        rest = {name: each for name, each in new.items() if name not in first}
        early = _rounds(self._archive, first, essential, among)
        late = _rounds(self._archive, rest, (), among)
        for number, names in enumerate([*early, *late], start=1):
            mark = "-boot" if boot and number == len(early) else ""
            paths = (f"{BUILD_DIRECTORY}/{name}.deb\n" for name in names)
            (build / f"round-{number:02}{mark}").write_text("".join(paths))
        (build / "answers").write_text(_ANSWERS)
        (build / "restore").write_bytes(encode("".join(self._restoring())))
        _run_scripts(self.root, len(new), self.started)
        rows = (
            row.split(" ", 3) for row in decode((build / "owners").read_bytes()).split("\0")[:-1]
        )
        self.owners = {p: Ownership(int(mode, 8), int(uid), int(gid)) for mode, uid, gid, p in rows}
        shutil.rmtree(build)

    def copy_to(self, root: Path) -> "Installation":
        first_names: dict[int, str] = {}

        def copy_file(source: str, target: str) -> None:
            status = os.lstat(source)
            if not stat.S_ISREG(status.st_mode):
                os.mknod(target, status.st_mode)
            elif (first := first_names.setdefault(status.st_ino, target)) != target:
                os.link(first, target)
            else:
                shutil.copy2(source, target)

        shutil.copytree(self.root, root, symlinks=True, copy_function=copy_file)
        twin = copy.copy(self)
        twin.root = root
        return twin

    def _unpack_essential(self) -> dict[str, Candidate]:
        essential = self._archive.resolve([*self._archive.required, "usr-is-merged"])
        _make_skeleton(self.root, self._archive.architecture)
        for name in essential:
            unpack(_merged_files(self._files[name]), self.root)
        return essential

    def _restoring(self) -> Iterator[str]:
        """Yield the commands that tell a new fakeroot what the last one knew."""
        for path, (permissions, uid, gid) in self.owners.items():
            if not path.startswith(BUILD_DIRECTORY) and not _MOUNTED.match(path):
                mode, name = os.lstat(f"{self.root}{path}").st_mode, shlex.quote(path)
                if uid or gid:
                    yield f"chown -h {uid}:{gid} {name}\n"
                if (uid or gid or stat.S_IMODE(mode) != permissions) and not stat.S_ISLNK(mode):
                    yield f"chmod {permissions:05o} {name}\n"


def _make_skeleton(root: Path, architecture: str) -> None:
    for name in ("bin", "sbin", "lib", *["lib64"] * (architecture == "amd64")):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for name in ("dev", "proc", "run", "tmp", "etc", "var/lib/dpkg"):
        (root / name).mkdir(parents=True, exist_ok=True)
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")


def _merged_files(package: Path) -> Iterator[tuple[Entry, bytes]]:
    for entry, content in debs.data_files(package.read_bytes()):
        if not entry.path.startswith(("/usr/share/doc/", "/usr/share/man/", "/usr/share/locale/")):
            target = debs.merged(entry.target) if entry.is_file else entry.target
            yield entry._replace(path=debs.merged(entry.path), target=target), content


def _for_booting(archive: Archive, new: Mapping[str, Candidate], among: set[str]) -> set[str]:
    """Return the kernels, and those of the `new` packages that their initrds are made with."""
    kernels = [name for name in new if name.startswith("linux-image-")]
    if not kernels or "initramfs-tools" not in among:
        return set()
    found, pending = set[str](), [*kernels, *_IN_INITRD]
    while pending:
        if (name := pending.pop()) in new and name not in found:
            found.add(name)
            pending += archive.dependencies(name, among)
    return found


def _rounds(
    archive: Archive, packages: Mapping[str, Candidate], essential: Iterable[str], among: set[str]
) -> list[list[str]]:
    """Group packages so that each comes after those that must be set up before it is unpacked."""
    rounds = dict.fromkeys(essential, 0)
    for name, package in packages.items():  # each comes after its dependencies, cycles aside
        early = {r.name for each in relations(package.fields.get("Pre-Depends", "")) for r in each}
        needed = archive.dependencies(name, among)
        earliest = (rounds.get(each, 0) + (each in early) for each in needed)
        rounds.setdefault(name, max([1, *earliest]))
    return [
        [name for name, each in rounds.items() if each == number and name not in _FIRST]
        for number in sorted({*rounds.values()})
    ]


def _run_scripts(root: Path, count: int, started: float) -> None:
    script = Path(__file__).with_name("install.sh").read_text()
    environment = {"FAKETIME": f"{PRETENDED_START - int(started)}"}
    with contextlib.closing(Jail(root, writable=True)) as jail, _progress(root, count):
        outcome = jail.run("/bin/sh", ["sh", "-c", script], LONGEST_S, environment)
    if outcome.status != 0:
        last_lines = decode(outcome.stdout + outcome.stderr).splitlines()[-30:]
        cause = "the packages could not be installed; leave out the one that dpkg names here:"
        raise OperatorError("\n  ".join([cause, *last_lines]))


@contextlib.contextmanager
def _progress(root: Path, count: int) -> Iterator[None]:
    """Follow dpkg's log, in which each package is installed once and configured once."""
    finished = threading.Event()

    def steps() -> int:
        with contextlib.suppress(FileNotFoundError):
            return (root / "var/log/dpkg.log").read_bytes().count(b" <none>")
        return 0

    before = steps()

    def follow() -> None:
        with step("Installing packages", 2 * count, " steps") as bar:
            while not finished.wait(0.5):
                bar.update(min(steps() - before, 2 * count) - bar.n)

    follower = threading.Thread(target=follow)
    follower.start()
    try:
        yield
    finally:
        finished.set()
        follower.join()
