"""The store's format. A change to a table or to a record's shape is one more step at the end."""

import hmac
from collections.abc import Callable

from shellgames.errors import OperatorError
from ssh_gateway.store.database import Transaction
from ssh_gateway.store.hosts import adopt_views
from ssh_gateway.store.planted import lookup_of


def _create_tables(transaction: Transaction) -> None:
    of_view = "view_id TEXT NOT NULL REFERENCES views (id) ON DELETE CASCADE"
    for statement in (
        "CREATE TABLE images (digest TEXT PRIMARY KEY, content BYTEA NOT NULL)",
        """CREATE TABLE views (
            id TEXT PRIMARY KEY, host TEXT NOT NULL, source TEXT NOT NULL,
            image TEXT NOT NULL REFERENCES images (digest),
            fence BIGINT NOT NULL, used DOUBLE PRECISION NOT NULL)""",
        "CREATE INDEX views_by_age ON views (used)",
        f"""CREATE TABLE records (
            {of_view}, name TEXT NOT NULL, fields TEXT NOT NULL, size BIGINT NOT NULL,
            PRIMARY KEY (view_id, name))""",
        """CREATE TABLE chunks (
            sha256 TEXT PRIMARY KEY, used DOUBLE PRECISION NOT NULL, content BYTEA NOT NULL)""",
        """CREATE TABLE parts (
            view_id TEXT NOT NULL, name TEXT NOT NULL, position INTEGER NOT NULL,
            sha256 TEXT NOT NULL REFERENCES chunks (sha256),
            PRIMARY KEY (view_id, name, position),
            FOREIGN KEY (view_id, name) REFERENCES records (view_id, name) ON DELETE CASCADE)""",
        "CREATE INDEX parts_by_chunk ON parts (sha256)",
        f"""CREATE TABLE planted (
            {of_view}, host TEXT NOT NULL, account TEXT NOT NULL, kind TEXT NOT NULL,
            secret TEXT NOT NULL)""",
        "CREATE INDEX planted_by_view ON planted (view_id)",
        "CREATE INDEX planted_by_account ON planted (host, account, kind)",
    ):
        transaction.execute(statement)


def _add_holds(transaction: Transaction) -> None:
    transaction.execute("ALTER TABLE views ADD held_until DOUBLE PRECISION NOT NULL DEFAULT 0")


def _allow_repeated_content(transaction: Transaction) -> None:
    """Old records stay valid. The step keeps an older release from reading the new ones."""


def _add_writers(transaction: Transaction) -> None:
    transaction.execute("ALTER TABLE chunks ADD only_writer TEXT")  # a view; null for several


def _allow_pages(transaction: Transaction) -> None:
    """A large file is now a record for each page. An old one is read, and split when it changes."""


def _index_planted(transaction: Transaction) -> None:
    transaction.execute("ALTER TABLE planted ADD lookup TEXT")
    transaction.execute("ALTER TABLE planted ADD saved DOUBLE PRECISION")
    transaction.execute("DROP INDEX planted_by_account")
    transaction.execute("UPDATE planted SET saved = (SELECT used FROM views WHERE id = view_id)")
    rows = transaction.execute("SELECT view_id, host, account, kind, secret FROM planted")
    transaction.executemany(
        "UPDATE planted SET lookup = ?"
        " WHERE view_id = ? AND host = ? AND account = ? AND kind = ? AND secret = ?",
        [(lookup_of(*row[1:]), *row) for row in rows.fetchall()],
    )
    transaction.execute("CREATE INDEX planted_by_lookup ON planted (lookup, saved)")


def _add_site(transaction: Transaction) -> None:
    for statement in (
        """CREATE TABLE hosts (
            address TEXT PRIMARY KEY, kind TEXT NOT NULL, role TEXT NOT NULL, persona TEXT NOT NULL,
            image TEXT NOT NULL, hostname TEXT NOT NULL, inside TEXT NOT NULL)""",
        "CREATE INDEX hosts_by_name ON hosts (hostname)",
        "CREATE INDEX hosts_by_inside ON hosts (inside)",
        """CREATE TABLE thefts (
            digest TEXT PRIMARY KEY, kind TEXT NOT NULL, name TEXT NOT NULL, host TEXT NOT NULL,
            role TEXT NOT NULL, source TEXT NOT NULL, address TEXT NOT NULL, session TEXT NOT NULL,
            path TEXT NOT NULL, read_at DOUBLE PRECISION NOT NULL)""",
        "CREATE INDEX thefts_by_age ON thefts (read_at)",
    ):
        transaction.execute(statement)
    if row := transaction.execute("SELECT value FROM meta WHERE name = 'secret'").fetchone():
        adopt_views(transaction, hmac.digest(bytes.fromhex(row[0]), b"decoys", "sha256"))


def _add_packs(transaction: Transaction) -> None:
    transaction.execute(
        """CREATE TABLE packs (
            digest TEXT NOT NULL, number INTEGER NOT NULL, content BYTEA NOT NULL,
            PRIMARY KEY (digest, number))"""
    )


STEPS: tuple[Callable[[Transaction], None], ...] = (
    _create_tables,
    _add_holds,
    _allow_repeated_content,
    _add_writers,
    _allow_pages,
    _index_planted,
    _add_site,
    _add_packs,
)


def migrate(transaction: Transaction, name: str) -> None:
    transaction.execute("CREATE TABLE IF NOT EXISTS meta (name TEXT PRIMARY KEY, value TEXT)")
    transaction.execute("INSERT INTO meta VALUES ('format', '0') ON CONFLICT DO NOTHING")
    version = int(transaction.execute("SELECT value FROM meta WHERE name = 'format'").fetchone()[0])
    if version > len(STEPS):
        raise OperatorError(
            f"{name} has format {version}, and this release reads up to {len(STEPS)}; "
            "upgrade ShellGames, or use another --data-dir"
        )
    for step in STEPS[version:]:
        step(transaction)
    transaction.execute("UPDATE meta SET value = ? WHERE name = 'format'", [str(len(STEPS))])
