"""Keeping the store within its limits of age and size."""

import functools
import time
from collections.abc import Container

from ssh_gateway.store.database import Database, Transaction
from ssh_gateway.store.settings import StoreSettings

DAY_S = 86_400
CHUNK_GRACE_S = 120  # a chunk is written before the record that refers to it
ROWS_AT_ONCE = 50  # visitors' saves wait for at most this many deletions
VIEW_OVERHEAD_BYTES = 200


async def prune(database: Database, settings: StoreSettings, in_use: Container[str]) -> int:
    """Drop the views past the limits, oldest first, and return how many."""
    views = await database.transact(_views_newest_first)
    room, oldest = settings.max_size_mb << 20, time.time() - settings.max_age_days * DAY_S
    expired = []
    for view_id, used, size in views:
        room -= int(size) + VIEW_OVERHEAD_BYTES
        if (room < 0 or used < oldest) and view_id not in in_use:
            expired.append((view_id, used))
    for start in range(0, len(expired), ROWS_AT_ONCE):
        await database.transact(functools.partial(_drop, expired[start : start + ROWS_AT_ONCE]))
    while await database.transact(_drop_orphans):
        pass
    return len(expired)


def _views_newest_first(transaction: Transaction) -> list[tuple[str, float, int]]:
    return transaction.execute(
        "SELECT id, used, (SELECT coalesce(sum(size), 0) FROM records WHERE view_id = views.id)"
        " FROM views ORDER BY used DESC"
    ).fetchall()


def _drop(views: list[tuple[str, float]], transaction: Transaction) -> None:
    # A view whose visitor has come back meanwhile has a newer time, and stays.
    transaction.executemany("DELETE FROM views WHERE id = ? AND used = ?", views)


def _drop_orphans(transaction: Transaction) -> bool:
    dropped = transaction.execute(
        """DELETE FROM chunks WHERE sha256 IN (
            SELECT sha256 FROM chunks WHERE used < ?
            AND NOT EXISTS (SELECT 1 FROM parts WHERE parts.sha256 = chunks.sha256) LIMIT ?)
        RETURNING 1""",
        [time.time() - CHUNK_GRACE_S, ROWS_AT_ONCE],
    )
    return len(dropped.fetchall()) == ROWS_AT_ONCE
