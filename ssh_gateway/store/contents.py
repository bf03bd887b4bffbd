"""File contents, in chunks that are kept once by SHA-256 however many views hold them."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ssh_gateway.store.database import Transaction

# A large file goes in and out one chunk at a time, so that others' saves fit in between.
CHUNK_BYTES = 1 << 20
NAMES_AT_ONCE = 500  # a statement's parameters are limited
UNUSED = "NOT EXISTS (SELECT 1 FROM parts WHERE parts.sha256 = chunks.sha256)"


def split(content: bytes) -> Iterator[memoryview]:
    whole = memoryview(content)
    return (whole[start : start + CHUNK_BYTES] for start in range(0, len(content), CHUNK_BYTES))


def put_chunk(transaction: Transaction, view_id: str, chunk: memoryview) -> str:
    digest, now = hashlib.sha256(chunk).hexdigest(), time.time()
    renew = "SET used = ?, only_writer = CASE WHEN chunks.only_writer = ? THEN ? END"
    renewal = [now, view_id, view_id]
    known = f"UPDATE chunks {renew} WHERE sha256 = ? RETURNING 1"
    if not transaction.execute(known, [*renewal, digest]).fetchall():
        insert = f"INSERT INTO chunks VALUES (?, ?, ?, ?) ON CONFLICT (sha256) DO UPDATE {renew}"
        transaction.execute(insert, [digest, now, chunk, view_id, *renewal])
    return digest


def put_parts(transaction: Transaction, view_id: str, digests: Mapping[str, list[str]]) -> None:
    transaction.executemany(
        "INSERT INTO parts VALUES (?, ?, ?, ?)",
        [
            (view_id, name, position, digest)
            for name, chunks in digests.items()
            for position, digest in enumerate(chunks)
        ],
    )


def chunks_of(
    transaction: Transaction, view_id: str, names: Sequence[str]
) -> tuple[set[str], set[str]]:
    """Return the records' first chunks, and the further ones that only large files have."""
    first: set[str] = set()
    further: set[str] = set()
    for start in range(0, len(names), NAMES_AT_ONCE):
        some = names[start : start + NAMES_AT_ONCE]
        marks = ",".join("?" * len(some))
        select = f"SELECT sha256, position FROM parts WHERE view_id = ? AND name IN ({marks})"
        for digest, position in transaction.execute(select, [view_id, *some]).fetchall():
            (further if position else first).add(digest)
    return first, further


def drop_replaced(transaction: Transaction, view_id: str, digests: Iterable[str]) -> None:
    """What another view has also written is left to retention, as its save may be under way."""
    delete = f"DELETE FROM chunks WHERE sha256 = ? AND only_writer = ? AND {UNUSED}"
    transaction.executemany(delete, [(digest, view_id) for digest in sorted(digests)])


def read_contents(transaction: Transaction, view_id: str) -> dict[str, bytes]:
    rows = transaction.execute(
        "SELECT name, content FROM parts JOIN chunks USING (sha256)"
        " WHERE view_id = ? ORDER BY name, position",
        [view_id],
    )
    chunks: dict[str, list[bytes]] = {}
    for name, content in rows.fetchall():
        chunks.setdefault(name, []).append(content)
    return {name: b"".join(each) for name, each in chunks.items()}
