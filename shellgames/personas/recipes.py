"""Which root file system a persona is laid over."""

import tomllib
from pathlib import Path

from shellgames.images import Recipe
from shellgames.images.sources import parse_sources
from shellgames.memory.persona import File, Persona
from shellgames.personas.listing import DATA
from shellgames.settings import OperatorError

SOURCES_LIST = "/etc/apt/sources.list"


def recipe_of(persona: Persona) -> Recipe:
    groups = tomllib.loads((DATA / "packages.toml").read_text())
    base, optional = (frozenset(groups[name].split()) for name in ("base", "optional"))
    sources = parse_sources(_text(persona.files.get(SOURCES_LIST)))
    if not sources:
        raise OperatorError(f"persona {persona.name}: {SOURCES_LIST} names no source; add a line")
    sources.sort(key=lambda source: "-" in source.suite)  # the release before its updates
    kernel = "linux-image-cloud-amd64" if persona.hardware.virtual else "linux-image-amd64"
    return Recipe(tuple(sources), base, frozenset({kernel, *persona.packages}), optional)


def _text(file: File | None) -> str:
    if file and file.source and Path(file.source).is_file():
        return Path(file.source).read_text("utf-8-sig", "replace")
    return (file.text if file else None) or ""
