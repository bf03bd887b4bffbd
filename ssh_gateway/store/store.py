"""Views, images and the farm's secret, in a database."""

import asyncio
import contextlib
import functools
import hmac
import secrets
import time
from collections.abc import Iterable
from typing import NamedTuple

from shellgames.errors import OperatorError
from shellgames.memory.planted import Planted
from shellgames.memory.records import Delta, Record, Snapshot, size_of
from ssh_gateway.store import contents
from ssh_gateway.store import planted as planted_table
from ssh_gateway.store.database import Database, StoreError, Transaction
from ssh_gateway.store.migrations import migrate
from ssh_gateway.view import View

UNRECORDED = 0  # the fence of a claim that a full disk could not take
HOLD_S = 5.0
HOLD_POLL_S = 0.05
# A hold that ends further ahead than any can is from a wrong clock.
_CLAIM = f"""INSERT INTO views VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
    SET fence = excluded.fence, used = excluded.used, held_until = excluded.held_until
    WHERE views.held_until - excluded.used NOT BETWEEN 0 AND {2 * HOLD_S} RETURNING image"""


class Claim(NamedTuple):
    """The right to write one view, until somebody claims it again."""

    view: View
    fence: int
    image: str


class ClaimLost(Exception):
    """Another gateway has claimed the view since."""


def view_id(view: View) -> str:
    return f"{view.host} {view.source}"


class Store:
    """Its methods raise `StoreError` while the database is full or away."""

    def __init__(self, database: Database, secret: bytes) -> None:
        self.database = database
        self.secret = secret
        self.saved_bytes = 0  # since the start

    @classmethod
    async def open(cls, database: Database) -> "Store":
        def prepare(transaction: Transaction) -> bytes:
            database.exclude_others(transaction)
            migrate(transaction, database.name)
            insert = "INSERT INTO meta VALUES ('secret', ?) ON CONFLICT DO NOTHING"
            transaction.execute(insert, [secrets.token_hex(32)])
            row = transaction.execute("SELECT value FROM meta WHERE name = 'secret'").fetchone()
            return bytes.fromhex(row[0])

        try:
            return cls(database, await database.transact(prepare))
        except StoreError as error:
            raise OperatorError(
                f"cannot open the store {database.name} ({error}); mend it, or use another"
            ) from error

    def secret_for(self, purpose: str) -> bytes:
        """Derive a secret that may leave the gateway without giving its host keys away."""
        return hmac.digest(self.secret, purpose.encode(), "sha256")

    async def try_writing(self) -> None:
        touch = "UPDATE meta SET value = value WHERE name = 'format' RETURNING 1"
        await self.database.transact(lambda each: each.execute(touch).fetchall())

    async def keep_image(self, digest: str, dumped: bytes) -> None:
        insert = "INSERT INTO images VALUES (?, ?) ON CONFLICT DO NOTHING"
        await self.database.transact(lambda each: each.executemany(insert, [(digest, dumped)]))

    async def image(self, digest: str) -> bytes:
        select = "SELECT content FROM images WHERE digest = ?"
        row = await self.database.transact(lambda each: each.execute(select, [digest]).fetchone())
        return bytes(row[0])

    async def claim(self, view: View, image: str, *, hold: bool = False) -> tuple[Claim, Snapshot]:
        """Become a view's one writer. A new view lies over `image`; an old one keeps its own.

        With `hold`, other claims wait for this one's first save, or for `HOLD_S`. Without that,
        two gateways could take a view from each other for ever, and neither finish a line.
        """
        key, fence = view_id(view), secrets.randbits(62) | 1

        def record(transaction: Transaction) -> tuple[Claim, Snapshot] | None:
            now = time.time()
            row = [key, *view, image, fence, now, now + HOLD_S if hold else 0.0]
            if not (granted := transaction.execute(_CLAIM, row).fetchall()):
                return None
            return Claim(view, fence, granted[0][0]), _snapshot(transaction, key)

        def read_only(transaction: Transaction) -> tuple[Claim, Snapshot]:
            row = transaction.execute("SELECT image FROM views WHERE id = ?", [key]).fetchone()
            return Claim(view, UNRECORDED, row[0] if row else image), _snapshot(transaction, key)

        try:
            while not (claimed := await self.database.transact(record)):
                await asyncio.sleep(HOLD_POLL_S)
            return claimed
        except StoreError:
            if self.database.shared:
                raise
            return await self.database.transact(read_only)

    async def has_view(self, view: View) -> bool:
        select, key = "SELECT 1 FROM views WHERE id = ?", [view_id(view)]
        return bool(await self.database.transact(lambda each: each.execute(select, key).fetchall()))

    async def confirm(self, claim: Claim) -> None:
        """Raise `ClaimLost` if another gateway has claimed the view since."""
        select = "SELECT 1 FROM views WHERE id = ? AND fence = ?"
        named = [view_id(claim.view), claim.fence]
        if not await self.database.transact(lambda each: each.execute(select, named).fetchall()):
            raise ClaimLost

    async def save(self, claim: Claim, delta: Delta, planted: Iterable[Planted] | None) -> None:
        """Apply all of a delta or none of it. Raises `ClaimLost` for a former writer."""
        key = view_id(claim.view)
        records = {name: record for name, record in delta.items() if record}
        self.saved_bytes += size_of(records)
        digests = await self._put_ahead(key, records)

        def work(transaction: Transaction) -> list[str]:
            if claim.fence == UNRECORDED:
                row = [key, *claim.view, claim.image, UNRECORDED, time.time(), 0]
                transaction.execute(_CLAIM, row).fetchall()
            _renew(transaction, claim)
            replaced = sorted(contents.chunks_of(transaction, key, [*delta]))
            forget = "DELETE FROM records WHERE view_id = ? AND name = ?"
            transaction.executemany(forget, [(key, name) for name in delta])
            _put_records(transaction, key, records, digests)
            # Otherwise each append would leave a copy.
            contents.drop_replaced(transaction, key, replaced[: contents.DROPS_AT_ONCE])
            if planted is not None:
                planted_table.put(transaction, key, claim.view.host, planted)
            return replaced[contents.DROPS_AT_ONCE :]

        await self._drop_later(claim, await self.database.transact(work))

    async def planted(
        self, own: View, user: str, kind: str, secret: str | None, limit: int
    ) -> list[tuple[View, Planted]]:
        """Return what was planted on a host, each once: the own view's first, then the newest."""

        def work(transaction: Transaction) -> list[tuple[View, Planted]]:
            return planted_table.find(transaction, view_id(own), own.host, user, kind, secret)

        return (await self.database.transact(work))[:limit]

    async def _put_ahead(self, key: str, records: Snapshot) -> dict[str, list[str]]:
        """Write much content in small transactions, so that others' saves fit in between."""

        def put(group: contents.Group, transaction: Transaction) -> list[tuple[str, str]]:
            return [(name, contents.put_chunk(transaction, key, chunk)) for name, chunk in group]

        digests: dict[str, list[str]] = {}
        if sum(len(record.content) for record in records.values()) > contents.CHUNK_BYTES:
            for group in contents.grouped(records):
                for name, digest in await self.database.transact(functools.partial(put, group)):
                    digests.setdefault(name, []).append(digest)
        return digests

    async def _drop_later(self, claim: Claim, digests: list[str]) -> None:
        def drop(some: list[str], transaction: Transaction) -> None:
            _renew(transaction, claim)  # a later writer may be about to refer to the chunk again
            contents.drop_replaced(transaction, view_id(claim.view), some)

        # The save itself has succeeded, and retention drops what is left over.
        with contextlib.suppress(ClaimLost, StoreError):
            for start in range(0, len(digests), contents.DROPS_AT_ONCE):
                some = digests[start : start + contents.DROPS_AT_ONCE]
                await self.database.transact(functools.partial(drop, some))


def _renew(transaction: Transaction, claim: Claim) -> None:
    renew = "UPDATE views SET used = ?, held_until = 0 WHERE id = ? AND fence = ? RETURNING 1"
    if not transaction.execute(renew, [time.time(), view_id(claim.view), claim.fence]).fetchall():
        raise ClaimLost


def _snapshot(transaction: Transaction, key: str) -> Snapshot:
    select = "SELECT name, fields FROM records WHERE view_id = ?"
    rows = transaction.execute(select, [key]).fetchall()
    content = contents.read_contents(transaction, key) if rows else {}
    return {name: Record(fields, content.get(name, b"")) for name, fields in rows}


def _put_records(
    transaction: Transaction, key: str, records: Snapshot, large: dict[str, list[str]]
) -> None:
    transaction.executemany(
        "INSERT INTO records VALUES (?, ?, ?, ?)",
        [
            (key, name, record.fields, len(record.fields) + len(record.content))
            for name, record in records.items()
        ],
    )
    small = {
        name: [contents.put_chunk(transaction, key, memoryview(record.content))]
        for name, record in records.items()
        if record.content and name not in large
    }
    contents.put_parts(transaction, key, small | large)
