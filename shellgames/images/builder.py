"""Building a recipe's root file system from Debian's packages.

All of it happens in a private directory, and a pack enters the cache by one rename, so a failed
or interrupted build leaves only verified downloads behind.

Recipes that differ only in their packages are built together, so that what they share is installed
and recorded once. Installing keeps one core busy, so the other steps go on beside it.
"""

import contextlib
import logging
import platform
import posixpath
import stat
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

from shellgames.images import cache, debs, installing, jail, optional
from shellgames.images.archive import Archive, Candidate
from shellgames.images.bare import build_bare
from shellgames.images.control import describe
from shellgames.images.downloads import Downloads
from shellgames.images.errors import NotImported
from shellgames.images.installing import Installation
from shellgames.images.pack import Entry, PackWriter, with_content
from shellgames.images.places import cache_directory, lock, publish, workplace
from shellgames.images.programs import record_programs
from shellgames.images.recipes import Recipe
from shellgames.images.rootfs import PackageIndex, RootFS, catalogue_part, manifest_of
from shellgames.images.scanning import scan
from shellgames.images.sources import Source, at_mirror, default_sources
from shellgames.images.trees import unpack
from shellgames.memory.packages import Package

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "armhf", "i686": "i386"}
_NOT_NEEDED_TO_RUN = ("/usr/share/doc/", "/usr/share/man/", "/usr/share/locale/", "/usr/include/")

log = logging.getLogger(__name__)


def host_architecture() -> str:
    return _ARCHITECTURES.get(platform.machine(), platform.machine())


def build(recipe: Recipe, mirror: str | None = None, since: float = 0) -> RootFS:
    """Return the recipe's root file system. Unless one was cached `since`, this takes minutes."""
    return build_all([recipe], mirror, since)[recipe]


def build_all(
    recipes: Sequence[Recipe], mirror: str | None = None, since: float = 0
) -> dict[Recipe, RootFS]:
    families = defaultdict(list)
    # Small devices come last, to reuse the recordings.
    for recipe in sorted(dict.fromkeys(recipes), key=lambda each: each.is_bare):
        if not cache.find(recipe, since):
            if recipe.imported:
                raise NotImported(recipe.imported)
            families[recipe.key if recipe.is_bare else recipe.optional_key].append(recipe)
    for key, family in families.items():
        _build_family(key, family, mirror, since)
    return {recipe: found for recipe in recipes if (found := cache.find(recipe, since))}


def _build_family(key: str, recipes: list[Recipe], mirror: str | None, since: float) -> None:
    with lock(key, wait=False) as is_free:
        if not is_free:
            log.info("Another process is building an image; waiting for it")
    with workplace(key) as work, contextlib.closing(Downloads(work)) as downloads:
        if not (recipes := [each for each in recipes if not cache.find(each, since)]):
            return  # they were made while this process waited
        first = recipes[0]
        archive = Archive(at_mirror(first.sources, mirror), first.architecture, downloads)
        if first.is_bare:
            native = Archive(at_mirror(first.sources, mirror), host_architecture(), downloads)
            build_bare(first, archive, native, work)
        else:
            _Build(recipes, archive, work, since).run()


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


class _Image(NamedTuple):
    recipe: Recipe
    packages: Mapping[str, Candidate]
    pack: PackWriter


class _Build:
    def __init__(self, recipes: list[Recipe], archive: Archive, work: Path, since: float) -> None:
        self.recipe, self.archive, self.work, self.since = recipes[0], archive, work, since
        base = [*archive.required, "usr-is-merged", *sorted(self.recipe.base)]
        self.images = [
            _Image(
                recipe,
                archive.resolve([*base, *sorted(recipe.packages)]),
                PackWriter(work / f"{recipe.key}.pack"),
            )
            for recipe in recipes
        ]
        in_release = sorted(filter(archive.has, self.recipe.optional))
        self.on_offer = archive.resolve(in_release, archive.resolve(base))
        self.known = {*archive.resolve(base), *self.on_offer}
        self.offer = PackWriter(work / "optional.pack")
        self.recording = threading.Lock()  # one image at a time, so that the next can reuse it

    def run(self) -> None:
        groups = (self.on_offer, *(image.packages for image in self.images))
        kilobytes = sum(describe(each.fields).installed_kb for g in groups for each in g.values())
        (self.work / "roots").mkdir()
        with jail.in_memory(self.work / "roots", kilobytes << 10) as self.roots:
            self._run()

    def _root(self, image: _Image) -> Path:
        return self.roots / image.recipe.key

    def _run(self) -> None:
        first, *others = self.images
        self._root(first).mkdir()
        installing.require_jail(self._root(first), self.recipe.architecture, host_architecture())
        cached = cache.find_pack(self.recipe.optional_key, self.since)
        wanted = {name: self.archive.named(name) for name in installing.TOOLS}
        for packages in ({} if cached else self.on_offer, *(each.packages for each in self.images)):
            wanted |= packages
        files = self.archive.fetch(wanted)
        with self._threads() as pool:
            unpacking = None if cached else pool.submit(self._add_optional, files)
            installation = Installation(self.archive, files, self._root(first))
            shared = first.packages.items()
            installation.add(
                {n: p for n, p in shared if all(n in each.packages for each in others)}
            )
            installations = [
                installation,
                *(installation.copy_to(self._root(each)) for each in others),
            ]
            # The smallest is done soonest, so the optional programs are run in its root.
            host = min(self.images, key=lambda image: len(image.packages))
            entries = _results(
                [
                    pool.submit(self._make, image, each, unpacking if image is host else None)
                    for image, each in zip(self.images, installations, strict=True)
                ]
            )
            if not cached:
                self._record_optional(host, entries[self.images.index(host)], installed=True)
            optional_pack = cached.path.stem if cached else self._finish_optional()
            _results([pool.submit(self._finish, image, optional_pack) for image in self.images])

    @contextlib.contextmanager
    def _threads(self) -> Iterator[ThreadPoolExecutor]:
        """After a failure or Ctrl-C, each thread ends at its next use of a jail or a pack."""
        with ThreadPoolExecutor(2 * len(self.images)) as pool:
            try:
                yield pool
            except BaseException:
                for pack in (self.offer, *(image.pack for image in self.images)):
                    pack.close()
                with jail.all_ended():
                    pool.shutdown(cancel_futures=True)
                raise

    def _make(
        self, image: _Image, installation: Installation, unpacking: Future[None] | None
    ) -> list[Entry]:
        installation.add(image.packages)
        entries = [*scan(installation, image.pack), *self._apt_files(image)]
        by_package = defaultdict(list)
        for entry in entries:
            by_package[entry.package].append(entry)
        for package, part in by_package.items():
            image.pack.add_document(f"files/{package}", part)
        image.pack.add_document("packages", self._described(image.packages, {*image.packages}))
        with self.recording:
            self._record(image.pack, image, entries)
        if unpacking:
            unpacking.result()
            offered = manifest_of(self.offer)
            needed = (each for each in offered if not each.path.startswith(_NOT_NEEDED_TO_RUN))
            unpack(with_content(needed, self.offer), self._root(image))
            self._record_optional(image, entries, installed=False)
        return entries

    def _add_optional(self, files: Mapping[str, Path]) -> None:
        packages = self._described(self.on_offer, self.known)
        self.offer.add_document("packages", packages)
        for name, full_name in ((each.name, each.full_name) for each in packages):
            entries = optional.add_package(self.offer, name, full_name, files[name])
            self.offer.add_document(f"files/{name}", entries)

    def _record_optional(self, host: _Image, own: list[Entry], *, installed: bool) -> None:
        """Those that are `installed` in some image wait for it, and take its recordings."""
        anywhere = {name for image in self.images for name in image.packages}
        offered = manifest_of(self.offer)
        entries = [each for each in offered if (each.package in anywhere) == installed]
        self._record(self.offer, host, entries, below=[*own, *offered])

    def _record(
        self, pack: PackWriter, image: _Image, entries: list[Entry], below: Sequence[Entry] = ()
    ) -> None:
        versions = {
            name: each.version for name, each in {**self.on_offer, **image.packages}.items()
        }
        earlier = [*(each.pack for each in self.images), *cache.packs(self.since)]
        record_programs(pack, self._root(image), entries, versions, earlier, below)

    def _finish_optional(self) -> str:
        about = self._about(self.recipe.optional_key) | {"is_optional": True}
        self.offer.add_document("about", about)
        return cache.add(self.offer.finish())

    def _finish(self, image: _Image, optional_pack: str) -> None:
        about = {"optional": optional_pack, "indexes": self._add_catalogue(image.pack)}
        image.pack.add_document("about", self._about(image.recipe.key) | about)
        cache.add(image.pack.finish())

    def _about(self, key: str) -> dict[str, object]:
        recipe = self.recipe
        return {"recipe": key, "suite": recipe.suite, "architecture": recipe.architecture}

    def _described(self, packages: Mapping[str, Candidate], among: set[str]) -> list[Package]:
        return [
            describe(each.fields, self.archive.dependencies(name, among))
            for name, each in sorted(packages.items())
        ]

    def _apt_files(self, image: _Image) -> Iterator[Entry]:
        """Yield what `apt update` leaves, named after the persona's sources and not the mirror."""
        contents = {}
        for source, message in self.archive.releases.items():
            contents[f"lists/{self._list_name(source)}_InRelease"] = message
        for source, component, content in self.archive.indexes:
            name = f"{self._list_name(source)}_{component}_binary-{self.recipe.architecture}"
            contents[f"lists/{name}_Packages"] = content
        asked_for = {*self.archive.required, *self.recipe.base, *image.recipe.packages}
        contents["extended_states"] = "".join(
            f"Package: {name}\nArchitecture: {self.recipe.architecture}\nAuto-Installed: 1\n\n"
            for name in image.packages
            if name not in asked_for
        ).encode()
        for name, content in contents.items():
            size, digest = len(content), image.pack.add_content(content)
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


def _results(futures: Sequence[Future[Any]]) -> list[Any]:
    """Raise the first failure without waiting for the others."""
    for future in wait(futures, return_when=FIRST_EXCEPTION).done:
        future.result()
    return [future.result() for future in futures]
