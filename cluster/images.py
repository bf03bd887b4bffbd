"""Getting the personas' images ready for a farm, and keeping them for its stored views."""

import asyncio
import logging
from pathlib import Path

from shellgames.images import cache, transfer
from shellgames.images.errors import CannotBuildHere
from shellgames.personas import load_persona, recipe_of
from shellgames.settings import OperatorError
from ssh_gateway.site.settings import PersonaSettings, SiteSettings

KEPT = "images"  # in the data directory
RECOGNISABLE = (
    "has no image, so its decoys are recognisable: their files hold filler, which one grep finds"
)

logger = logging.getLogger(__name__)


def prepare(settings: PersonaSettings, site: SiteSettings, data_dir: Path) -> None:
    """Build what the personas lack. Where that cannot be done here, warn and go on."""
    recipes = {
        name: recipe_of(load_persona(name)) for name in [*settings.names, *site.roles.values()]
    }
    if not all(map(cache.find, recipes.values())):
        transfer.restore(data_dir / KEPT)
    if missing := [name for name, recipe in recipes.items() if not cache.find(recipe)]:
        from shellgames.images.builder import build_all

        logger.info("Building the image of %s. This takes minutes, once.", ", ".join(missing))
        try:
            build_all([recipes[name] for name in missing], settings.mirror)
        except CannotBuildHere as error:
            for name in (each for each in missing if not cache.find(recipes[each])):
                logger.warning("The persona %s %s. The cause: %s.", name, RECOGNISABLE, error)
    for rootfs in filter(None, map(cache.find, recipes.values())):
        try:
            transfer.keep(rootfs.pack_files, data_dir / KEPT)
        except OSError as error:
            raise OperatorError(
                f"cannot keep the image in {data_dir / KEPT} ({error.strerror}); make room"
            ) from None


async def find_pack(data_dir: Path, digest: str) -> Path:
    """Return a pack that a stored view needs, though the cache may have been deleted."""
    kept = data_dir / KEPT / cache.pack_path(digest).name
    return kept if await asyncio.to_thread(kept.exists) else cache.present(digest)
