"""Images' packs in a shared store, so that any gateway can open any other's views."""

import asyncio
from pathlib import Path
from typing import BinaryIO

from ssh_gateway.store.database import Database, Transaction

PIECE_BYTES = 2 << 20
PAUSE_S = 0.03  # between pieces, in which sessions are saved


async def upload(database: Database, pack: Path) -> None:
    """Add the pieces that are missing. The last is empty, and marks the pack as whole."""

    def stored(transaction: Transaction) -> set[int]:
        rows = transaction.execute("SELECT number FROM packs WHERE digest = ?", [pack.stem])
        return {number for (number,) in rows.fetchall()}

    present = await database.transact(stored)
    count = -(-pack.stat().st_size // PIECE_BYTES)
    with pack.open("rb") as file:
        for number in (each for each in range(count + 1) if each not in present):
            await _add_piece(database, pack.stem, number, file)
            await asyncio.sleep(PAUSE_S)


async def _add_piece(database: Database, digest: str, number: int, file: BinaryIO) -> None:
    def add(transaction: Transaction) -> None:
        file.seek(number * PIECE_BYTES)
        insert = "INSERT INTO packs VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        transaction.executemany(insert, [(digest, number, file.read(PIECE_BYTES))])

    await database.transact(add)


async def announce(database: Database, recipe: str, digest: str) -> None:
    """Name the whole pack that a recipe gave, so that no other gateway needs to build it."""
    upsert = (
        "INSERT INTO meta VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
    )
    await database.transact(lambda each: each.executemany(upsert, [(f"pack {recipe}", digest)]))


async def announced(database: Database, recipe: str) -> str | None:
    select = "SELECT value FROM meta WHERE name = ?"
    row = await database.transact(lambda each: each.execute(select, [f"pack {recipe}"]).fetchone())
    return row[0] if row else None


async def download(database: Database, digest: str, file: BinaryIO) -> bool:
    """Write a pack into `file`, and say whether the store had all of it."""
    number = 0

    def piece(transaction: Transaction) -> bytes | None:
        select = "SELECT content FROM packs WHERE digest = ? AND number = ?"
        row = transaction.execute(select, [digest, number]).fetchone()
        return bytes(row[0]) if row else None

    while content := await database.transact(piece):
        await asyncio.to_thread(file.write, content)
        number += 1
    return content is not None
