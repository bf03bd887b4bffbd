"""Debian's archive: its signed indexes, and the packages that they vouch for.

Mirrors drop old versions, so nothing is pinned: each build takes the newest that the index has.
"""

import contextlib
import difflib
import lzma
import re
import tarfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from email.utils import parsedate_to_datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from shellgames.errors import OperatorError
from shellgames.images import debs, signatures
from shellgames.images.control import Relation, compare, fields_of, relations, requirements
from shellgames.images.downloads import Downloads, Missing, RemoteFile
from shellgames.images.errors import Untrusted
from shellgames.images.progress import step
from shellgames.images.sources import Source

KEYRING = "debian-archive-keyring"
RELEASE_BYTES = 4 << 20
INDEX_BYTES = 256 << 20
KEYRING_BYTES = 1 << 20
CONNECTIONS = 6
_NAME_AND_VERSION = re.compile(rb"Package: (\S+)\n(?:.+\n)*?Version: (\S+)\n(?:.+\n)*")


class Index(NamedTuple):
    """One `Packages` file."""

    source: Source
    component: str
    content: bytes


class Candidate(NamedTuple):
    name: str
    version: str
    listed_in: Index
    start: int
    end: int

    @property
    def fields(self) -> dict[str, str]:
        return fields_of(self.listed_in.content[self.start : self.end].decode())

    @property
    def file(self) -> RemoteFile:
        fields = self.fields
        url = f"{self.listed_in.source.mirror}/{fields['Filename']}"
        return RemoteFile(url, int(fields["Size"]), fields["SHA256"])


class Archive:
    """Making one fetches and checks the indexes. The first source is the release itself."""

    def __init__(self, sources: Sequence[Source], architecture: str, downloads: Downloads) -> None:
        self.architecture = architecture
        self._downloads = downloads
        self.releases: dict[Source, bytes] = {}
        self.indexes: list[Index] = []
        self.labels: dict[Source, str] = {}  # as apt prints them: `Debian:12.5/stable`
        self.date = 0  # of the newest release file
        self._unpacked: dict[str, bytes] = {}
        for source in sources:
            # A mirror need not carry updates.
            with contextlib.suppress(*[Missing] * bool(self.releases)):
                self.releases[source] = downloads.read(_url(source, "InRelease"), RELEASE_BYTES)
        keys = signatures.trusted_keys(self._keyrings(sources[0]))
        for source, message in self.releases.items():
            release = fields_of(signatures.signed_text(message, keys, _url(source, "InRelease")))
            self._check(source, release)
            self.indexes += [self._index(source, each, release) for each in source.components]
        self.candidates = _newest(self.indexes)

    def resolve(self, names: Iterable[str], installed: Iterable[str] = ()) -> dict[str, Candidate]:
        """Return `names` and all that they depend on, in an order fit for installing."""
        present, wanted = {*installed}, [self.named(name).name for name in names]
        chosen: dict[str, Candidate] = {}
        entered: set[str] = set()
        planned = {*present, *wanted}

        def visit(name: str) -> None:
            if name not in entered and name not in present:
                entered.add(name)
                planned.add(name)
                for alternatives in requirements(self.candidates[name].fields):
                    visit(self._choose(name, alternatives, planned))
                chosen[name] = self.candidates[name]

        for name in wanted:
            visit(name)
        return chosen

    def dependencies(self, name: str, among: set[str]) -> tuple[str, ...]:
        """Return which of the packages `among` meet this one's requirements."""
        groups = requirements(self.candidates[name].fields)
        return tuple(dict.fromkeys(self._choose(name, group, among) for group in groups))

    @cached_property
    def required(self) -> list[str]:
        """Return the packages that every system has."""
        marked = self._with_field(rb"Priority: (required)|Essential: yes")
        return sorted(name for name, _ in marked)

    def fetch(self, packages: Mapping[str, Candidate]) -> dict[str, Path]:
        files = [each.file for each in packages.values()]
        pool = ThreadPoolExecutor(CONNECTIONS)
        with step("Fetching packages", sum(file.size for file in files), "B") as bar:
            try:
                paths = [*pool.map(lambda file: self._downloads.fetch(file, bar.update), files)]
            finally:
                pool.shutdown(cancel_futures=True)
        return dict(zip(packages, paths, strict=True))

    def has(self, name: str) -> bool:
        return bool(self._meeting(Relation(name)))

    def named(self, name: str) -> Candidate:
        if providers := self._meeting(Relation(name)):
            return self.candidates[providers[0]]
        similar = [each for each in self.candidates if each[:1] == name.lower()[:1]]
        close = difflib.get_close_matches(name.lower(), similar, 1)
        fix = f"did you mean {close[0]!r}?" if close else "see packages.debian.org"
        raise OperatorError(f"there is no package {name!r}; {fix}")

    def _choose(self, needer: str, alternatives: list[Relation], planned: set[str]) -> str:
        names = [name for relation in alternatives for name in self._meeting(relation)]
        if not names:
            raise OperatorError(
                f"{needer} needs {' '.join(alternatives[0]).strip()}, which the mirror lacks; "
                "try again later, or name another mirror with --mirror"
            )
        return next((name for name in names if name in planned), names[0])

    def _meeting(self, relation: Relation) -> list[str]:
        real = self.candidates.get(relation.name)
        offers = [(real.name, real.version)] if real else []
        offers += self._providers.get(relation.name, [])
        return [name for name, version in offers if relation.allows(version)]

    @cached_property
    def _providers(self) -> dict[str, list[tuple[str, str]]]:
        providers: dict[str, list[tuple[str, str]]] = {}
        for name, value in self._with_field(rb"Provides: (.*)"):
            for (virtual,) in relations(value):
                providers.setdefault(virtual.name, []).append((name, virtual.version))
        return providers

    def _with_field(self, pattern: bytes) -> Iterator[tuple[str, str]]:
        field = re.compile(rb"\n(?:" + pattern + rb")\n")
        for name, each in self.candidates.items():
            if match := field.search(each.listed_in.content, each.start, each.end):
                yield name, (match[1] or b"").decode()

    def _keyrings(self, source: Source) -> list[bytes]:
        """Find Debian's keys by way of an index that is not checked yet."""
        url = _url(source, "InRelease")
        try:
            index = self._index(source, "main", fields_of(self.releases[source].decode()))
            start = index.content.index(f"Package: {KEYRING}\n".encode())
            file = Candidate(KEYRING, "", index, start, index.content.index(b"\n\n", start)).file
            package = self._downloads.read(file.url, KEYRING_BYTES)
            return [
                content
                for entry, content in debs.data_files(package)
                if entry.path.startswith("/usr/share/keyrings/")
            ]
        except (ValueError, LookupError, EOFError, lzma.LZMAError, tarfile.TarError):
            raise Untrusted(url, "does not lead to Debian's keys") from None

    def _check(self, source: Source, release: Mapping[str, str]) -> None:
        """A signature alone would let a mirror pass off another suite, or an old one."""
        url = _url(source, "InRelease")
        if source.suite not in (release["Codename"], release["Suite"]):
            raise Untrusted(url, f"is for {release['Codename']}")
        if (until := release.get("Valid-Until")) and _moment(until) < time.time():
            raise Untrusted(url, f"expired on {until}")
        self.labels[source] = "{Label}:{Version}/{Suite}".format_map({"Version": "", **release})
        self.date = max(self.date, _moment(release["Date"]))

    def _index(self, source: Source, component: str, release: Mapping[str, str]) -> Index:
        directory = f"{component}/binary-{self.architecture}"
        line = re.search(
            rf"([0-9a-f]{{64}}) +(\d{{1,8}}) {re.escape(directory)}/Packages\.xz$",
            release["SHA256"],
            re.MULTILINE,
        )
        if line is None:
            raise OperatorError(f"{source.suite} has no {directory}; mend the persona's sources")
        digest, size = line[1], int(line[2])
        if digest not in self._unpacked:
            try:  # by its hash, an index stays right while the mirror is being updated
                url = _url(source, f"{directory}/by-hash/SHA256/{digest}")
                path = self._downloads.fetch(RemoteFile(url, size, digest))
            except Missing:
                url = _url(source, f"{directory}/Packages.xz")
                path = self._downloads.fetch(RemoteFile(url, size, digest))
            unpacker = lzma.LZMADecompressor()
            self._unpacked[digest] = unpacker.decompress(path.read_bytes(), INDEX_BYTES)
        return Index(source, component, self._unpacked[digest])


def _newest(indexes: Iterable[Index]) -> dict[str, Candidate]:
    found: dict[str, Candidate] = {}
    for index in indexes:
        for match in _NAME_AND_VERSION.finditer(index.content):
            name, version = match[1].decode(), match[2].decode()
            if name not in found or compare(version, found[name].version) > 0:
                found[name] = Candidate(name, version, index, *match.span())
    return found


def _url(source: Source, name: str) -> str:
    return f"{source.mirror}/dists/{source.suite}/{name}"


def _moment(date: str) -> int:
    return int(parsedate_to_datetime(date).timestamp())
