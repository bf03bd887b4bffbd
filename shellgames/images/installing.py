"""Installing packages into an empty directory, as debootstrap does, but without being root."""

import contextlib
import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from shellgames.images import debs
from shellgames.images.archive import Archive, Candidate
from shellgames.images.control import relations
from shellgames.images.errors import CannotBuildHere
from shellgames.images.jail import Jail
from shellgames.images.pack import Entry
from shellgames.images.progress import step
from shellgames.images.trees import unpack
from shellgames.posix.text import decode
from shellgames.settings import OperatorError

TOOLS = ("fakeroot", "libfakeroot", "libfaketime")  # they are used, and not installed
BUILD_DIRECTORY = "/.build"
LONGEST_S = 3600
PRETENDED_START = 1_704_067_200  # 2024-01-01, before any decoy was installed
_FIRST = ("base-passwd", "base-files", "dpkg", "libc6", "perl-base", "mawk", "debconf")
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


def install(
    archive: Archive, packages: Mapping[str, Candidate], files: Mapping[str, Path], root: Path
) -> dict[str, Ownership]:
    """Install into `root`. Return the owners that its files would have on a real machine."""
    essential = archive.resolve([*archive.required(), "usr-is-merged"])
    build = root / BUILD_DIRECTORY[1:]
    _make_skeleton(root, archive.architecture)
    build.mkdir()
    for name in TOOLS:
        unpack(_merged_files(files[name]), build)
    for name in essential:
        unpack(_merged_files(files[name]), root)
    for name in packages:
        shutil.copyfile(files[name], build / f"{name}.deb")  # the jail could change a link
    for number, names in enumerate(_rounds(archive, packages, essential)):
        paths = (f"{BUILD_DIRECTORY}/{name}.deb\n" for name in names)
        (build / f"round-{number:02}").write_text("".join(paths))
    (build / "answers").write_text(_ANSWERS)
    _run_scripts(root, len(packages))
    rows = (row.split(" ", 3) for row in decode((build / "owners").read_bytes()).split("\0")[:-1])
    return {path: Ownership(int(mode, 8), int(uid), int(gid)) for mode, uid, gid, path in rows}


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


def _rounds(
    archive: Archive, packages: Mapping[str, Candidate], essential: Mapping[str, Candidate]
) -> list[list[str]]:
    """Group packages so that each comes after those that must be set up before it is unpacked."""
    rounds = dict.fromkeys(essential, 0)
    for name, package in packages.items():  # each comes after its dependencies, cycles aside
        early = {r.name for each in relations(package.fields.get("Pre-Depends", "")) for r in each}
        needed = archive.dependencies(name, {*packages})
        earliest = (rounds.get(each, 0) + (each in early) for each in needed)
        rounds.setdefault(name, max([1, *earliest]))
    return [
        [name for name, each in rounds.items() if each == number and name not in _FIRST]
        for number in sorted({*rounds.values()})
    ]


def _run_scripts(root: Path, count: int) -> None:
    script = Path(__file__).with_name("install.sh").read_text()
    environment = {"FAKETIME": f"{PRETENDED_START - int(time.time())}"}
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

    def follow() -> None:
        with step("Installing packages", 2 * count, " steps") as bar:
            while not finished.wait(0.5):
                with contextlib.suppress(FileNotFoundError):
                    log = (root / "var/log/dpkg.log").read_bytes()
                    done = log.count(b" <none>")
                    bar.update(min(done, 2 * count) - bar.n)

    follower = threading.Thread(target=follow)
    follower.start()
    try:
        yield
    finally:
        finished.set()
        follower.join()
