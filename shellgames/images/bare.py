"""Building a small device's root file system: BusyBox and a few packages, unpacked without dpkg.

No script runs, so it can be for any architecture. Its programs cannot run here, so the recordings
are those of the same packages for this machine.
"""

import posixpath
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from shellgames.images import cache, debs
from shellgames.images.archive import Archive, Candidate
from shellgames.images.control import describe
from shellgames.images.errors import CannotBuildHere
from shellgames.images.pack import Entry, PackWriter
from shellgames.images.programs import record_unpacked
from shellgames.images.recipes import Recipe
from shellgames.images.recordings import RecordedProgram

_KEPT = ("/usr/bin/", "/usr/sbin/", "/usr/lib/")
_DIRECTORIES = ("/dev", "/etc", "/home", "/mnt", "/proc", "/root", "/run", "/sys", "/var/log")
_PERMISSIONS = {"/root": 0o700, "/tmp": 0o1777, "/var/tmp": 0o1777}
_LINKS = {"/bin": "usr/bin", "/sbin": "usr/sbin", "/lib": "usr/lib", "/var/run": "../run"}
_LOADER_LINK = Entry("/lib64", stat.S_IFLNK | 0o777, target="usr/lib64")
_PACKAGE_MANAGERS = ("dpkg", "dpkg-deb", "rpm", "rpm2cpio")  # applets that get no link


def build_bare(recipe: Recipe, archive: Archive, native: Archive, work: Path) -> str:
    """Return the pack's digest. `native` is the same archive, for this machine's architecture."""
    pack, twins = PackWriter(work / "pack"), _with_libraries(native, recipe)
    runnable = _files(native.fetch(twins))
    versions = {name: each.version for name, each in twins.items()}
    record_unpacked(pack, work / "root", [*_skeleton(), (_LOADER_LINK, b""), *runnable], versions)
    packages = _with_libraries(archive, recipe)
    entries = {
        entry.path: entry._replace(digest=pack.add_content(content))
        for entry, content in (*_skeleton(), *_files(archive.fetch(packages)))
    }
    entries = {each.path: each for each in _applet_links(pack)} | entries
    if "/usr/lib64" in entries:
        entries[_LOADER_LINK.path] = _LOADER_LINK
    pack.add_document("files/", [*entries.values()])
    pack.add_document("packages", [describe(each.fields) for each in packages.values()])
    pack.add_document("about", {"recipe": recipe.key, "architecture": recipe.architecture})
    return cache.add(pack.finish())


def _with_libraries(archive: Archive, recipe: Recipe) -> dict[str, Candidate]:
    """Other dependencies serve the packages' scripts, which do not run."""
    every = {*archive.resolve(sorted(recipe.packages))}
    chosen, pending = {}, sorted(recipe.packages)
    while pending:
        package = archive.named(pending.pop())
        if package.name not in chosen:
            chosen[package.name] = package
            needed = archive.dependencies(package.name, every)
            pending += (n for n in needed if archive.named(n).fields.get("Section") == "libs")
    return dict(sorted(chosen.items()))


def _skeleton() -> Iterator[tuple[Entry, bytes]]:
    for path in ("/usr", "/var", *(each[:-1] for each in _KEPT), *_DIRECTORIES, *_PERMISSIONS):
        yield Entry(path, stat.S_IFDIR | _PERMISSIONS.get(path, 0o755)), b""
    for path, target in _LINKS.items():
        yield Entry(path, stat.S_IFLNK | 0o777, target=target), b""


def _files(packages: Mapping[str, Path]) -> Iterator[tuple[Entry, bytes]]:
    for name, file in packages.items():
        for entry, content in debs.data_files(file.read_bytes()):
            path = debs.merged(entry.path)
            if path.startswith((*_KEPT, "/usr/lib64")) and "/gconv" not in path:
                target = debs.merged(entry.target) if entry.is_file else entry.target
                package = "" if entry.is_directory else name
                yield entry._replace(path=path, target=target, package=package), content


def _applet_links(pack: PackWriter) -> Iterator[Entry]:
    document = pack.document("recordings/busybox")
    if not (listing := document and RecordedProgram.of(document).run(["--list-full"])):
        raise CannotBuildHere("BusyBox did not list its applets; try again")
    for name in listing.stdout.decode().split():
        if posixpath.basename(name) not in _PACKAGE_MANAGERS:
            yield Entry(debs.merged(f"/{name}"), stat.S_IFLNK | 0o777, target="/bin/busybox")
