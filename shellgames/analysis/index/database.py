"""One directory's index: its file, its tables, and rows going in."""

import contextlib
import fcntl
import functools
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from shellgames.addresses import Network
from shellgames.analysis.index.sql import among, at_rows, literal, within
from shellgames.analysis.logs import Logs
from shellgames.errors import OperatorError

DIRECTORY = "index"
FILE_NAME = "index.duckdb"
SCRATCH = "scratch-"
FORMAT = 2  # of the tables that do not last, which are rebuilt when it changes
LASTING = ("first_seen", "campaigns")  # the logs cannot give these again
MEMORY = "220MB"  # past this, a query works on disk
ROW_GROUP = 16_384  # a small update rewrites the last group of each table
_ENCODER = msgspec.json.Encoder()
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
    "sightings": "kind VARCHAR, value VARCHAR, detail VARCHAR, connection VARCHAR, "
    "address UHUGEINT, times INTEGER, marked INTEGER, first DOUBLE, last DOUBLE, log VARCHAR",
    # By source, so that one can be ignored or forgotten.
    "first_seen": "kind VARCHAR, value VARCHAR, source VARCHAR, address UHUGEINT, time DOUBLE, "
    "connection VARCHAR",
}


@contextlib.contextmanager
def engine(home: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Give a DuckDB with no tables, which spills into `home` and downloads no extension."""
    with tempfile.TemporaryDirectory(dir=home, prefix=SCRATCH) as scratch:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": MEMORY,
            "threads": min(os.cpu_count() or 1, 2),  # each needs its part of the memory
            "preserve_insertion_order": False,
            "temp_directory": scratch,
        }
        with contextlib.closing(duckdb.connect(config=settings)) as sql:
            sql.execute("SET enable_progress_bar = false")
            yield sql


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
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if sys.stderr.isatty():
                print(f"Waiting for another command to finish with {kept}", file=sys.stderr)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        for path in kept.glob(f"{SCRATCH}*"):  # a killed command's
            shutil.rmtree(path, ignore_errors=True)
        if os.geteuid() != owner.st_uid:  # root must not lock the farm's user out
            stack.callback(_give_away, descriptor, owner)
        yield kept


def _give_away(directory: int, owner: os.stat_result) -> None:
    for name in [".", *os.listdir(directory)]:
        os.chown(name, owner.st_uid, owner.st_gid, dir_fd=directory, follow_symlinks=False)


class Database:
    """An index file, attached to an engine as `name`."""

    def __init__(self, engine: duckdb.DuckDBPyConnection, path: Path, name: str) -> None:
        self.sql = engine.cursor()
        self._home = path.parent
        try:
            self.sql.execute(f"ATTACH {literal(str(path))} AS {name} (ROW_GROUP_SIZE {ROW_GROUP})")
        except duckdb.Error as error:
            raise OperatorError(
                f"cannot open the index: {str(error).splitlines()[0]}; remove {self._home}, "
                "and it is rebuilt from the logs"
            ) from None
        self.sql.execute(f"USE {name}")

    def has_basis(self, digest: str) -> bool:
        """Say whether the tables have today's format, and were filled under these rules."""
        try:
            return self.sql.execute("FROM basis").fetchall() == [(f"{FORMAT} {digest}",)]
        except duckdb.CatalogException:
            return False

    def start_afresh(self, digest: str) -> None:
        self.sql.begin()
        self.clear()
        self.sql.execute("INSERT INTO basis VALUES (?)", [f"{FORMAT} {digest}"])
        self.sql.commit()

    def clear(self, *, keep: Sequence[str] = ()) -> None:
        for name, columns in TABLES.items():
            lasts = name in (*keep, *LASTING)
            verb = "TABLE IF NOT EXISTS" if lasts else "OR REPLACE TABLE"
            self.sql.execute(f"CREATE {verb} {name} ({columns})")

    @contextlib.contextmanager
    def staged(self, table: str, rows: Iterable[Sequence[object]]) -> Iterator[str]:
        """Give SQL for these rows of a table. A file is far quicker than parameters."""
        columns, row_type = _columns(table)
        with tempfile.TemporaryDirectory(dir=self._home, prefix=SCRATCH) as scratch:
            path = Path(scratch, "rows")
            path.write_bytes(_ENCODER.encode_lines([row_type(*row) for row in rows]))
            yield f"read_ndjson({literal(str(path))}, columns = {columns})"

    def put(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        if rows := [*rows]:
            with self.staged(table, rows) as source:
                self.sql.execute(f"INSERT INTO {table} FROM {source}")

    def take(self, table: str, columns: str, condition: str) -> list[tuple[Any, ...]]:
        """Remove rows and return them."""
        found = self.sql.execute(f"SELECT rowid FROM {table} WHERE {condition}").fetchall()
        if not found:
            return []
        chosen = at_rows(row for (row,) in found)
        return self.sql.execute(
            f"DELETE FROM {table} WHERE {chosen} RETURNING {columns}"
        ).fetchall()


@functools.cache
def _columns(table: str) -> tuple[dict[str, str], type[msgspec.Struct]]:
    columns = dict(column.split() for column in TABLES[table].split(", "))
    return columns, msgspec.defstruct("Row", [*columns], gc=False)


def erase_source(logs: Logs, network: Network, is_named_in: Callable[[str], bool]) -> None:
    """Start a new file with only what the logs cannot give again. The old one has free space."""
    with locked_home(logs) as home:
        (draft := home / "next.duckdb").unlink(missing_ok=True)
        with engine(home) as sql:
            Database(sql, home / FILE_NAME, "old")
            (fresh := Database(sql, draft, "fresh")).clear()
            with contextlib.suppress(duckdb.CatalogException):  # nothing was ever indexed
                values = fresh.sql.execute("SELECT DISTINCT value FROM old.first_seen").fetchall()
                naming = among("value", (value for (value,) in values if is_named_in(value)))
                others = f"NOT {within('address', [network])} AND NOT {naming}"
                fresh.sql.execute(f"INSERT INTO first_seen FROM old.first_seen WHERE {others}")
                fresh.sql.execute("INSERT INTO campaigns FROM old.campaigns ORDER BY rowid")
        draft.replace(home / FILE_NAME)
