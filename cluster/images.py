"""Getting the personas' images ready for a farm, and keeping them for its stored views."""

import asyncio
import logging
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from cluster.config import Config
from shellgames.errors import OperatorError
from shellgames.images import Recipe, cache, cache_directory, transfer
from shellgames.images.errors import CannotBuildHere
from shellgames.images.pack import Pack
from shellgames.images.places import sha256_of
from shellgames.memory.image import rootfs_named_in
from shellgames.personas import load_persona, recipe_of
from shellgames.personas.withholding import Routes
from ssh_gateway.store import packs
from ssh_gateway.store.database import Database, StoreError, Transaction
from ssh_gateway.store.opening import open_store

KEPT = "images"  # in the data directory
RETRY_S = 30
RECOGNISABLE = (
    "has no image, so its decoys are recognisable: their files hold filler, which one grep finds"
)

logger = logging.getLogger(__name__)


def recipes_of(config: Config) -> dict[str, Recipe]:
    """Return, by persona, what a farm's hosts are made from."""
    names = [*config.personas.names, *config.site.roles.values()]
    return {name: recipe_of(load_persona(name)) for name in names}


def routes_of(config: Config, *, sandbox_starts: bool = True) -> Routes:
    """Say what a farm has beside its exact shell, which decides what its decoys have installed."""
    driver = config.sandbox.driver
    is_off = driver == "none" or (driver == "auto" and config.gateway.admits_strangers)
    return Routes(sandbox=sandbox_starts and not is_off, model=bool(config.model.role_specs()))


def prepare(config: Config) -> set[str]:
    """Build what the personas lack, or warn where that cannot be. Return their packs' digests."""
    recipes, data_dir = recipes_of(config), config.data_dir
    if not all(map(cache.find, recipes.values())):
        if config.store.postgresql:
            asyncio.run(_take_from_store(config, recipes.values()))
        transfer.restore(data_dir / KEPT)
    build_missing(recipes, config.personas.mirror)
    found = [*filter(None, map(cache.find, recipes.values()))]
    for rootfs in found:
        try:
            transfer.keep(rootfs.pack_files, data_dir / KEPT)
        except OSError as error:
            logger.warning(
                "Cannot keep the image in %s (%s). Stored views depend on the cache, %s.",
                *(data_dir / KEPT, error.strerror, cache_directory()),
            )
    return {rootfs.digest for rootfs in found}


def build_missing(recipes: Mapping[str, Recipe], mirror: str | None) -> None:
    if missing := [name for name, recipe in recipes.items() if not cache.find(recipe)]:
        from shellgames.images.builder import build_all

        logger.info("Building the image of %s. This takes minutes, once.", ", ".join(missing))
        try:
            build_all([recipes[name] for name in missing], mirror)
        except CannotBuildHere as error:
            for name in (each for each in missing if not cache.find(recipes[each])):
                if recipes[name].is_bare:  # no listing can take its place
                    raise
                logger.warning("The persona %s %s. The cause: %s.", name, RECOGNISABLE, error)


async def _take_from_store(config: Config, recipes: Iterable[Recipe]) -> None:
    database = (await open_store(config.store, config.data_dir)).database
    kept = KeptPacks(config.data_dir, database)
    try:
        for recipe in (each for each in recipes if not cache.find(each)):
            if digest := await packs.announced(database, recipe.key):
                logger.info("Fetching the image %s from the store", digest[:12])
                if optional := Pack(await kept.find(digest)).document("about").get("optional"):
                    await kept.find(optional)
    except (StoreError, OSError) as error:
        raise OperatorError(f"cannot fetch an image from the store ({error}); try again") from None
    finally:
        await database.close()


class KeptPacks:
    """The packs that stored views need: in the data directory, and in a store that is shared."""

    def __init__(self, data_dir: Path, database: Database) -> None:
        self._directory, self._database = data_dir / KEPT, database
        self._fetching = asyncio.Lock()

    async def find(self, digest: str) -> Path:
        kept = self._directory / cache.pack_path(digest).name
        async with self._fetching:
            if not kept.exists() and not cache.pack_path(digest).exists():
                await self._download(digest, kept)
        return kept if kept.exists() else cache.present(digest)

    async def _download(self, digest: str, kept: Path) -> None:
        self._directory.mkdir(0o700, exist_ok=True)
        draft = self._directory / ".arriving"
        try:
            with draft.open("wb") as file:
                is_whole = await packs.download(self._database, digest, file)
            if is_whole and await asyncio.to_thread(sha256_of, draft) == digest:
                draft.replace(kept)
        finally:
            draft.unlink(missing_ok=True)

    async def maintain(self, current: Collection[str]) -> None:
        """`current` are the digests of the root file systems that new views get."""
        while True:
            try:
                await self._drop_unused(current)
                if self._database.shared:
                    await self._share(current)
                return
            except StoreError as error:
                logger.warning("Cannot compare the images with the store yet: %s", error)
                await asyncio.sleep(RETRY_S)

    async def _share(self, current: Collection[str]) -> None:
        kept = {path.stem: path for path in self._directory.glob("*.pack")}
        for path in kept.values():
            await packs.upload(self._database, path)
        for digest in kept.keys() & current:
            if recipe := Pack(kept[digest]).document("about").get("recipe"):
                await packs.announce(self._database, recipe, digest)

    async def _drop_unused(self, current: Collection[str]) -> None:
        def images_in_use(transaction: Transaction) -> list[bytes]:
            used = "SELECT image FROM views UNION SELECT image FROM hosts"
            rows = transaction.execute(f"SELECT content FROM images WHERE digest IN ({used})")
            return [bytes(content) for (content,) in rows.fetchall()]

        kept = {path.stem: path for path in self._directory.glob("*.pack")}
        needed = {*current, *map(rootfs_named_in, await self._database.transact(images_in_use))}
        needed.discard("")
        if needed <= kept.keys():  # or else a pack that is elsewhere may need one of these
            needed |= {Pack(kept[each]).document("about").get("optional") for each in needed}
            for digest in kept.keys() - needed:
                kept[digest].unlink()
