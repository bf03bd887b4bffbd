"""One directory's index: its file, its tables, and rows going in."""

import contextlib
import fcntl
import functools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
from pydantic_core import to_json

from shellgames.addresses import Network, parse_address
from shellgames.analysis.logs import Logs
from shellgames.settings import OperatorError

DIRECTORY = "index"
FILE_NAME = "index.duckdb"
FORMAT = 1  # of all tables but `first_seen`, which are rebuilt when it changes
MEMORY = "220MB"  # past this, a query works on disk
_LINKED = 0xFFFF << 32  # IPv4 among IPv6
TABLES = {
    "basis": "digest VARCHAR",
    "logs": "id VARCHAR, stamp VARCHAR, done BIGINT, last BIGINT, tail VARCHAR, lines BIGINT, "
    "damaged BIGINT, first_damaged BIGINT",
    "connections": "id VARCHAR, view VARCHAR, root VARCHAR, sensor VARCHAR, source VARCHAR, "
    "address UHUGEINT, decoy VARCHAR, decoy_address UHUGEINT, client VARCHAR, username VARCHAR, "
    "start DOUBLE, finish DOUBLE, got_in BOOLEAN, event_count INTEGER, depth TINYINT, "
    "marks VARCHAR[], techniques VARCHAR[], campaign VARCHAR, episode VARCHAR, log VARCHAR, "
    "summary VARCHAR",
    "episodes": "id VARCHAR, view VARCHAR, finish DOUBLE, visitor VARCHAR, behaviour VARCHAR",
    "campaigns": "id VARCHAR, effects VARCHAR, steps VARCHAR[]",
    "sightings": "kind VARCHAR, value VARCHAR, detail VARCHAR, connection VARCHAR, source VARCHAR, "
    "address UHUGEINT, times INTEGER, marked INTEGER, first DOUBLE, last DOUBLE, log VARCHAR",
    # By source, so that one can be ignored or forgotten.
    "first_seen": "kind VARCHAR, value VARCHAR, source VARCHAR, address UHUGEINT, time DOUBLE, "
    "connection VARCHAR",
}


def connect(path: Path | str, scratch: Path) -> duckdb.DuckDBPyConnection:
    """DuckDB would download an extension that a query needs."""
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "memory_limit": MEMORY,
        "threads": min(os.cpu_count() or 1, 2),  # each needs its part of the memory
        "preserve_insertion_order": False,
        "temp_directory": str(scratch),
    }
    connection = duckdb.connect(str(path), config=settings)
    connection.execute("SET enable_progress_bar = false")
    return connection


@contextlib.contextmanager
def locked_home(logs: Logs) -> Iterator[Path]:
    """Give the directory for an index, to one command at a time.

    It is a temporary one for a single file, and for somebody who may only read the logs.
    """
    owner = logs.directory.stat()
    if (
        logs.is_one_file
        or os.geteuid() not in (0, owner.st_uid)
        or not os.access(logs.directory, os.W_OK)
    ):
        with tempfile.TemporaryDirectory(prefix="shellgames-index-") as home:
            yield Path(home)
        return
    kept = logs.directory / DIRECTORY
    kept.mkdir(0o700, exist_ok=True)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(kept, os.O_RDONLY | os.O_NOFOLLOW))
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        if os.geteuid() != owner.st_uid:  # root must not lock the farm's user out
            stack.callback(_give_away, descriptor, owner)
        yield kept


def _give_away(directory: int, owner: os.stat_result) -> None:
    for name in [".", *os.listdir(directory)]:
        os.chown(name, owner.st_uid, owner.st_gid, dir_fd=directory, follow_symlinks=False)


class Database:
    def __init__(self, home: Path) -> None:
        self.path = home / FILE_NAME
        self._home = home
        try:
            self.sql = connect(self.path, home / "scratch")
        except duckdb.Error as error:
            raise OperatorError(
                f"cannot open the index: {str(error).splitlines()[0]}; remove {home}, "
                "and it is rebuilt from the logs"
            ) from None

    def require_basis(self, digest: str) -> None:
        """Start afresh if the tables' format or the rules have changed."""
        digest = f"{FORMAT} {digest}"
        with contextlib.suppress(duckdb.CatalogException):
            if self.sql.execute("FROM basis").fetchall() == [(digest,)]:
                return
        self.clear()
        self.sql.execute("INSERT INTO basis VALUES (?)", [digest])

    def clear(self, *, keep: Sequence[str] = ()) -> None:
        for name, columns in TABLES.items():
            lasts = name in (*keep, "first_seen")
            verb = "TABLE IF NOT EXISTS" if lasts else "OR REPLACE TABLE"
            self.sql.execute(f"CREATE {verb} {name} ({columns})")

    def stage(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        """Put rows in the temporary table `new_TABLE`. A file is far quicker than parameters."""
        columns = dict(column.split() for column in TABLES[table].split(", "))
        with tempfile.NamedTemporaryFile(dir=self._home, prefix="rows-") as file:
            file.writelines(to_json(dict(zip(columns, row, strict=True))) + b"\n" for row in rows)
            file.flush()
            self.sql.execute(
                f"CREATE OR REPLACE TEMP TABLE new_{table} AS FROM read_json("
                "?, format = 'newline_delimited', maximum_object_size = 2000000, columns = ?)",
                [file.name, columns],
            )

    def put(
        self, table: str, rows: Iterable[Sequence[object]], replaced: Sequence[str] = ()
    ) -> None:
        """Add rows, in the place of those with the ids in `replaced`."""
        self.stage(table, rows)
        if replaced:
            self.sql.execute(f"DELETE FROM {table} WHERE id IN {listed('?')}", [as_list(replaced)])
        self.sql.execute(f"INSERT INTO {table} FROM new_{table}")


def listed(parameter: str) -> str:
    """Return SQL for the strings of a parameter that `as_list` made."""
    return f"""(SELECT unnest(from_json({parameter}, '["VARCHAR"]')))"""


def as_list(strings: Iterable[str]) -> str:
    return to_json([*strings]).decode()


def erase_source(logs: Logs, network: Network) -> None:
    """Start a new file with only what the logs cannot give again. The old one has free space."""
    with locked_home(logs) as home:
        Database(home).sql.close()  # which takes in what a killed command left in the journal
        (home / FILE_NAME).rename(old := home / "old.duckdb")
        with contextlib.closing((fresh := Database(home)).sql):
            fresh.clear()
            fresh.sql.execute(f"ATTACH {literal(str(old))} AS old (READ_ONLY)")
            with contextlib.suppress(duckdb.CatalogException):  # nothing was ever indexed
                others = f"NOT {within('address', [network])}"
                fresh.sql.execute(f"INSERT INTO first_seen FROM old.first_seen WHERE {others}")
        old.unlink()


def literal(text: str) -> str:
    """For where SQL takes no parameter."""
    return "'" + text.replace("'", "''") + "'"


@functools.lru_cache(1 << 16)
def address_number(text: str) -> int | None:
    try:
        address = parse_address(text)
    except ValueError:
        return None
    return int(address) | _LINKED * (address.version == 4)


def within(column: str, networks: Sequence[Network]) -> str:
    """Return SQL that says whether a column of addresses is in any of these."""
    ends = ([address_number(str(each[end])) for end in (0, -1)] for each in networks)
    ranges = (f"{column} BETWEEN '{low}'::UHUGEINT AND '{high}'::UHUGEINT" for low, high in ends)
    return f"coalesce({' OR '.join([*ranges, 'false'])}, false)"
