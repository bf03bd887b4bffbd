"""Turning an operator's system into a pack. Only what has been vetted is ever written into it."""

import hashlib
import json
import posixpath
import stat
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from shellgames.images import cache, progress
from shellgames.images.builder import host_architecture
from shellgames.images.control import describe, fields_of, paragraphs, requirements
from shellgames.images.debs import merged
from shellgames.images.errors import CannotBuildHere
from shellgames.images.importing import containers, vetting
from shellgames.images.importing.reading import (
    Node,
    Reader,
    Refused,
    Tree,
    directory_node,
    parents_of,
    resolved,
)
from shellgames.images.pack import Entry, PackWriter, with_content
from shellgames.images.places import workplace
from shellgames.images.programs import record_unpacked
from shellgames.images.rootfs import RootFS
from shellgames.memory.architectures import ARCHITECTURES, architecture_of
from shellgames.memory.packages import Package
from shellgames.posix.text import decode

# What a running system fills by itself, with the permissions of each.
_EMPTIED = {"/dev": 0o755, "/proc": 0o555, "/sys": 0o555, "/run": 0o755, "/tmp": 0o1777}
_CONTAINER_MARKS = ("/.dockerenv", "/.dockerinit")
_ROOT_ACCOUNT = {"/etc/passwd": b"root:x:0:0:root:/root:/bin/sh\n", "/etc/group": b"root:x:0:\n"}


class Imported(NamedTuple):
    key: str  # by which a persona names it
    rootfs: RootFS
    left_out: dict[str, str]  # by path: why
    unrecorded: str  # why its programs have no recordings, if they have none


def import_system(source: Path, *, record: bool = True) -> Imported:
    with workplace("import") as work:
        (work / "spool").mkdir()
        reader = Reader(work / "spool")
        importer = _Importer(_whole(_read(source, reader)), PackWriter(work / "pack"))
        importer.left_out |= dict.fromkeys(reader.unreadable, "it cannot be read")
        return importer.run(work / "root" if record else None)


def _read(source: Path, reader: Reader) -> Tree:
    try:
        if source.is_dir():
            tree = reader.directory(
                source, lambda path: path in _EMPTIED or vetting.secret_place(path)
            )
        else:
            with source.open("rb") as file:
                tree = reader.archive(file)
        return containers.flattened(tree, reader) if containers.is_container(tree) else tree
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        raise Refused(f"{error.filename} cannot be read ({error.strerror})") from None


def _whole(tree: Tree) -> Tree:
    """Give every file its directories, and take away what only a running system has."""
    dropped = {*_EMPTIED, *_CONTAINER_MARKS}
    whole = {p: node for p, node in tree.items() if dropped.isdisjoint((p, *parents_of(p)))}
    for path in [*whole, "/etc/passwd"]:
        whole |= {above: directory_node(above) for above in parents_of(path) if above not in whole}
    whole |= {path: directory_node(path, permissions) for path, permissions in _EMPTIED.items()}
    if "/var/log" in whole:
        whole["/var/log"] = directory_node("/var/log")  # on devices it is a link into /tmp
    return dict(sorted(whole.items()))


class _Importer:
    def __init__(self, tree: Tree, pack: PackWriter) -> None:
        self._tree, self._pack = tree, pack
        self.left_out: dict[str, str] = {}
        # A secret's hard links are secrets too.
        reasons = ((node.content, vetting.secret_place(path)) for path, node in tree.items())
        self._secrets = {content: reason for content, reason in reasons if content and reason}

    def run(self, root: Path | None) -> Imported:
        """The programs are recorded in `root`, if it is given."""
        architecture, packages = self._architecture(), self._packages()
        entries = self._linked(_with_applet_links(self._vetted(self._owners(packages))))
        by_package = defaultdict(list)
        for entry in entries:
            by_package[entry.package].append(entry)
        for package, part in by_package.items():
            self._pack.add_document(f"files/{package}", part)
        self._pack.add_document("packages", [*packages.values()])
        unrecorded = ""
        if root is None:
            unrecorded = "recording was turned off"
        elif architecture != host_architecture():
            unrecorded = f"{architecture} programs do not run on this machine"
        else:
            try:
                versions = {name: each.version for name, each in packages.items()}
                record_unpacked(self._pack, root, with_content(entries, self._pack), versions)
            except CannotBuildHere:
                unrecorded = "this kernel gives no user namespace to run them in"
        key = hashlib.sha256(json.dumps([entries, bool(unrecorded)]).encode()).hexdigest()[:32]
        self._pack.add_document("about", {"recipe": key, "architecture": architecture})
        rootfs = cache.open_rootfs(cache.add(self._pack.finish()))
        return Imported(key, rootfs, self.left_out, unrecorded)

    def _read(self, path: str, count: int = vetting.PROGRAM_BYTES) -> bytes:
        node = resolved(self._tree, path)
        if node is None or node.content is None:
            return b""
        try:
            with node.open() as file:
                return file.read(min(count, node.entry.size))
        except OSError:
            self.left_out[path] = "it cannot be read"
            return b""

    def _architecture(self) -> str:
        if not (header := self._read("/bin/sh", 64)) or not self._tree["/etc"].entry.is_directory:
            raise Refused("it lacks /bin/sh or /etc; name the top of a whole system")
        if architecture := architecture_of(header):
            return architecture.name
        raise Refused(f"its /bin/sh is for none of {', '.join(ARCHITECTURES)}")

    def _packages(self) -> dict[str, Package]:
        described = map(fields_of, paragraphs(decode(self._read(f"{vetting.DPKG}/status"))))
        try:
            installed = {
                fields["Package"]: fields
                for fields in described
                if fields.get("Status", "").endswith(" installed")
            }
            return {
                name: describe(fields, _among(installed, fields))
                for name, fields in sorted(installed.items())
            }
        except (KeyError, ValueError):
            raise Refused(f"{vetting.DPKG}/status is damaged") from None

    def _owners(self, packages: dict[str, Package]) -> dict[str, str]:
        owners: dict[str, str] = {}
        for name, package in packages.items():
            listed = decode(self._read(f"{vetting.DPKG}/info/{package.full_name}.list"))
            owners |= dict.fromkeys(map(merged, listed.splitlines()), name)
        return owners

    def _vetted(self, owners: dict[str, str]) -> list[Entry]:
        checksums = vetting.Checksums(self._read, [*self._tree])
        entries: dict[str, Entry] = {}
        with progress.step("Looking for secrets", len(self._tree), " files") as bar:
            for path, node in self._tree.items():
                above = posixpath.dirname(path)
                if (above == "/" or above in entries) and (entry := self._vet(node, checksums)):
                    package = "" if entry.is_directory else owners.get(merged(path), "")
                    entries[path] = entry._replace(package=package)
                bar.update()
        for path, content in _ROOT_ACCOUNT.items():
            if path not in entries or not entries[path].size:
                entries[path] = self._filed(Entry(path, stat.S_IFREG | 0o644), content)
        return [*entries.values()]

    def _linked(self, entries: list[Entry]) -> list[Entry]:
        """Join the names of one file."""
        first_names: dict[tuple[Path, str], str] = {}
        kept = []
        for entry in entries:
            node = self._tree.get(entry.path)
            if node and node.content and entry.is_file:
                first = first_names.setdefault((node.content, entry.digest), entry.path)
                entry = entry._replace(target="" if first == entry.path else first)
            kept.append(entry)
        return kept

    def _vet(self, node: Node, checksums: vetting.Checksums) -> Entry | None:
        entry, content = node.entry, b""
        reason = (
            self._secrets.get(node.content) if node.content else vetting.secret_place(entry.path)
        )
        if not (reason or entry.is_file):
            if entry.is_directory:
                return entry._replace(mtime=0)
            if entry.is_symlink and entry.target:
                return entry
            reason = "not a plain file"
        if not reason and entry.size > vetting.PROGRAM_BYTES:
            reason = "over 256 MiB"
        if not reason:
            content = vetting.without_hashes(entry.path, self._read(entry.path))
            reason = self.left_out.get(entry.path) or vetting.secret_in(node, content, checksums)
        if reason:
            self.left_out[entry.path] = reason
        return None if reason else self._filed(entry, content)

    def _filed(self, entry: Entry, content: bytes) -> Entry:
        return entry._replace(size=len(content), digest=self._pack.add_content(content))


def _among(installed: dict[str, dict[str, str]], fields: dict[str, str]) -> tuple[str, ...]:
    names = (relation.name for group in requirements(fields) for relation in group)
    return tuple(name for name in dict.fromkeys(names) if name in installed)


def _with_applet_links(entries: list[Entry]) -> list[Entry]:
    """Make BusyBox's hard links symbolic, so that each is known for an applet."""
    busybox = next((e for e in entries if e.digest and e.path.endswith("bin/busybox")), None)
    return [
        Entry(each.path, stat.S_IFLNK | 0o777, mtime=each.mtime, target=busybox.path)
        if busybox and each.digest == busybox.digest and each is not busybox
        else each
        for each in entries
    ]
