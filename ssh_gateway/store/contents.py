"""File contents, in chunks that are kept once by SHA-256 however many views hold them."""

import hashlib
import time
from collections.abc import Iterator, Mapping

from ssh_gateway.store.database import Transaction

# A large file goes in one chunk at a time, so that other sessions' saves fit in between.
CHUNK_BYTES = 1 << 20


def split(content: bytes) -> Iterator[memoryview]:
    whole = memoryview(content)
    return (whole[start : start + CHUNK_BYTES] for start in range(0, len(content), CHUNK_BYTES))


def put_chunk(transaction: Transaction, chunk: memoryview) -> str:
    digest, now = hashlib.sha256(chunk).hexdigest(), time.time()
    known = "UPDATE chunks SET used = ? WHERE sha256 = ? RETURNING 1"
    if not transaction.execute(known, [now, digest]).fetchall():
        insert = "INSERT INTO chunks VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        transaction.execute(insert, [digest, now, chunk])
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
