"""The indexes of one or several data directories, up to date and read as one."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import duckdb
from msgspec import json

from shellgames.addresses import Network
from shellgames.analysis.behaviour import Behaviour
from shellgames.analysis.connections import Connection
from shellgames.analysis.entries import Entry, parse_entry
from shellgames.analysis.index.database import (
    FILE_NAME,
    Database,
    among,
    engine,
    locked_home,
    within,
)
from shellgames.analysis.index.updating import Updater
from shellgames.analysis.logs import Logs, is_same, lines
from shellgames.analysis.techniques import Rules
from shellgames.errors import OperatorError
from shellgames.posix.controls import visible

ROWS_AT_ONCE = 2000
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

    def connections(self, ids: Iterable[str], new_since: float = 0) -> list[Connection]:
        """Return those with these ids, in this order."""
        ids = [*ids]
        found = {
            name: json.decode(summary, type=Connection)
            for name, summary in self._look_up("connections", "summary", ids)
        }
        episodes = {each.episode for each in found.values() if each.episode}
        behaviours = dict(self._look_up("episodes", "behaviour", episodes))
        for each in found.values():
            each.behaviour = json.decode(behaviours.get(each.episode, "{}"), type=Behaviour)
        for name, kind, value in self.rows(
            f"""WITH own AS (FROM first_seen WHERE {among("connection", ids)} AND time >= ?)
            SELECT connection, kind, value FROM own WHERE NOT EXISTS (
                FROM first_seen AS other
                WHERE other.kind = own.kind AND other.value = own.value AND other.time < own.time
            ) ORDER BY kind, value""",
            new_since,
        ):
            if name in found and len(found[name].new) < NOVELTIES_SHOWN:
                found[name].new.append((kind, value))
        return [found[name] for name in ids if name in found]

    def _look_up(self, table: str, column: str, ids: Iterable[str]) -> Iterator[tuple[Any, ...]]:
        return self.rows(f"SELECT id, {column} FROM {table} WHERE {among('id', ids)}")

    def named(self, prefix: str) -> list[Connection]:
        """Return the one connection whose id starts so, or those of such a view, with hops."""
        prefix = prefix.strip().lower()
        names = {
            name
            for column in ("id", "view")
            for (name,) in self.rows(
                f"SELECT DISTINCT {column} FROM connections WHERE starts_with({column}, ?) "
                f"AND {column} <> '' ORDER BY length({column}), {column} LIMIT 2",
                prefix,
            )
        }
        if not names:
            raise OperatorError(
                f"no session has the id {prefix!r}; `shellgames sessions` lists them"
            )
        if len(names) > 1 and prefix not in names:
            choices = " or ".join(map(visible, sorted(names)[:2]))
            raise OperatorError(f"{prefix!r} could be {choices}; give more of the id")
        ids = self.rows(
            """WITH roots AS (
                SELECT if(root = '', id, root) FROM connections WHERE id = $1 OR view = $1
            ) SELECT id FROM connections WHERE id IN (FROM roots) OR root IN (FROM roots)
            ORDER BY start""",
            min(names, key=len),
        )
        return self.connections(name for (name,) in ids)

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
        for table in ("connections", "sightings", "first_seen", "episodes"):
            parts = " UNION ALL ".join(f"FROM part{number}.{table}" for number in range(len(homes)))
            condition = (
                f"NOT {within('address', ignored)}" if ignored and table != "episodes" else "true"
            )
            sql.execute(f"CREATE VIEW {table} AS FROM ({parts}) WHERE {condition}")
        sql.execute(
            "CREATE VIEW firsts AS SELECT kind, value, min(time) AS time, "
            "arg_min(connection, time) AS connection FROM first_seen GROUP BY ALL"
        )
        yield Index(every, sql)
