"""Installing and removing a package of the listing in one view."""

import contextlib
import posixpath
import stat

from shellgames.memory.files import Files
from shellgames.memory.inode import ROOT, Listed
from shellgames.memory.memory import Memory
from shellgames.memory.packages import Package
from shellgames.personas.databases import passwd_line
from shellgames.personas.listing import Entry, files_of
from shellgames.posix.text import encode

FILES_PER_PACKAGE = 400  # the rest are headers and the like; this keeps one call short


def install(memory: Memory, package: Package) -> None:
    """Make one package's files and accounts, and start its services. May fail with ENOSPC."""
    files = Files(memory.tree, ROOT)
    files.umask = 0
    journal = {**memory.tree.journal}  # these files are not the visitor's own
    try:
        for entry in _essential_entries(package.name):
            with contextlib.suppress(FileExistsError, NotADirectoryError, PermissionError):
                _make(files, entry)
    finally:
        memory.tree.journal = journal
    for name, account in memory.machine.persona.accounts.items():
        if account.package == package.name and not memory.accounts.user(name):
            files.write("/etc/passwd", encode(f"{passwd_line(name, account)}\n"), append=True)
            files.write("/etc/group", encode(f"{name}:x:{account.group_id}:\n"), append=True)
    memory.machine.add_package(package)


def remove(memory: Memory, name: str) -> None:
    """Delete one package's files, but for those in /etc, and forget it and its services."""
    files = Files(memory.tree, ROOT)
    journal = {**memory.tree.journal}
    for entry in _essential_entries(name):
        if not entry.path.startswith("/etc/"):
            with contextlib.suppress(OSError):
                files.unlink(entry.path)
    memory.tree.journal = journal
    memory.machine.remove_package(name)


def _essential_entries(name: str) -> list[Entry]:
    """Return a package's files: programs first, then settings, then the least deep."""

    def rank(entry: Entry) -> tuple[bool, bool, int]:
        is_program = "bin/" in entry.path or "/games/" in entry.path
        return not is_program, not entry.path.startswith("/etc/"), entry.path.count("/")

    entries = [entry for entry in files_of(name) if not stat.S_ISDIR(entry.mode)]
    return sorted(entries, key=rank)[:FILES_PER_PACKAGE]


def _make(files: Files, entry: Entry) -> None:
    if files.probe(entry.path, follow=False):
        return
    directory = posixpath.dirname(entry.path)
    if not files.is_directory(directory):
        files.umask = 0o022
        files.make_directory(directory, parents=True)
        files.umask = 0
    if stat.S_ISLNK(entry.mode):
        files.symlink(entry.target, entry.path)
    elif entry.size:
        files.install(entry.path, Listed(entry.path, entry.size), stat.S_IMODE(entry.mode))
        files.set_times(entry.path, None, entry.built)
    else:
        files.write(entry.path, b"", mode=stat.S_IMODE(entry.mode))
