"""Turning a batch of events into rows. A connection that goes on is read back and replaced."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec import json

from shellgames import events
from shellgames.analysis.behaviour import OBSERVED, Behaviour
from shellgames.analysis.campaigns import Campaigns
from shellgames.analysis.connections import Connection
from shellgames.analysis.effects import EFFECTS
from shellgames.analysis.entries import Entry
from shellgames.analysis.index.database import Database
from shellgames.analysis.index.sightings import KEY_CHARACTERS, SIGHTED, Sighting, Sightings
from shellgames.analysis.index.sql import address_number, among
from shellgames.analysis.techniques import Rules

EPISODE_GAP_S = 600  # connections without a terminal that follow sooner are judged together

Located = tuple[int, int, Entry]  # where an event's line starts and ends


@dataclass(slots=True)
class _Episode:
    id: str
    view: str  # empty for a terminal's, which no other connection joins
    finish: float
    behaviour: Behaviour


@dataclass(slots=True)
class _Count:
    sighting: Sighting  # the first
    first: float
    last: float = 0
    times: int = 0
    marked: int = 0


class Batch:
    def __init__(
        self, database: Database, rules: Rules, sightings: Sightings, campaigns: Campaigns
    ) -> None:
        self._database, self._sql = database, database.sql
        self._rules, self._sightings, self._campaigns = rules, sightings, campaigns
        self._connections: dict[str, Connection] = {}
        self._episodes: dict[str, _Episode] = {}
        self._latest: dict[str, _Episode] = {}  # by view
        self._counts: dict[tuple[str, str, str], _Count] = {}

    def add(self, log: str, located: Sequence[Located]) -> None:
        entries = [entry for _, _, entry in located]
        self._take_back_connections({entry.record["session"] for entry in entries})
        self._take_back_episodes(entries)
        starts, ends = dict[str, int](), dict[str, int]()
        for start, end, entry in located:
            name = entry.record["session"]
            if not (connection := self._connections.get(name)):
                connection = self._connections[name] = Connection.begun_by(entry)
            starts.setdefault(name, start)
            ends[name] = end
            self._observe(connection, entry)
        for name, each in self._connections.items():
            each.spans[log] = each.spans.get(log, (starts[name],))[0], ends[name]
            each.depth = max(each.depth, each.got_in + bool(each.commands), 3 * bool(each.files))
        self._database.put("campaigns", self._campaigns.assign([*self._connections.values()]))
        self._database.put("connections", self._connection_rows(log))
        self._database.put("episodes", self._episode_rows())
        self._database.put("sightings", self._sighting_rows(log))
        self._note_firsts()

    def _take_back_connections(self, names: set[str]) -> None:
        for (summary,) in self._database.take("connections", "summary", among("id", names)):
            connection = json.decode(summary, type=Connection)
            self._connections[connection.id] = connection
        # A script that is still running may yet turn out to be another.
        if scripts := [each.id for each in self._connections.values() if each.campaign]:
            self._sql.execute(
                f"DELETE FROM first_seen WHERE kind = 'script' AND {among('connection', scripts)}"
            )

    def _take_back_episodes(self, entries: Sequence[Entry]) -> None:
        going_on = [each for each in self._connections.values() if each.episode]
        views = {_view_of(entry) for entry in entries if entry.kind is events.CommandInput}
        recent = min(entry.time for entry in entries) - EPISODE_GAP_S
        earliest = min([recent, *(each.start for each in going_on)])  # spares reading the older
        condition = (
            f"finish >= {earliest - 1} AND ({among('id', (each.episode for each in going_on))} "
            f"OR ({among('view', views)} AND finish > {recent}))"
        )
        rows = self._database.take("episodes", "finish, id, view, behaviour", condition)
        for finish, name, view, behaviour in sorted(rows):
            episode = _Episode(name, view, finish, json.decode(behaviour, type=Behaviour))
            self._episodes[name] = self._latest[view] = episode

    def _observe(self, connection: Connection, entry: Entry) -> None:
        time, kind, record = entry
        connection.add(entry)
        if kind in OBSERVED:
            episode = self._episodes.get(connection.episode) or self._join(connection, entry)
            episode.behaviour.observe(time, kind, record)
            if not record["format"]:  # Cowrie logs no end of a command, and answers at once
                episode.behaviour.prompted = time
            episode.finish = max(episode.finish, time, connection.start)
        if kind in SIGHTED:
            for sighting in self._sightings.of(entry):
                self._count(sighting, connection, time)
        if kind in EFFECTS:
            for name, effect in self._rules.found_in(kind, record, connection):
                if name not in connection.techniques:
                    connection.techniques = sorted([*connection.techniques, name])
                    connection.depth = max(connection.depth, self._rules.depth(name))
                self._count(Sighting("technique", name, effect[:KEY_CHARACTERS]), connection, time)

    def _count(self, sighting: Sighting, connection: Connection, time: float) -> None:
        key = sighting.kind, sighting.value, connection.id
        if not (count := self._counts.get(key)):
            count = self._counts[key] = _Count(sighting, time)
        count.times += 1
        count.marked += sighting.marked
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
            yield (
                *(each.id, each.view, each.root, each.sensor),
                *(each.source, address_number(each.source), each.decoy, address_number(each.decoy)),
                *(each.client, each.username, each.start, each.end, each.got_in, each.event_count),
                *(each.depth, each.marks, each.techniques, each.campaign, each.episode, log),
                json.encode(each).decode(),
            )

    def _episode_rows(self) -> Iterator[Sequence[object]]:
        for each in self._episodes.values():
            behaviour = json.encode(each.behaviour).decode()
            yield each.id, each.view, each.finish, each.behaviour.visitor, behaviour

    def _sighting_rows(self, log: str) -> Iterator[Sequence[object]]:
        for (kind, value, name), each in self._counts.items():
            address = address_number(self._connections[name].source)
            counts = each.times, each.marked, each.first, each.last
            yield kind, value, each.sighting.detail, name, address, *counts, log

    def _note_firsts(self) -> None:
        found = [
            (each.first, kind, value, self._connections[name])
            for (kind, value, name), each in self._counts.items()
            if each.sighting.can_be_new
        ]
        found += [
            (each.start, "script", each.campaign, each)
            for each in self._connections.values()
            if each.campaign
        ]
        earliest = {
            (kind, value, each.source): (address_number(each.source), time, each.id)
            for time, kind, value, each in sorted(found, key=lambda row: -row[0])
        }
        if earliest:
            with self._database.staged("first_seen", (k + v for k, v in earliest.items())) as rows:
                self._sql.execute(
                    f"""MERGE INTO first_seen USING {rows} AS found USING (kind, value, source)
                    WHEN MATCHED AND found.time < first_seen.time THEN UPDATE
                    WHEN NOT MATCHED THEN INSERT"""
                )


def _view_of(entry: Entry) -> str:
    """Cowrie has no views, so there a source's connections belong together."""
    record = entry.record
    return str(record["stay"] or record["src_ip"])
