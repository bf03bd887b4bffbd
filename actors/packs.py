"""Handing an image's packs to a node that lacks them, through one of its actors."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeAlias

from shellgames.images import cache
from shellgames.images.places import workplace

PIECE_BYTES = 4 << 20

FindPack: TypeAlias = Callable[[str], Awaitable[Path]]


async def from_cache(digest: str) -> Path:
    return cache.present(digest)


async def send(call: Callable[..., Awaitable[Any]], digest: str, find: FindPack) -> None:
    """`call` calls a method of an actor that is a `PackReceiver`."""
    with (await find(digest)).open("rb") as file:
        if await call("expect_pack", digest):
            while piece := await asyncio.to_thread(file.read, PIECE_BYTES):
                await call("take_pack", piece)
            await call("finish_pack", digest)


class PackReceiver:
    """Takes one pack at a time into its node's cache. The node's other actors wait for it."""

    def __init__(self) -> None:
        self._arrival = contextlib.ExitStack()

    async def expect_pack(self, digest: str) -> bool:
        """Say whether the pack is still needed."""
        self._arrival.close()
        target = cache.pack_path(digest)
        work = await asyncio.to_thread(self._arrival.enter_context, workplace(f"arrival-{digest}"))
        if target.exists():
            self._arrival.close()
            return False
        self._draft = self._arrival.enter_context((work / "pack").open("wb"))
        return True

    async def take_pack(self, piece: bytes) -> None:
        await asyncio.to_thread(self._draft.write, piece)

    async def finish_pack(self, digest: str) -> None:
        with self._arrival:
            self._draft.flush()
            await asyncio.to_thread(cache.add, Path(self._draft.name), digest)
