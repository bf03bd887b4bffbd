"""Bringing an index up to date with its logs.

Events are taken in batches, each one transaction with the offset that it reached, so an update can
be interrupted at any moment. A connection that goes on in a later batch is read back and replaced.
"""

import functools
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import IO

from pydantic import TypeAdapter
from tqdm import tqdm

from shellgames import events
from shellgames.analysis.behaviour import Behaviour
from shellgames.analysis.campaigns import Campaigns
from shellgames.analysis.connections import Connection
from shellgames.analysis.entries import Entry, parse_entry
from shellgames.analysis.index.database import Database, address_number, as_list, listed
from shellgames.analysis.index.sightings import KEY_CHARACTERS, Sighting, Sightings
from shellgames.analysis.logs import LogFile, Logs, is_same, lines
from shellgames.analysis.techniques import Rules

BATCH_BYTES = 16 << 20
EPISODE_GAP_S = 600  # connections without a terminal that follow sooner are judged together
KNOWN_CAMPAIGNS = 50_000
NOVELTIES = ("file", "ssh_key", "url", "technique", "pool", "wallet")  # and "script"
SUMMARY, BEHAVIOUR = TypeAdapter(Connection), TypeAdapter(Behaviour)
_OBSERVED = (events.CommandInput, events.CommandFinished, events.CommandOutput, events.LineTyped)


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


@dataclass(slots=True)
class _Episode:
    id: str
    view: str  # empty for a terminal's, which no other connection joins
    finish: float
    behaviour: Behaviour


@dataclass(slots=True)
class _Count:
    detail: str
    first: float
    last: float = 0
    times: int = 0
    marked: int = 0


class _Rewritten(Exception):
    """A log no longer holds what was indexed of it."""


class Updater:
    def __init__(self, database: Database, logs: Logs, rules: Rules) -> None:
        self._database, self._sql = database, database.sql
        self._logs, self._rules = logs, rules
        self._sightings = Sightings(logs.directory)

    @functools.cached_property
    def _campaigns(self) -> Campaigns:
        latest = "FROM campaigns ORDER BY rowid DESC LIMIT ?"
        return Campaigns(reversed(self._sql.execute(latest, [KNOWN_CAMPAIGNS]).fetchall()))

    def update(self) -> None:
        self._database.require_basis(self._rules.digest)
        try:
            self._catch_up()
        except _Rewritten:
            self._database.clear(keep=("basis", "campaigns"))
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
            self._sql.execute(
                f"DELETE FROM {table} WHERE {column} IN {listed('?')}", [as_list(logs)]
            )
        self._sql.execute("DELETE FROM episodes WHERE id NOT IN (SELECT episode FROM connections)")
        self._sql.commit()

    def _read(self, file: IO[bytes], log: LogFile, progress: Progress) -> None:
        if (
            progress.done
            and _digest(next(lines(file, progress.last), (0, b""))[1]) != progress.tail
        ):
            raise _Rewritten
        tail = None
        batch: list[tuple[int, int, Entry]] = []
        start = progress.done
        title = f"Indexing {log.path.name}"
        with tqdm(desc=title, unit="B", unit_scale=True, delay=2, leave=False, disable=None) as bar:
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
                        self._commit(batch, progress, tail)
                        bar.update(end - start)
                        batch, start = [], end
                progress.stamp = log.stamp
            finally:  # what came before a gzip's damage is kept too
                if batch or progress.stamp == log.stamp:
                    self._commit(batch, progress, tail)

    def _commit(
        self, batch: list[tuple[int, int, Entry]], progress: Progress, tail: bytes | None
    ) -> None:
        progress.tail = progress.tail if tail is None else _digest(tail)
        entries, batch[:] = [*batch], []
        self._sql.begin()
        try:
            _Batch(self._database, self._rules, self._sightings, self._campaigns).add(
                progress.id, entries
            )
            self._database.put("logs", [astuple(progress)], [progress.id])
        except BaseException:
            self._sql.rollback()
            raise
        self._sql.commit()


class _Batch:
    def __init__(
        self, database: Database, rules: Rules, sightings: Sightings, campaigns: Campaigns
    ) -> None:
        self._database, self._sql = database, database.sql
        self._rules, self._finder, self._campaigns = rules, sightings, campaigns
        self._connections: dict[str, Connection] = {}
        self._episodes: dict[str, _Episode] = {}
        self._latest: dict[str, _Episode] = {}  # by view
        self._seen: dict[tuple[str, str, str], _Count] = {}

    def add(self, log: str, entries: Sequence[tuple[int, int, Entry]]) -> None:
        self._recall([entry for *_, entry in entries])
        earlier = [*self._connections], [*self._episodes]
        for start, end, entry in entries:
            name = entry.record["session"]
            if not (connection := self._connections.get(name)):
                connection = self._connections[name] = Connection.begun_by(entry)
            connection.spans[log] = connection.spans.get(log, (start,))[0], end
            self._observe(connection, entry)
        self._database.put("connections", self._connection_rows(log), earlier[0])
        self._database.put("episodes", self._episode_rows(), earlier[1])
        self._database.put("campaigns", self._campaigns.founded)
        self._campaigns.founded.clear()
        self._database.put("sightings", self._sighting_rows(log))
        self._note_novelties()

    def _recall(self, entries: Sequence[Entry]) -> None:
        names = {entry.record["session"] for entry in entries}
        rows = self._sql.execute(
            f"SELECT summary FROM connections WHERE id IN {listed('?')}", [as_list(names)]
        )
        self._connections = {
            each.id: each for each in (SUMMARY.validate_json(row[0]) for row in rows.fetchall())
        }
        rows = self._sql.execute(
            "SELECT id, view, finish, behaviour FROM episodes "
            f"WHERE id IN {listed('$1')} OR (view IN {listed('$2')} AND finish > $3) "
            "ORDER BY finish",
            [
                as_list(each.episode for each in self._connections.values()),
                as_list(
                    {_view_of(entry) for entry in entries if entry.kind is events.CommandInput}
                ),
                min((entry.time for entry in entries), default=0) - EPISODE_GAP_S,
            ],
        )
        for name, view, finish, behaviour in rows.fetchall():
            episode = _Episode(name, view, finish, BEHAVIOUR.validate_json(behaviour))
            self._episodes[name] = self._latest[view] = episode

    def _observe(self, connection: Connection, entry: Entry) -> None:
        time, kind, record = entry
        connection.add(entry)
        if kind in _OBSERVED:
            episode = self._episodes.get(connection.episode) or self._join(connection, entry)
            episode.behaviour.observe(time, kind, record)
            if not record["format"]:  # Cowrie logs no end of a command, and answers at once
                episode.behaviour.prompted = time
            episode.finish = time
        found = self._rules.found_in(kind, record, connection)
        techniques = [
            Sighting("technique", name, effect[:KEY_CHARACTERS]) for name, effect in found
        ]
        for each in techniques:
            if each.value not in connection.techniques:
                connection.techniques = sorted([*connection.techniques, each.value])
                connection.depth = max(connection.depth, self._rules.depth(each.value))
        for each in itertools.chain(self._finder.of(entry), techniques):
            key = each.kind, each.value, connection.id
            count = self._seen.get(key) or self._seen.setdefault(key, _Count(each.detail, time))
            count.times += 1
            count.marked += each.marked
            count.last = time

    def _join(self, connection: Connection, entry: Entry) -> _Episode:
        view = "" if connection.terminal else _view_of(entry)
        episode = self._latest.get(view) if view else None
        if not episode or not 0 <= entry.time - episode.finish <= EPISODE_GAP_S:
            episode = _Episode(connection.id, view, entry.time, Behaviour())
            self._episodes[episode.id] = self._latest[view] = episode
        connection.episode = episode.id
        return episode

    def _connection_rows(self, log: str) -> Iterator[Sequence[object]]:
        for each in self._connections.values():
            each.depth = max(each.depth, each.got_in, 2 * bool(each.commands), 3 * bool(each.files))
            each.campaign = self._campaigns.of(each)
            yield (
                *(each.id, each.view, each.root, each.sensor),
                *(each.source, address_number(each.source), each.decoy, address_number(each.decoy)),
                *(each.client, each.username, each.start, each.end, each.got_in, each.event_count),
                *(each.depth, each.marks, each.techniques, each.campaign, each.episode, log),
                SUMMARY.dump_json(
                    each, exclude_defaults=True, exclude={"behaviour", "new"}
                ).decode(),
            )

    def _episode_rows(self) -> Iterator[Sequence[object]]:
        for each in self._episodes.values():
            behaviour = BEHAVIOUR.dump_json(each.behaviour, exclude_defaults=True).decode()
            yield each.id, each.view, each.finish, each.behaviour.visitor, behaviour

    def _sighting_rows(self, log: str) -> Iterator[Sequence[object]]:
        for (kind, value, name), each in self._seen.items():
            source = self._connections[name].source
            counts = each.times, each.marked, each.first, each.last
            yield kind, value, each.detail, name, source, address_number(source), *counts, log

    def _note_novelties(self) -> None:
        """A script that is still running may yet turn out to be another, so its row is replaced."""
        self._sql.execute(
            "DELETE FROM first_seen WHERE kind = 'script' "
            "AND connection IN (SELECT id FROM new_connections)"
        )
        self._sql.execute(
            f"""MERGE INTO first_seen USING (
                SELECT kind, value, source, address, min(first) AS time,
                    arg_min(connection, first) AS connection
                FROM (
                    SELECT kind, value, source, address, first, connection FROM new_sightings
                    WHERE kind IN {NOVELTIES}
                    UNION ALL
                    SELECT 'script', campaign, source, address, start, id FROM new_connections
                    WHERE campaign <> ''
                ) GROUP BY ALL
            ) AS found USING (kind, value, source)
            WHEN MATCHED AND found.time < first_seen.time THEN UPDATE
            WHEN NOT MATCHED THEN INSERT"""
        )


def _digest(line: bytes) -> str:
    return hashlib.sha256(line.strip()).hexdigest()


def _view_of(entry: Entry) -> str:
    """Cowrie has no views, so there a source's connections to one address belong together."""
    record = entry.record
    return str(record["stay"] or record["src_ip"])
