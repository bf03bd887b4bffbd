"""Which root file system a persona is laid over."""

import tomllib
from pathlib import Path

from shellgames.images import Recipe, RootFS, find, open_rootfs
from shellgames.images.sources import parse_sources
from shellgames.memory.image import Image
from shellgames.memory.persona import File, Persona
from shellgames.personas.listing import DATA, Listing
from shellgames.settings import OperatorError

SOURCES_LIST = "/etc/apt/sources.list"
_LISTING = Listing()


def recipe_of(persona: Persona) -> Recipe:
    groups = tomllib.loads((DATA / "packages.toml").read_text())
    base, optional = (frozenset(groups[name].split()) for name in ("base", "optional"))
    sources = parse_sources(_text(persona.files.get(SOURCES_LIST)))
    if not sources:
        raise OperatorError(f"persona {persona.name}: {SOURCES_LIST} names no source; add a line")
    # The latest point release, without the updates since: many servers are that far behind, and
    # a farm's gateways get the same versions whenever they build.
    sources = [min(sources, key=lambda source: "-" in source.suite)]
    kernel = "linux-image-cloud-amd64" if persona.hardware.virtual else "linux-image-amd64"
    return Recipe(tuple(sources), base, frozenset({kernel, *persona.packages}), optional)


def rootfs_for(persona: Persona) -> RootFS:
    """Return the persona's root file system if it is built, and else the listing."""
    recipe = recipe_of(persona)
    return find(recipe) or Listing(recipe.packages)


def rootfs_of(image: Image) -> RootFS:
    return open_rootfs(image.rootfs) if image.rootfs else _LISTING


def _text(file: File | None) -> str:
    if file and file.source and Path(file.source).is_file():
        return Path(file.source).read_text("utf-8-sig", "replace")
    return (file.text if file else None) or ""
