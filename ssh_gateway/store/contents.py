"""File contents, in chunks that are kept once by SHA-256 however many views hold them."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from shellgames.memory.records import Snapshot
from ssh_gateway.store.database import Transaction

# A large file goes in and out one chunk at a time, so that others' saves fit in between.
CHUNK_BYTES = 1 << 20
SMALLEST_COST_BYTES = 4096
DROPS_AT_ONCE = 16
NAMES_AT_ONCE = 500  # a statement's parameters are limited
UNUSED = "NOT EXISTS (SELECT 1 FROM parts WHERE parts.sha256 = chunks.sha256)"

Group: TypeAlias = list[tuple[str, memoryview]]  # chunks, each with its record's name


def grouped(records: Snapshot) -> Iterator[Group]:
    """Yield the records' contents as chunks, in groups of about a chunk's size."""
    group: Group = []
    size = 0
    for name, record in records.items():
        for start in range(0, len(record.content), CHUNK_BYTES):
            chunk = memoryview(record.content)[start : start + CHUNK_BYTES]
            group.append((name, chunk))
            size += max(len(chunk), SMALLEST_COST_BYTES)
            if size >= CHUNK_BYTES:
                yield group
                group, size = [], 0
    if group:
        yield group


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


def chunks_of(transaction: Transaction, view_id: str, names: Sequence[str]) -> set[str]:
    digests: set[str] = set()
    for start in range(0, len(names), NAMES_AT_ONCE):
        some = names[start : start + NAMES_AT_ONCE]
        marks = ",".join("?" * len(some))
        select = f"SELECT sha256 FROM parts WHERE view_id = ? AND name IN ({marks})"
        digests.update(row[0] for row in transaction.execute(select, [view_id, *some]).fetchall())
    return digests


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
