"""Keeping the store within its limits of age and size.

It is read a page at a time, since visitors' saves wait for whatever transaction is under way.
"""

import functools
import math
import time
from collections.abc import Callable, Container, Sequence
from typing import Any

from ssh_gateway.store import contents
from ssh_gateway.store.database import Database, Transaction
from ssh_gateway.store.settings import StoreSettings

DAY_S = 86_400
CHUNK_GRACE_S = 120  # a chunk is written before the record that refers to it
PAGE_ROWS = 500
DELETIONS_AT_ONCE = 50
VIEW_OVERHEAD_BYTES = 200
_IDLE = f"used < ? AND {contents.UNUSED}"


async def prune(database: Database, settings: StoreSettings, in_use: Container[str]) -> int:
    """Keep the newest views that are within the limits, and return how many others were dropped."""
    room, oldest = settings.max_size_mb << 20, time.time() - settings.max_age_days * DAY_S
    dropped, last = 0, (math.inf, "")
    while views := await database.transact(functools.partial(_views_before, last)):
        expired = []
        for used, view_id, size in views:
            room -= int(size) + VIEW_OVERHEAD_BYTES
            if (room < 0 or used < oldest) and view_id not in in_use:
                expired.append((view_id, used))
        await _delete(database, _drop_views, expired)
        dropped, last = dropped + len(expired), views[-1][:2]
    digest = ""
    while chunks := await database.transact(functools.partial(_chunks_after, digest)):
        await _delete(database, _drop_chunks, [each for each, idle in chunks if idle])
        digest = chunks[-1][0]
    return dropped


async def _delete(
    database: Database, drop: Callable[[Sequence[Any], Transaction], None], keys: Sequence[Any]
) -> None:
    for start in range(0, len(keys), DELETIONS_AT_ONCE):
        await database.transact(functools.partial(drop, keys[start : start + DELETIONS_AT_ONCE]))


def _views_before(
    last: tuple[float, str], transaction: Transaction
) -> list[tuple[float, str, int]]:
    return transaction.execute(
        """SELECT used, id, (SELECT coalesce(sum(size), 0) FROM records WHERE view_id = page.id)
        FROM (SELECT used, id FROM views WHERE used <= ? AND (used, id) < (?, ?)
            ORDER BY used DESC, id DESC LIMIT ?) AS page
        ORDER BY used DESC, id DESC""",
        [last[0], *last, PAGE_ROWS],
    ).fetchall()


def _drop_views(views: Sequence[tuple[str, float]], transaction: Transaction) -> None:
    # A view whose visitor has come back meanwhile has a newer time, and stays.
    transaction.executemany("DELETE FROM views WHERE id = ? AND used = ?", views)


def _drop_chunks(digests: Sequence[str], transaction: Transaction) -> None:
    delete = f"DELETE FROM chunks WHERE sha256 = ? AND {_IDLE}"  # a save may have come meanwhile
    transaction.executemany(delete, [(each, time.time() - CHUNK_GRACE_S) for each in digests])


def _chunks_after(digest: str, transaction: Transaction) -> list[tuple[str, bool]]:
    """Return digests, and whether nothing needs each."""
    return transaction.execute(
        f"SELECT sha256, {_IDLE} FROM chunks WHERE sha256 > ? ORDER BY sha256 LIMIT ?",
        [time.time() - CHUNK_GRACE_S, digest, PAGE_ROWS],
    ).fetchall()
