"""The packs of this machine, by digest."""

import contextlib
import functools
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from shellgames.errors import OperatorError
from shellgames.images.pack import Pack
from shellgames.images.places import cache_directory, publish, sha256_of
from shellgames.images.recipes import Recipe
from shellgames.images.rootfs import PackedRootFS, RootFS

log = logging.getLogger(__name__)


class PackMissing(OperatorError):
    """Its argument is the pack's digest."""

    def __str__(self) -> str:
        return (
            f"the image {self.args[0][:12]} is not in {cache_directory()}; "
            "bring it here with `shellgames image load`"
        )


def pack_path(digest: str) -> Path:
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise OperatorError(f"{digest[:80]!r} is no image's digest; the image is damaged")
    return cache_directory() / "packs" / f"{digest}.pack"


def present(digest: str) -> Path:
    if not pack_path(digest).exists():
        raise PackMissing(digest)
    return pack_path(digest)


def add(draft: Path, expected: str | None = None) -> str:
    """Move a finished pack, which lies in a `workplace`, into the cache. Return its digest."""
    digest = sha256_of(draft)
    if expected not in (None, digest):
        raise OperatorError(f"a copy of the image {expected} is damaged; restore it from a backup")
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    draft.chmod(0o444)
    publish(draft, pack_path(digest))
    return digest


def packs(since: float = 0) -> Iterator[Pack]:
    """Yield every pack, the latest to arrive first."""
    paths = sorted((cache_directory() / "packs").glob("*.pack"), key=os.path.getmtime)
    for path in (each for each in reversed(paths) if each.stat().st_mtime >= since):
        try:
            yield Pack(path)
        except OperatorError as error:
            log.warning("%s", error)


def root_file_systems() -> Iterator[RootFS]:
    """Yield those that are whole, the latest to arrive first."""
    for pack in packs():
        with contextlib.suppress(PackMissing):
            if not pack.document("about").get("is_optional"):
                yield open_rootfs(pack.path.stem)


def find_pack(key: str, since: float = 0) -> Pack | None:
    return next(
        (each for each in packs(since) if each.document("about").get("recipe") == key), None
    )


def find(recipe: Recipe, since: float = 0) -> RootFS | None:
    """Return the recipe's root file system if it is here. This never builds one."""
    pack = find_pack(recipe.key, 0 if recipe.imported else since)
    optional = pack.document("about").get("optional") if pack else None
    if pack is None or (optional and not pack_path(optional).exists()):
        return None
    return open_rootfs(pack.path.stem)


def open_rootfs(digest: str) -> RootFS:
    return _opened(pack_path(digest))


@functools.cache
def _opened(path: Path) -> RootFS:
    """An open pack stays readable even if the cache is deleted."""
    pack = Pack(present(path.stem))
    optional = pack.document("about").get("optional")
    return PackedRootFS(pack, Pack(present(optional)) if optional else None)
