"""The bait that has been read, by digest. It is in the store, so every gateway can trace a use."""

import asyncio
import contextlib
from collections.abc import Mapping

from cachetools import TTLCache

from shellgames.memory.bait import Theft, digest_of
from ssh_gateway.store.database import Database, StoreError, Transaction

KEPT = 1_000_000  # a theft outlasts its view, since a stolen key may come back much later
UNSAVED = 10_000
REREAD_S = 60


class Thefts:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._recent: TTLCache[str, None] = TTLCache(UNSAVED, REREAD_S)
        self._unsaved: dict[str, Theft] = {}

    async def note(self, thefts: Mapping[str, Theft]) -> None:
        """Only the first reading of a secret is kept. What the store refuses waits for `save`."""
        for digest, theft in thefts.items():
            if digest not in self._recent and len(self._unsaved) < UNSAVED:
                self._recent[digest] = None
                self._unsaved.setdefault(digest, theft)
        await asyncio.shield(self.save())

    async def save(self) -> None:
        insert = f"INSERT INTO thefts VALUES (?{', ?' * len(Theft._fields)}) ON CONFLICT DO NOTHING"
        if rows := [(digest, *theft) for digest, theft in self._unsaved.items()]:
            with contextlib.suppress(StoreError):
                await self._database.transact(lambda each: each.executemany(insert, rows))
                for row in rows:
                    self._unsaved.pop(row[0], None)

    async def trace(self, secret: str) -> Theft | None:
        """Find where a password, or a public key in base64, was stolen."""
        digest = digest_of(secret)
        unsaved = self._unsaved.get(digest)

        def find(transaction: Transaction) -> Theft | None:
            row = transaction.execute("SELECT * FROM thefts WHERE digest = ?", [digest]).fetchone()
            return Theft(*row[1:]) if row else unsaved

        with contextlib.suppress(StoreError):
            return await self._database.transact(find)
        return unsaved

    async def prune(self) -> None:
        oldest = "SELECT read_at FROM thefts ORDER BY read_at DESC LIMIT 1 OFFSET ?"
        delete = f"DELETE FROM thefts WHERE read_at <= ({oldest})"
        await self._database.transact(lambda each: each.executemany(delete, [(KEPT,)]))
