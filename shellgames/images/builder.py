"""Building a recipe's root file system from Debian's packages.

All of it happens in a private directory, and a pack enters the cache by one rename, so a failed
or interrupted build leaves only verified downloads behind. Installing keeps one core busy, so the
optional packages are unpacked meanwhile. Builds of different recipes may run side by side.
"""

import contextlib
import logging
import multiprocessing
import os
import platform
import posixpath
import signal
import stat
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shellgames.images import cache, debs, installing, optional, progress
from shellgames.images.archive import Archive, Candidate
from shellgames.images.bare import build_bare
from shellgames.images.control import describe
from shellgames.images.downloads import Downloads
from shellgames.images.errors import NotImported
from shellgames.images.pack import Entry, PackWriter, with_content
from shellgames.images.places import cache_directory, lock, publish, workplace
from shellgames.images.programs import record_programs
from shellgames.images.recipes import Recipe
from shellgames.images.rootfs import PackageIndex, RootFS, catalogue_part, manifest_of
from shellgames.images.scanning import scan
from shellgames.images.sources import Source, at_mirror, default_sources
from shellgames.images.trees import unpack
from shellgames.memory.packages import Package
from shellgames.settings import OperatorError

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "armhf", "i686": "i386"}
_NOT_NEEDED_TO_RUN = ("/usr/share/doc/", "/usr/share/man/", "/usr/share/locale/", "/usr/include/")

log = logging.getLogger(__name__)


def host_architecture() -> str:
    return _ARCHITECTURES.get(platform.machine(), platform.machine())


def build(recipe: Recipe, mirror: str | None = None, since: float = 0) -> RootFS:
    """Return the recipe's root file system. Unless one was cached `since`, this takes minutes."""
    if found := cache.find(recipe, since):
        return found
    if recipe.imported:
        raise NotImported(recipe.imported)
    with lock(recipe.key, wait=False) as is_free:
        if not is_free:
            log.info("Another process is building this image; waiting for it")
    with (
        workplace(recipe.key) as work,
        contextlib.closing(Downloads(work)) as downloads,
        lock(recipe.optional_key, wait=False) as is_first,
    ):
        if found := cache.find(recipe, since):  # made while this process waited
            return found
        archive = Archive(at_mirror(recipe.sources, mirror), recipe.architecture, downloads)
        if recipe.is_bare:
            native = Archive(at_mirror(recipe.sources, mirror), host_architecture(), downloads)
            return cache.open_rootfs(build_bare(recipe, archive, native, work))
        return cache.open_rootfs(_Build(recipe, archive, work, since).run(is_first))


def build_all(
    recipes: Sequence[Recipe], mirror: str | None = None, since: float = 0
) -> dict[Recipe, RootFS]:
    """Build the first that is missing here, with progress bars, and the others beside it."""
    missing = [each for each in dict.fromkeys(recipes) if not cache.find(each, since)]
    missing = [each for each in missing if not each.is_bare]  # last, to reuse the recordings
    context, cores = multiprocessing.get_context("spawn"), len(os.sched_getaffinity(0))
    others = [
        context.Process(target=_build_aside, args=(each, mirror, since))
        for each in missing[1 : 1 + cores]
    ]
    with contextlib.ExitStack() as running:
        for process in others:
            process.start()
            running.callback(process.join)
            running.callback(process.terminate)
        for recipe in missing[:1]:
            build(recipe, mirror, since)
        if others:
            with progress.step("Finishing other images", len(others), " images") as bar:
                for process in others:
                    process.join()
                    bar.update()
    return {recipe: build(recipe, mirror, since) for recipe in recipes}


def _build_aside(recipe: Recipe, mirror: str | None, since: float) -> None:
    """This ends with the first process, which also tries again and reports if this one fails."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    threading.Thread(target=end_with_parent, daemon=True).start()
    progress.hide()
    with contextlib.suppress(OperatorError):
        build(recipe, mirror, since)


def fetch_program(
    package: str,
    path: str,
    suite: str = "bookworm",
    mirror: str | None = None,
    *,
    download: bool = True,
) -> Path | None:
    """Return one file of a package for this machine, such as a static program."""
    target = cache_directory() / "programs" / suite / posixpath.basename(path)
    if download and not target.exists():
        with workplace(f"program-{package}") as work, contextlib.closing(Downloads(work)) as fetch:
            archive = Archive(at_mirror(default_sources(suite), mirror), host_architecture(), fetch)
            (file,) = archive.fetch({package: archive.named(package)}).values()
            files = debs.data_files(file.read_bytes())
            (work / "program").write_bytes(next(data for each, data in files if each.path == path))
            (work / "program").chmod(0o755)
            publish(work / "program", target)
    return target if target.exists() else None


class _Build:
    def __init__(self, recipe: Recipe, archive: Archive, work: Path, since: float) -> None:
        self.recipe, self.archive, self.work, self.since = recipe, archive, work, since
        self.root = work / "root"
        base = [*archive.required(), "usr-is-merged", *sorted(recipe.base)]
        self.packages = archive.resolve([*base, *sorted(recipe.packages)])
        in_release = sorted(filter(archive.has, recipe.optional))
        self.on_offer = archive.resolve(in_release, archive.resolve(base))
        self.known = {*archive.resolve(base), *self.on_offer}
        self.is_abandoned = threading.Event()

    def run(self, is_first: bool) -> str:
        """Of builds that run together, the first makes the optional pack. The rest wait for it."""
        self.root.mkdir()
        installing.require_jail(self.root, self.recipe.architecture, host_architecture())
        tools = {name: self.archive.named(name) for name in installing.TOOLS}
        offered = self.on_offer if is_first and not self._optional_pack() else {}
        files = self.archive.fetch({**offered, **self.packages, **tools})
        pack, offer = PackWriter(self.work / "pack"), PackWriter(self.work / "optional")
        with ThreadPoolExecutor(1) as pool:
            unpacking = pool.submit(self._add_optional, offer, files if offered else {})
            try:
                entries = self._install(pack, files)
                indexes = self._add_catalogue(pack)
                unpacking.result()
            except BaseException:
                self.is_abandoned.set()
                raise
        # One at a time from here, so that each reuses the recordings of those before it.
        with contextlib.nullcontext() if is_first else lock(self.recipe.optional_key):
            self._record(pack, entries, self.packages)
            if not (offered or self._optional_pack()):  # the first build has failed
                self._add_optional(offer, self.archive.fetch(self.on_offer))
            optional_pack = self._optional_pack() or self._finish_optional(offer, entries)
            about = {"optional": optional_pack, "indexes": indexes}
            pack.add_document("about", self._about(self.recipe.key) | about)
            return cache.add(pack.finish())

    def _optional_pack(self) -> str | None:
        found = cache.find_pack(self.recipe.optional_key, self.since)
        return found.path.stem if found else None

    def _install(self, pack: PackWriter, files: Mapping[str, Path]) -> list[Entry]:
        started = time.time()
        owners = installing.install(self.archive, self.packages, files, self.root)
        entries = [*scan(self.root, owners, started, pack), *self._apt_files(pack)]
        by_package = defaultdict(list)
        for entry in entries:
            by_package[entry.package].append(entry)
        for package, part in by_package.items():
            pack.add_document(f"files/{package}", part)
        pack.add_document("packages", self._described(self.packages, {*self.packages}))
        return entries

    def _add_optional(self, offer: PackWriter, files: Mapping[str, Path]) -> None:
        for package in self._described(self.on_offer, self.known) if files else ():
            if not self.is_abandoned.is_set():
                name = package.name
                entries = optional.add_package(offer, name, package.full_name, files[name])
                offer.add_document(f"files/{name}", entries)

    def _finish_optional(self, offer: PackWriter, installed: list[Entry]) -> str:
        entries = manifest_of(offer)
        needed = (each for each in entries if not each.path.startswith(_NOT_NEEDED_TO_RUN))
        unpack(with_content(needed, offer), self.root)
        self._record(offer, entries, self.on_offer, below=installed)
        offer.add_document("packages", self._described(self.on_offer, self.known))
        offer.add_document("about", self._about(self.recipe.optional_key) | {"is_optional": True})
        return cache.add(offer.finish())

    def _about(self, key: str) -> dict[str, object]:
        recipe = self.recipe
        return {"recipe": key, "suite": recipe.suite, "architecture": recipe.architecture}

    def _described(self, packages: Mapping[str, Candidate], among: set[str]) -> list[Package]:
        return [
            describe(each.fields, self.archive.dependencies(name, among))
            for name, each in sorted(packages.items())
        ]

    def _apt_files(self, pack: PackWriter) -> Iterator[Entry]:
        """Yield what `apt update` leaves, named after the persona's sources and not the mirror."""
        contents = {}
        for source, message in self.archive.releases.items():
            contents[f"lists/{self._list_name(source)}_InRelease"] = message
        for source, component, content in self.archive.indexes:
            name = f"{self._list_name(source)}_{component}_binary-{self.recipe.architecture}"
            contents[f"lists/{name}_Packages"] = content
        asked_for = {*self.archive.required(), *self.recipe.base, *self.recipe.packages}
        contents["extended_states"] = "".join(
            f"Package: {name}\nArchitecture: {self.recipe.architecture}\nAuto-Installed: 1\n\n"
            for name in self.packages
            if name not in asked_for
        ).encode()
        for name, content in contents.items():
            size, digest = len(content), pack.add_content(content)
            date = self.archive.date * name.startswith("lists/")
            yield Entry(f"/var/lib/apt/{name}", stat.S_IFREG | 0o644, 0, 0, size, date, "", digest)

    def _as_named(self, source: Source) -> Source:
        return next(each for each in self.recipe.sources if each.suite == source.suite)

    def _list_name(self, source: Source) -> str:
        address = self._as_named(source).mirror.partition("//")[2].rpartition("@")[2]
        return f"{address}/dists/{source.suite}".replace("/", "_")

    def _add_catalogue(self, pack: PackWriter) -> list[PackageIndex]:
        indexes = self.archive.indexes
        numbers = {id(index): number for number, index in enumerate(indexes)}
        parts: dict[str, dict[str, object]] = defaultdict(dict)
        for name, each in self.archive.candidates.items():
            parts[catalogue_part(name)][name] = numbers[id(each.listed_in)], each.start, each.end
        for name, part in parts.items():
            pack.add_document(name, part)
        return [
            PackageIndex(
                self._as_named(index.source).mirror,
                index.source.suite,
                index.component,
                self.archive.labels[index.source],
                pack.add_content(index.content),
            )
            for index in indexes
        ]

    def _record(
        self,
        pack: PackWriter,
        entries: Sequence[Entry],
        packages: Mapping[str, Candidate],
        below: Sequence[Entry] = (),
    ) -> None:
        versions = {name: each.version for name, each in {**self.packages, **packages}.items()}
        record_programs(pack, self.root, entries, versions, below, self.since)
