"""Installing and removing a package in one view."""

import contextlib
import functools
import posixpath
import re
import stat
from collections.abc import Iterator, Mapping

from shellgames.images import Entry
from shellgames.memory.files import Files
from shellgames.memory.image import Image
from shellgames.memory.inode import ROOT, Listed
from shellgames.memory.lookup import Lookup
from shellgames.memory.machine import Machine
from shellgames.memory.memory import Memory
from shellgames.memory.packages import Package
from shellgames.personas.databases import passwd_line
from shellgames.personas.dpkg_records import DPKG_STATUS, not_requiring, status_paragraph
from shellgames.personas.recipes import rootfs_of
from shellgames.personas.stock import not_depending
from shellgames.posix.text import decode, encode

STATUS_BYTES = 4 << 20  # what lies past this in dpkg's status file is not read
INSTALLED = "Status: install ok installed"


def on_offer(machine: Machine) -> Mapping[str, Package]:
    """Return the packages whose files are at hand: the image's own, and the optional ones."""
    return _on_offer(machine.image)


@functools.lru_cache(maxsize=8)
def _on_offer(image: Image) -> Mapping[str, Package]:
    optional = rootfs_of(image).optional.items()
    offered = (each for name, each in optional if name not in image.withheld)
    return {each.name: not_depending(each, image.withheld) for each in offered} | {**image.packages}


def files_of(image: Image, package: str) -> list[Entry]:
    return [each for each in rootfs_of(image).files_of(package) if each.path not in image.withheld]


def install(memory: Memory, package: Package) -> Iterator[None]:
    """Make a package's files and accounts, and start its services. May fail with ENOSPC.

    It yields after each file, since some packages have thousands.
    """
    files, image = Files(memory.tree, ROOT), memory.machine.image
    for entry in files_of(image, package.name):
        with contextlib.suppress(FileExistsError, NotADirectoryError, PermissionError):
            _make(files, entry)
        yield
    for name, account in memory.machine.persona.accounts.items():
        if account.package == package.name and not memory.accounts.user(name):
            files.write("/etc/passwd", encode(f"{passwd_line(name, account)}\n"), append=True)
            files.write("/etc/group", encode(f"{name}:x:{account.group_id}:\n"), append=True)
    original = status_of(Lookup(memory.tree.pristine(), ROOT), package.name)
    control = original or not_requiring(rootfs_of(image).control(package.name), image.withheld)
    register(memory, package, control)


def register(memory: Memory, package: Package, control: str) -> None:
    """Note a package as installed, in dpkg's status file too."""
    first, _, rest = (control or status_paragraph(package)).strip("\n").partition("\n")
    status = [INSTALLED] * (INSTALLED not in rest)
    replace_status(memory, package.name, "\n".join([first, *status, rest, "\n"]))
    memory.machine.add_package(package)


def remove(memory: Memory, name: str, *, purge: bool = False) -> Iterator[None]:
    """Delete a package's files, those in /etc only to `purge`, and forget it and its services."""
    files = Files(memory.tree, ROOT)
    for entry in rootfs_of(memory.machine.image).files_of(name):
        if purge or entry.path.startswith("/etc/alternatives/") or entry.path[:5] != "/etc/":
            with contextlib.suppress(OSError):
                files.unlink(entry.path)
            yield
    replace_status(memory, name, "")
    memory.machine.remove_package(name)


def status_of(files: Lookup, name: str) -> str:
    """Return a package's paragraph of dpkg's status file."""
    match = _paragraph(name).search(_status(files))
    return decode(match[0]) if match else ""


def _status(files: Lookup) -> bytes:
    inode = files.probe(DPKG_STATUS)
    return files.tree.read(inode, 0, STATUS_BYTES) if inode and inode.is_file else b""


def _paragraph(name: str) -> re.Pattern[bytes]:
    return re.compile(rb"Package: %b\n(?:.+\n)*\n?" % re.escape(encode(name)))


def replace_status(memory: Memory, name: str, paragraph: str) -> None:
    files = Files(memory.tree, ROOT)
    text, count = _paragraph(name).subn(lambda _: encode(paragraph), _status(files), 1)
    with contextlib.suppress(OSError):
        files.write(DPKG_STATUS, text if count else text + encode(paragraph))


def _make(files: Files, entry: Entry) -> None:
    if old := files.probe(entry.path, follow=False):
        is_changed = (
            old.is_file and entry.is_file and not (old.listed and old.listed.origin == entry.path)
        )
        if not is_changed or entry.path.startswith(("/etc/", "/var/")):
            return
        files.unlink(entry.path)
    directory = entry.path if entry.is_directory else posixpath.dirname(entry.path)
    files.umask = 0o022
    if not files.is_directory(directory):
        files.make_directory(directory, parents=True)
    files.umask = 0
    if entry.is_symlink:
        files.symlink(entry.target, entry.path)
    elif entry.is_file:
        mode = stat.S_IMODE(entry.mode)
        if entry.size:
            files.install(entry.path, Listed(entry.path, entry.size, entry.digest), mode)
        else:
            files.write(entry.path, b"", mode=mode)
        if entry.mtime:
            files.set_times(entry.path, None, entry.mtime)
