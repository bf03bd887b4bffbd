"""Bringing an index up to date with its logs.

Events are taken in batches, each one transaction with the offset that it reached, so an update can
be interrupted at any moment.
"""

import hashlib
import sys
from dataclasses import astuple, dataclass
from typing import IO

import duckdb

from shellgames.analysis.campaigns import COMPARED, Campaigns, Founder
from shellgames.analysis.entries import parse_entry
from shellgames.analysis.index.batch import Batch, Located
from shellgames.analysis.index.database import Database
from shellgames.analysis.index.sightings import Sightings
from shellgames.analysis.index.sql import among
from shellgames.analysis.logs import UNREADABLE, LogFile, Logs, is_same, lines
from shellgames.analysis.techniques import Rules
from shellgames.errors import OperatorError

BATCH_BYTES = 24 << 20


@dataclass
class Progress:
    """A row of the table `logs`."""

    id: str
    stamp: str = ""
    done: int = 0
    last: int = 0  # where the last line starts, and its digest: is the log still what it was?
    tail: str = ""
    lines: int = 0
    damaged: int = 0
    first_damaged: int = 0


class _Rewritten(Exception):
    """A log no longer holds what was indexed of it."""


class Updater:
    def __init__(self, database: Database, logs: Logs, rules: Rules) -> None:
        self._database, self._sql = database, database.sql
        self._logs, self._rules = logs, rules
        self._sightings = Sightings(logs.directory)
        self._campaigns = Campaigns(self._campaigns_with)

    def update(self) -> None:
        if not self._database.has_basis(self._rules.digest):
            self._rules.check()  # first, so that a typo in a rule costs no index
            self._database.start_afresh(self._rules.digest)
        try:
            self._catch_up()
        except _Rewritten:
            self._database.clear(keep=["basis"])
            self._catch_up()

    def _catch_up(self) -> None:
        files = self._logs.files()
        known = {row[0]: Progress(*row) for row in self._sql.execute("FROM logs").fetchall()}
        if (gone := known.keys() - {each.id for each in files}) and not self._logs.problems:
            self._drop(gone)
        for log in files:
            progress = known.get(log.id) or Progress(log.id)
            if progress.stamp != log.stamp:
                with self._logs.reading(log.path) as file:
                    if file and is_same(file, log):
                        self._read(file, log, progress)
            if progress.damaged:
                self._logs.problems.setdefault(
                    log.path,
                    f"skipped lines that are no events: {progress.damaged}, "
                    f"the first is line {progress.first_damaged}",
                )

    def _drop(self, logs: set[str]) -> None:
        self._sql.begin()
        for table, column in (("logs", "id"), ("connections", "log"), ("sightings", "log")):
            self._sql.execute(f"DELETE FROM {table} WHERE {among(column, logs)}")
        self._sql.execute("DELETE FROM episodes WHERE id NOT IN (SELECT episode FROM connections)")
        self._sql.commit()

    def _read(self, file: IO[bytes], log: LogFile, progress: Progress) -> None:
        _, tail = next(lines(file, progress.last), (0, b""))
        if progress.done and _digest(tail) != progress.tail:
            raise _Rewritten
        batch: list[Located] = []
        start = progress.done
        try:
            for end, line in lines(file, start):
                try:
                    batch.append((progress.done, end, parse_entry(line)))
                except ValueError:
                    if not line.endswith(b"\n"):
                        break  # it is being written, or was torn by a power cut
                    if line.strip():
                        progress.damaged += 1
                        progress.first_damaged = progress.first_damaged or progress.lines + 1
                progress.lines += line.endswith(b"\n")
                progress.last, progress.done, tail = progress.done, end, line
                if end - start >= BATCH_BYTES:
                    _show_progress(f"Indexing {log.path.name}: {end >> 20} MB")
                    self._commit(batch, progress, tail)
                    batch, start = [], end
            progress.stamp = log.stamp
        except UNREADABLE:  # what came before a gzip's damage is kept
            self._commit(batch, progress, tail)
            raise
        finally:
            _show_progress("")
        self._commit(batch, progress, tail)

    def _commit(self, batch: list[Located], progress: Progress, tail: bytes) -> None:
        progress.tail = _digest(tail)
        self._sql.begin()
        try:
            if batch:
                rows = Batch(self._database, self._rules, self._sightings, self._campaigns)
                rows.add(progress.id, batch)
            self._sql.execute("DELETE FROM logs WHERE id = ?", [progress.id])
            self._database.put("logs", [astuple(progress)])
            self._sql.commit()
        except (OSError, duckdb.IOException, duckdb.TransactionException) as error:
            raise OperatorError(f"cannot write the index: {error}; is the disk full?") from None

    def _campaigns_with(self, effects: set[str]) -> list[Founder]:
        return self._sql.execute(
            f"""FROM campaigns WHERE {among("effects", effects)}
            QUALIFY row_number() OVER (PARTITION BY effects ORDER BY rowid DESC) <= {COMPARED}
            ORDER BY rowid"""
        ).fetchall()


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def _digest(line: bytes) -> str:
    return hashlib.sha256(line.strip()).hexdigest()
