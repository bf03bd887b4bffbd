"""Which root file system a persona is laid over."""

import functools
import tomllib

from shellgames.errors import OperatorError
from shellgames.images import Recipe, RootFS, find, open_rootfs
from shellgames.images.errors import NotImported
from shellgames.images.sources import default_sources, parse_sources
from shellgames.memory.image import Image
from shellgames.memory.persona import Persona
from shellgames.personas.listing import DATA, Listing
from shellgames.personas.systems import text_of

SOURCES_LIST = "/etc/apt/sources.list"
BARE_SUITE = "bookworm"
_LISTING = Listing()


def recipe_of(persona: Persona) -> Recipe:
    system = persona.system
    if system.image and persona.packages:
        raise OperatorError(f"persona {persona.name}: an imported image takes no `packages`")
    if system.image:
        return Recipe((), frozenset(), frozenset(), imported=system.image)
    if system.bare:
        release = default_sources(BARE_SUITE)[0]
        packages = frozenset({"busybox", *persona.packages})
        return Recipe((release,), frozenset(), packages, frozenset(), system.architecture, True)
    groups = tomllib.loads((DATA / "packages.toml").read_text())
    base, optional = (frozenset(groups[name].split()) for name in ("base", "optional"))
    sources = parse_sources(text_of(persona.files.get(SOURCES_LIST)))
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
    if found := find(recipe):
        return found
    if recipe.imported:
        raise NotImported(recipe.imported)
    if recipe.is_bare:  # a listing of Debian would be another machine altogether
        raise OperatorError(f"persona {persona.name} has no image; run `shellgames image build`")
    return Listing(recipe.packages)


@functools.lru_cache(maxsize=16)
def rootfs_of(image: Image) -> RootFS:
    return open_rootfs(image.rootfs) if image.rootfs else _LISTING
