"""The indexes of one or several data directories, up to date and read as one."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import duckdb
from msgspec import json

from shellgames.addresses import Network
from shellgames.analysis.behaviour import Behaviour
from shellgames.analysis.connections import Connection
from shellgames.analysis.entries import Entry, parse_entry
from shellgames.analysis.index.database import FILE_NAME, Database, engine, locked_home
from shellgames.analysis.index.sql import among, at_rows, within
from shellgames.analysis.index.updating import Updater
from shellgames.analysis.logs import Logs, is_same, lines
from shellgames.analysis.techniques import Rules
from shellgames.errors import OperatorError
from shellgames.posix.controls import visible

ROWS_AT_ONCE = 2000
PART_KEYS = 1 << 48  # a key is the number of a directory, and of a row in its index
NOVELTIES_SHOWN = 12  # of one connection
_SESSION = re.compile(rb'"session": ?"((?:[^"\\]|\\.)*)"')


class Index:
    """Queries see the views `connections`, `sightings`, `episodes` and `firsts`."""

    def __init__(self, logs: Sequence[Logs], sql: duckdb.DuckDBPyConnection) -> None:
        self.logs = logs
        self.data_dirs = [each.directory for each in logs]
        self.rules = Rules(self.data_dirs)
        self.sql = sql

    def rows(self, query: str, *parameters: object) -> Iterator[tuple[Any, ...]]:
        """Yield a query's rows, which need not fit in memory."""
        with self.sql.cursor() as cursor:
            cursor.execute(query, parameters)
            while rows := cursor.fetchmany(ROWS_AT_ONCE):
                yield from rows

    def one(self, query: str, *parameters: object) -> tuple[Any, ...]:
        return self.sql.execute(query, parameters).fetchall()[0]

    def connections(self, keys: Sequence[int], new_since: float = 0) -> list[Connection]:
        """Return those that have these values of the column `key`, in this order."""
        by_key = {}
        for part in {key // PART_KEYS for key in keys}:
            chosen = at_rows(key % PART_KEYS for key in keys if key // PART_KEYS == part)
            query = f"SELECT rowid, summary FROM part{part}.connections WHERE {chosen}"
            for row, summary in self.rows(query):
                by_key[part * PART_KEYS + row] = json.decode(summary, type=Connection)
        found = [by_key[key] for key in keys]
        self._add_behaviour([each for each in found if each.episode])
        self._add_news(found, new_since)
        return found

    def _add_behaviour(self, connections: Sequence[Connection]) -> None:
        if connections:
            chosen = among("id", (each.episode for each in connections))
            query = f"SELECT id, behaviour FROM episodes WHERE finish >= ? AND {chosen}"
            behaviours = dict(self.rows(query, min(each.start for each in connections)))
            for each in connections:
                each.behaviour = json.decode(behaviours.get(each.episode, "{}"), type=Behaviour)

    def _add_news(self, connections: Sequence[Connection], since: float) -> None:
        by_id = {each.id: each for each in connections}
        firsts_of_their_sources = sorted(
            self.rows(
                "SELECT kind, value, time, connection FROM first_seen "
                f"WHERE time >= ? AND {among('connection', by_id)}",
                max(since, min((each.start for each in connections), default=0)),
            )
        )
        if not firsts_of_their_sources:
            return
        values = among("value", {value for _, value, *_ in firsts_of_their_sources})
        firsts = {
            *self.rows(f"SELECT kind, value, min(time) FROM first_seen WHERE {values} GROUP BY ALL")
        }
        for kind, value, time, name in firsts_of_their_sources:
            if (kind, value, time) in firsts and len(by_id[name].new) < NOVELTIES_SHOWN:
                by_id[name].new.append((kind, value))

    def named(self, prefix: str) -> list[Connection]:
        """Return the one connection whose id starts so, or those of such a view, with hops."""
        prefix = prefix.strip().lower()
        matches: dict[str, list[tuple[int, str, str]]] = defaultdict(list)
        for column in ("id", "view"):
            query = (
                f"SELECT {column}, key, id, root FROM connections WHERE starts_with({column}, ?)"
            )
            for name, key, own, root in self.rows(query, prefix) if prefix else ():
                matches[name].append((key, own, root))
        if not matches:
            raise OperatorError(
                f"no session has the id {prefix!r}; `shellgames sessions` lists them"
            )
        if len(matches) > 1 and prefix not in matches:
            choices = " or ".join(map(visible, sorted(matches)[:2]))
            raise OperatorError(f"{prefix!r} could be {choices}; give more of the id")
        rows = matches[min(matches, key=len)]
        keys = {key for key, _, _ in rows}
        keys |= self._keys(among("root", (root or own for _, own, root in rows)))
        if roots := {root for _, _, root in rows if root}:
            keys |= self._keys(among("id", roots))
        return sorted(self.connections([*keys]), key=lambda each: each.start)

    def _keys(self, condition: str) -> set[int]:
        return {key for (key,) in self.rows(f"SELECT key FROM connections WHERE {condition}")}

    def entries(self, connections: Sequence[Connection]) -> Iterator[Entry]:
        """Yield their events from the logs, each one's in order."""
        spans: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for each in connections:
            for name, span in each.spans.items():
                spans[name].append(span)
        wanted = {each.id for each in connections}
        marks = {each.encode() for each in wanted}
        for logs in self.logs:
            for log in (each for each in logs.files() if each.id in spans):
                with logs.reading(log.path) as file:
                    if file and is_same(file, log):
                        found = (_parsed(line, marks) for line in _within(file, spans.pop(log.id)))
                        yield from (
                            each for each in found if each and each.record["session"] in wanted
                        )


def _within(file: IO[bytes], spans: list[tuple[int, int]]) -> Iterator[bytes]:
    done = 0
    for start, stop in sorted(spans):
        for end, line in lines(file, max(start, done)) if stop > done else ():
            yield line
            if (done := end) >= stop:
                break


def _parsed(line: bytes, marks: set[bytes]) -> Entry | None:
    if any(each in marks or b"\\" in each for each in _SESSION.findall(line)):
        with contextlib.suppress(ValueError):
            return parse_entry(line)
    return None


@contextlib.contextmanager
def open_index(places: Sequence[Path], ignored: Sequence[Network] = ()) -> Iterator[Index]:
    """`ignored` are the operator's own scanners, which no query sees."""
    every = [Logs(each) for each in {each.resolve(): each for each in places}.values()]
    with contextlib.ExitStack() as stack:
        every_by_path = sorted(every, key=lambda each: each.directory.resolve())  # the locks' order
        homes = {logs: stack.enter_context(locked_home(logs)) for logs in every_by_path}
        sql = stack.enter_context(engine(homes[every[0]]))
        for number, (logs, home) in enumerate(homes.items()):
            database = Database(sql, home / FILE_NAME, f"part{number}")
            with contextlib.closing(database.sql):
                Updater(database, logs, Rules([logs.directory])).update()
        _create_views(sql, len(homes), ignored)
        yield Index(every, sql)


def _create_views(sql: duckdb.DuckDBPyConnection, parts: int, ignored: Sequence[Network]) -> None:
    for table in ("connections", "sightings", "first_seen", "episodes"):
        union = " UNION ALL ".join(
            f"SELECT *, rowid + {part * PART_KEYS} AS key FROM part{part}.{table}"
            for part in range(parts)
        )
        hides = ignored and table != "episodes"
        condition = f"NOT {within('address', ignored)}" if hides else "true"
        sql.execute(f"CREATE VIEW {table} AS FROM ({union}) WHERE {condition}")
    sql.execute(
        "CREATE VIEW firsts AS SELECT kind, value, min(time) AS time, "
        "arg_min(connection, time) AS connection FROM first_seen GROUP BY ALL"
    )
