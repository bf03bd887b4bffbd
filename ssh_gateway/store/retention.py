"""Keeping the store within its limits of age and size.

When it is too large, the largest holder's oldest views go first. Once no network holds more than a
small share, age decides. Content counts once, for the newest view that has it, so that the sizes
add up to what the disk holds.

The store is read a page at a time, since visitors' saves wait for any transaction under way.
"""

import functools
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Container, Sequence
from typing import NamedTuple

from shellgames.shares import Holdings
from shellgames.shares.holdings import SMALL_SHARE
from ssh_gateway.store import contents
from ssh_gateway.store.database import Database, Transaction
from ssh_gateway.store.settings import StoreSettings

DAY_S = 86_400
CHUNK_GRACE_S = 120  # a chunk is written before the record that refers to it
PAGE_ROWS = 200
DELETIONS_AT_ONCE = 50
VIEW_OVERHEAD_BYTES = 200
SMALL_RECORDS, SMALL_BYTES = 100, 64 << 10  # a view within both is measured with its whole page
RECORDS_AT_ONCE = 200  # on a busy gateway, each row waits for the interpreter's lock
_WRITER_GONE = (
    "only_writer IS NOT NULL AND NOT EXISTS (SELECT 1 FROM views WHERE id = chunks.only_writer)"
)
_IDLE = f"(used < ? OR {_WRITER_GONE}) AND {contents.UNUSED}"


class _Stored(NamedTuple):
    used: float
    id: str
    source: str
    size: int


async def prune(database: Database, settings: StoreSettings, in_use: Container[str]) -> int:
    """Drop what is past the limits, and return how many views that was."""
    pruning = _Pruning(database, in_use)
    held = await pruning.drop_unused_since(time.time() - settings.max_age_days * DAY_S)
    if held.total > (room := settings.max_size_mb << 20):
        await pruning.drop_from_hogs(held, room)
    if held.total > room:
        await pruning.drop_oldest(room)
    digest = ""
    while chunks := await database.transact(functools.partial(_chunks_after, digest)):
        unneeded = [each for each, idle in chunks if idle]
        for start in range(0, len(unneeded), DELETIONS_AT_ONCE):
            some = unneeded[start : start + DELETIONS_AT_ONCE]
            await database.transact(functools.partial(_drop_chunks, some))
        digest = chunks[-1][0]
    return pruning.dropped


class _Pruning:
    def __init__(self, database: Database, in_use: Container[str]) -> None:
        self.dropped = 0
        self._database, self._in_use = database, in_use
        self._large: dict[str, int] = {}  # the sizes of the views that were measured one by one
        self._counted: set[int] = set()  # hashes of chunks' digests
        self._spared: set[str] = set()  # in use, and counted as gone so that nobody pays for them

    async def drop_unused_since(self, oldest: float) -> Holdings:
        """Return what the other views hold."""
        held = Holdings()
        async for view in self._newest_first():
            if view.used < oldest and view.id not in self._in_use:
                await self._drop(view)
            else:
                held.add(view.source, view.size)
        return held

    async def drop_from_hogs(self, held: Holdings, room: int) -> None:
        """Being in use protects only a source's newest view, since it can keep any number open."""
        large = [
            view
            async for view in self._newest_first()
            if held.of_network(view.source) > room * SMALL_SHARE
        ]
        hogs, views = Holdings(), defaultdict[str, list[_Stored]](list)
        for view in reversed(
            large
        ):  # of equal holders, the one with the oldest view is found first
            hogs.add(view.source, view.size)
        for view in large:
            views[view.source].append(view)
        while held.total > room and (source := hogs.hog(room)):
            view = views[source].pop()
            if view.id in self._in_use and not views[source]:
                self._spared.add(view.id)
            else:
                await self._drop(view, even_if_used_since=True)
            for each in (held, hogs):
                each.add(source, -view.size)

    async def drop_oldest(self, room: int) -> None:
        async for view in self._newest_first():
            room -= 0 if view.id in self._spared else view.size
            if room < 0 and view.id not in self._in_use:
                await self._drop(view)

    async def _drop(self, view: _Stored, *, even_if_used_since: bool = False) -> None:
        delete = "DELETE FROM views WHERE id = ? AND used <= ? RETURNING 1"
        named = [view.id, math.inf if even_if_used_since else view.used]
        gone = await self._database.transact(lambda each: each.execute(delete, named).fetchall())
        self.dropped += len(gone)

    async def _newest_first(self) -> AsyncIterator[_Stored]:
        last = (math.inf, "")
        while page := await self._database.transact(functools.partial(_views_before, last)):
            for used, view_id, source, size in page:
                if size > SMALL_BYTES and view_id not in self._large:
                    self._large[view_id] = await self._measure(view_id)
                measured = self._large.get(view_id, int(size))
                yield _Stored(used, view_id, source, measured + VIEW_OVERHEAD_BYTES)
            last = page[-1][:2]

    async def _measure(self, view_id: str) -> int:
        total, last = 0, ""
        while rows := await self._database.transact(functools.partial(_parts_after, view_id, last)):
            total += sum({name: fields for name, fields, _, _ in rows}.values())
            for _, _, digest, size in rows:
                if digest and hash(digest) not in self._counted:
                    total += size
                    if size >= contents.SMALLEST_COST_BYTES:
                        self._counted.add(hash(digest))
            last = rows[-1][0]
        return total


def _views_before(
    last: tuple[float, str], transaction: Transaction
) -> list[tuple[float, str, str, int]]:
    """The size of a view that is not small only says so."""
    return transaction.execute(
        f"""SELECT used, id, source, (
            SELECT coalesce(sum(size), 0) + count(*) / {SMALL_RECORDS} * {SMALL_BYTES} FROM
                (SELECT size FROM records WHERE view_id = page.id LIMIT {SMALL_RECORDS}) AS first)
        FROM (SELECT used, id, source FROM views WHERE used <= ? AND (used, id) < (?, ?)
            ORDER BY used DESC, id DESC LIMIT ?) AS page
        ORDER BY used DESC, id DESC""",
        [last[0], *last, PAGE_ROWS],
    ).fetchall()


def _parts_after(
    view_id: str, name: str, transaction: Transaction
) -> list[tuple[str, int, str | None, int]]:
    """Return records' names and sizes without content, once for each of their chunks."""
    return transaction.execute(
        """SELECT page.name, own_size, chunks.sha256, length(content)
        FROM (SELECT view_id, name, length(fields) AS own_size FROM records
            WHERE view_id = ? AND name > ? ORDER BY name LIMIT ?) AS page
        LEFT JOIN parts ON parts.view_id = page.view_id AND parts.name = page.name
        LEFT JOIN chunks ON chunks.sha256 = parts.sha256
        ORDER BY page.name""",
        [view_id, name, RECORDS_AT_ONCE],
    ).fetchall()


def _drop_chunks(digests: Sequence[str], transaction: Transaction) -> None:
    delete = f"DELETE FROM chunks WHERE sha256 = ? AND {_IDLE}"  # a save may have come meanwhile
    transaction.executemany(delete, [(each, time.time() - CHUNK_GRACE_S) for each in digests])


def _chunks_after(digest: str, transaction: Transaction) -> list[tuple[str, bool]]:
    """Return digests, and whether nothing needs each."""
    return transaction.execute(
        f"SELECT sha256, {_IDLE} FROM chunks WHERE sha256 > ? ORDER BY sha256 LIMIT ?",
        [time.time() - CHUNK_GRACE_S, digest, PAGE_ROWS],
    ).fetchall()
