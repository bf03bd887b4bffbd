"""The keys and passwords that visitors planted. A login reads a bounded number of rows."""

import hashlib
import json
import time
from collections.abc import Iterable
from typing import Any, cast

from shellgames.memory.planted import Planted
from shellgames.posix.text import printable
from ssh_gateway.store.database import Transaction
from ssh_gateway.view import View

PER_VIEW = 200
NEWEST_ROWS = 256  # of other views, among which the different secrets are sought


def lookup_of(host: str, account: str, kind: str, secret: str) -> str:
    """Digest what a login can know: a key itself, but not the salted hash of a password."""
    known = [host, account, kind, secret if kind == "key" else ""]
    return hashlib.sha256(json.dumps(known).encode()).hexdigest()[:32]


def put(transaction: Transaction, view_id: str, host: str, planted: Iterable[Planted]) -> None:
    transaction.execute("DELETE FROM planted WHERE view_id = ?", [view_id])
    rows = [
        (host, _storable(each.user), each.kind, _storable(each.secret))
        for each in sorted(planted)[:PER_VIEW]
    ]
    transaction.executemany(
        "INSERT INTO planted (view_id, host, account, kind, secret, lookup, saved)"
        " VALUES (?, ?, ?, ?, ?, ?, ?)",
        [(view_id, *row, lookup_of(*row), time.time()) for row in rows],
    )


def find(
    transaction: Transaction, own_id: str, host: str, user: str, kind: str, secret: str | None
) -> list[tuple[View, Planted]]:
    """Return each secret once: the own view's first, then the newest."""
    lookup = lookup_of(host, _storable(user), kind, secret or "")
    select = "SELECT view_id, secret, lookup FROM planted WHERE"
    # Given both conditions, the database might search the own view among all who have the lookup.
    own = transaction.execute(f"{select} view_id = ?", [own_id]).fetchall()
    others = f"{select} lookup = ? ORDER BY saved DESC LIMIT {NEWEST_ROWS}"
    views: dict[str, View] = {}
    for view_id, found, its_lookup in own + transaction.execute(others, [lookup]).fetchall():
        if its_lookup == lookup:
            views.setdefault(found, View(*view_id.split()))
    return [(view, Planted(user, cast(Any, kind), found)) for found, view in views.items()]


def _storable(text: str) -> str:
    return printable(text).replace("\0", r"\x00")
