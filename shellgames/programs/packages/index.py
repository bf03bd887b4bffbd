"""What apt knows of Debian's packages: all that the image's lists have, and no more."""

import re
from collections.abc import AsyncIterator, Iterable, Iterator

from shellgames.images.control import describe, fields_of, relations, requirements
from shellgames.images.rootfs import PackageIndex
from shellgames.images.sources import Source, parse_sources
from shellgames.memory.packages import Package
from shellgames.personas import rootfs_of
from shellgames.personas.packages import on_offer
from shellgames.personas.recipes import SOURCES_LIST
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call

MOST_DEPENDENCIES = 300
MOST_SOURCES = 30
SOURCES_BYTES = 2048  # of each file
PIECE_BYTES = 1 << 18
_DEFAULT = PackageIndex(
    "http://deb.debian.org/debian", "bookworm", "main", "Debian:12/oldstable", ""
)
_SUMMARY = re.compile(
    rb"Package: (\S+)\n(?:.+\n)*?Version: (\S+)\n(?:.+\n)*?Architecture: (\S+)\n"
    rb"(?:.+\n)*?Description: (.*)\n"
)


def indexes(call: Call) -> list[PackageIndex]:
    return [*rootfs_of(call.memory.machine.image).indexes] or [_DEFAULT]


def sources(call: Call) -> list[Source]:
    """Return what apt's settings name now, a visitor's additions included."""
    files, directory = call.files, "/etc/apt/sources.list.d"
    names = sorted(files.list(directory))[:MOST_SOURCES] if files.is_directory(directory) else []
    inodes = map(files.probe, [SOURCES_LIST, *(f"{directory}/{name}" for name in names)])
    texts = (files.tree.read(each, 0, SOURCES_BYTES) for each in inodes if each and each.is_file)
    return [source for text in texts for source in parse_sources(decode(text))][:MOST_SOURCES]


def origin_of(call: Call, name: str) -> PackageIndex:
    indexed = rootfs_of(call.memory.machine.image).indexed(name)
    return indexed.listed_in if indexed else indexes(call)[0]


def index_fields(call: Call, name: str) -> dict[str, str]:
    indexed = rootfs_of(call.memory.machine.image).indexed(name)
    return {**indexed.fields} if indexed else {}


def find(call: Call, name: str) -> Package | None:
    machine = call.memory.machine
    if known := machine.packages.get(name) or on_offer(machine).get(name):
        return known
    if not (fields := index_fields(call, name)):
        return None
    installed = machine.packages
    unmet = (group for group in requirements(fields) if not any(r.name in installed for r in group))
    return describe(fields, tuple(group[0].name for group in unmet))


async def with_needed(call: Call, named: Iterable[Package]) -> list[Package]:
    """Return what installing `named` adds, each after what it depends on."""
    seen = {*call.memory.machine.packages}
    most, ordered = len(seen) + MOST_DEPENDENCIES, []

    async def visit(package: Package) -> None:
        if package.name not in seen:
            seen.add(package.name)
            for name in package.depends:
                if name not in seen and len(seen) < most and (needed := find(call, name)):
                    await visit(needed)
            ordered.append(package)
            await call.checkpoint()

    for package in named:
        await visit(package)
    return ordered


def recommended(call: Call, wanted: Iterable[Package]) -> Iterator[Package]:
    """Yield what those recommend, as far as it is on offer and no alternative is installed."""
    installed, offered = call.memory.machine.packages, on_offer(call.memory.machine)
    for package in wanted:
        for group in relations(index_fields(call, package.name).get("Recommends", "")):
            if not any(each.name in installed for each in group):
                yield from [offered[each.name] for each in group if each.name in offered][:1]


async def every_package(call: Call) -> AsyncIterator[Package]:
    """Yield each package at least once, its newest version first."""
    machine = call.memory.machine
    for package in {**on_offer(machine), **machine.packages}.values():
        yield package
    async for piece in _pieces(call):
        for match in _SUMMARY.finditer(piece):
            name, version, architecture, summary = (each.decode() for each in match.groups())
            yield Package(name, version, architecture, summary)


async def mentioning(call: Call, name: str) -> AsyncIterator[dict[str, str]]:
    """Yield the fields of each package whose description has `name` in it."""
    word = encode(f" {name}")
    async for piece in _pieces(call):
        for paragraph in piece.split(b"\n\n") if word in piece else ():
            if word in paragraph:
                yield fields_of(decode(paragraph))


async def _pieces(call: Call) -> AsyncIterator[bytes]:
    """Yield the lists, in pieces of whole paragraphs."""
    rootfs = rootfs_of(call.memory.machine.image)
    for index in reversed(rootfs.indexes):
        start = 0
        while piece := rootfs.read(index.digest, start, PIECE_BYTES):
            end = piece.rfind(b"\n\n") + 2 if b"\n\n" in piece else len(piece)
            yield piece[:end]
            start += end
            await call.checkpoint()
