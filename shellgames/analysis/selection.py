"""Choosing connections, and putting first those that matter most."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shellgames.addresses import Network
from shellgames.analysis.connections import Connection
from shellgames.analysis.index.reading import Index
from shellgames.analysis.index.sightings import KEY_CHARACTERS
from shellgames.analysis.index.sql import among, within
from shellgames.analysis.logs import Period
from shellgames.events import CommandInput

NEW_FOR_S = 86_400  # before the latest event, unless the period says since when
AT_ONCE = 20_000
_VISITORS = {"human": "person", "agent": "agent"}


@dataclass(frozen=True)
class Selection:
    """A connection must meet every condition that is set."""

    period: Period
    sources: Sequence[Network] = ()
    decoys: Sequence[Network] = ()
    user: str | None = None
    command: str | None = None  # a part of a line that was entered
    marks: Sequence[str] = ()
    techniques: Sequence[str] = ()
    campaign: str | None = None
    without_login: bool = False

    def new_since(self, index: Index) -> float:
        latest = index.one("SELECT max(finish) FROM connections WHERE start < ?", self.period.until)
        return self.period.since or (latest[0] or 0) - NEW_FOR_S

    def condition(self, index: Index) -> tuple[str, list[object]]:
        """Return SQL for a row of `connections`, and its parameters."""
        parts: list[tuple[object, ...]] = [("finish >= ? AND start < ?", *self.period)]
        parts += [("got_in",)] * (not self.without_login)
        parts += [(within("address", self.sources),)] * bool(self.sources)
        parts += [(within("decoy_address", self.decoys),)] * bool(self.decoys)
        parts += [("username = ?", self.user)] * (self.user is not None)
        parts += [("starts_with(campaign, ?)", self.campaign)] * bool(self.campaign)
        for mark in self.marks:
            visitors = "episode IN (SELECT id FROM episodes WHERE visitor = ?)"
            parts.append((visitors, _VISITORS[mark]) if mark in _VISITORS else ("? IN marks", mark))
        for each in self.techniques:  # a technique stands for its sub-techniques too
            parts.append(("contains(' ' || array_to_string(techniques, ' '), ?)", f" {each}"))
        if self.command:
            entered = (
                "SELECT connection FROM sightings WHERE kind = 'command' AND contains(value, ?)"
            )
            in_long_lines = among("id", self._in_long_lines(index))
            parts.append((f"(id IN ({entered}) OR {in_long_lines})", self.command))
        return " AND ".join(str(each[0]) for each in parts), [v for each in parts for v in each[1:]]

    def _in_long_lines(self, index: Index) -> list[str]:
        """The index has only the start of a line, so the logs are read for the rest."""
        long = index.rows(
            "SELECT key FROM connections WHERE id IN (SELECT connection FROM sightings "
            "WHERE kind = 'command' AND length(value) >= ? AND last >= ? AND first < ?) "
            "ORDER BY key",
            KEY_CHARACTERS,
            *self.period,
        )
        return [
            record["session"]
            for connections in _fetched(index, long, 0)
            for _, kind, record in index.entries(connections)
            if kind is CommandInput and str(self.command) in record["input"]
        ]

    def count(self, index: Index) -> int:
        condition, parameters = self.condition(index)
        return int(index.one(f"SELECT count(*) FROM connections WHERE {condition}", *parameters)[0])

    def technique_counts(self, index: Index) -> dict[str, int]:
        condition, parameters = self.condition(index)
        used = f"SELECT unnest(techniques) AS name FROM connections WHERE {condition}"
        return dict(index.rows(f"SELECT name, count(*) FROM ({used}) GROUP BY 1", *parameters))

    def batches(
        self, index: Index, *, by_importance: bool = False, limit: int | None = None
    ) -> Iterator[list[Connection]]:
        """Yield the oldest first, or else those that showed something new, the deepest first."""
        condition, parameters = self.condition(index)
        order, since = "start, id", self.new_since(index)
        if by_importance:
            is_new = "id IN (SELECT connection FROM firsts WHERE time >= ?)"
            order = f"{is_new} DESC, finish >= ? DESC, depth DESC, start DESC, id"
            parameters += [since, since]
        query = f"SELECT key FROM connections WHERE {condition} ORDER BY {order}"
        rows = index.rows(query + f" LIMIT {limit}" * bool(limit), *parameters)
        return _fetched(index, rows, since)

    def apply(
        self, index: Index, *, by_importance: bool = False, limit: int | None = None
    ) -> Iterator[Connection]:
        return itertools.chain.from_iterable(
            self.batches(index, by_importance=by_importance, limit=limit)
        )


def _fetched(
    index: Index, rows: Iterator[tuple[int, ...]], since: float
) -> Iterator[list[Connection]]:
    while keys := [key for (key,) in itertools.islice(rows, AT_ONCE)]:
        yield index.connections(keys, since)
