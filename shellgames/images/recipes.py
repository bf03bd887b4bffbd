"""What a root file system is made from. It is built again only when this changes."""

import hashlib
import json
from typing import NamedTuple

from shellgames.images.sources import Source

BUILDER_VERSION = 1  # raise it when the same recipe should give another result


class Recipe(NamedTuple):
    sources: tuple[Source, ...]  # the first is the release itself
    base: frozenset[str]  # what all personas install
    packages: frozenset[str]  # what this one adds
    optional: frozenset[str] = frozenset()  # what a visitor may install
    architecture: str = "amd64"
    is_bare: bool = False  # only unpacked, with no package manager
    imported: str = ""  # the key of an operator's own system, which cannot be built

    @property
    def suite(self) -> str:
        return self.sources[0].suite

    @property
    def key(self) -> str:
        return self.imported or self._hash(self.optional_key, sorted(self.packages - self.base))

    @property
    def optional_key(self) -> str:
        """Recipes that differ in `packages` alone share their optional packages."""
        return self._hash(self.sources, self.architecture, sorted(self.base), sorted(self.optional))

    @staticmethod
    def _hash(*parts: object) -> str:
        return hashlib.sha256(json.dumps([BUILDER_VERSION, *parts]).encode()).hexdigest()[:32]
