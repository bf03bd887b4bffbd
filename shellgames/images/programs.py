"""Finding the programs of a root file system, and filing their recordings in its pack."""

import hashlib
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from shellgames.images import cache, debs, recorder
from shellgames.images.control import upstream_version
from shellgames.images.pack import Entry, Pack, PackWriter
from shellgames.images.recordings import RecordedProgram
from shellgames.images.trees import unpack

PROGRAM_DIRECTORIES = ("/usr/sbin", "/usr/bin", "/usr/games", "/sbin", "/bin")
_SLOW_SCRIPT = re.compile(rb"#!.*(python|ruby)")


def record_programs(
    pack: PackWriter,
    root: Path,
    entries: Sequence[Entry],
    versions: Mapping[str, str],
    earlier: Sequence[Pack],
    below: Sequence[Entry] = (),
) -> None:
    """Record the programs among `entries`, which lie in `root`. Links may lead into `below`.

    A recording of the same program is taken from any `earlier` pack.
    """
    by_path = {entry.path: entry for entry in (*below, *entries)}
    targets = []
    for entry in entries:
        file = _resolved(by_path, entry)
        if file and file is not entry and file.path.endswith("/busybox"):
            continue  # applets are recorded with BusyBox
        if posixpath.dirname(entry.path) in PROGRAM_DIRECTORIES and file and file.mode & 0o111:
            version = versions.get(file.package, "")
            identity = f"{recorder.VERSION} {file.digest} {version}"
            with open(f"{root}{file.path}", "rb") as content:
                start = content.readline(128)
            is_script, is_slow = start.startswith(b"#!"), bool(_SLOW_SCRIPT.match(start))
            upstream = upstream_version(version)
            target = recorder.Target(entry.path, identity, is_script, upstream, is_slow)
            if not _reuse(pack, target, (each for each in earlier if each is not pack)):
                targets.append(target)
    for name, program in recorder.record(root, targets).items():
        pack.add_document(f"recordings/{name}", program.document())


def record_unpacked(
    pack: PackWriter, root: Path, files: Iterable[tuple[Entry, bytes]], versions: Mapping[str, str]
) -> None:
    """Write files into the new directory `root`, and record the programs among them."""
    entries = []

    def noted() -> Iterator[tuple[Entry, bytes]]:
        for entry, content in files:
            entries.append(entry._replace(digest=hashlib.sha256(content).hexdigest()))
            yield entry, content

    root.mkdir()
    unpack(noted(), root)
    record_programs(pack, root, entries, versions, [*cache.packs()])


def _reuse(pack: PackWriter, target: recorder.Target, earlier: Iterable[Pack]) -> bool:
    for other in earlier:
        document = other.document(f"recordings/{target.name}")
        if document and RecordedProgram.of(document).identity == target.identity:
            parts = other.document_names(f"recordings/{target.name} ")
            names = [target.name, *(f"{target.name} {each}" for each in parts)]
            for name in names:
                pack.add_document(f"recordings/{name}", other.document(f"recordings/{name}"))
            return True
    return False


def _resolved(by_path: Mapping[str, Entry], entry: Entry | None) -> Entry | None:
    for _ in range(8):
        if entry and entry.is_symlink:
            path = posixpath.normpath(posixpath.join(posixpath.dirname(entry.path), entry.target))
            entry = by_path.get(path) or by_path.get(debs.merged(path))
    return entry if entry and entry.is_file else None
