"""All that the report says, as queries of the index."""

from typing import NamedTuple

from shellgames.analysis.activity import Bar, bar_starts
from shellgames.analysis.connections import Connection
from shellgames.analysis.index.reading import Index
from shellgames.analysis.logs import Period
from shellgames.analysis.selection import Selection

ROWS = 100
LEADS = 50  # connections with something new, and likely people or agents
CAMPAIGNS = 2000  # on the page; `sessions --campaign` opens any
SENSORS = 20
# The kinds of sighting that get a table, by what is counted.
_BY_TIMES = (
    "password",
    "fingerprint",
    "command",
    "missing",
    "file",
    "forward",
    "injection",
    "bait_used",
)
_BY_CONNECTIONS = ("url", "bait", "technique", "pool", "wallet")
# A hop is part of the intrusion that made it, and no connection from outside.
_ARRIVALS = "connections WHERE finish >= $1 AND start < $2 AND root = ''"
_SIGHTINGS = "sightings WHERE last >= $1 AND first < $2 AND kind = $3"


class Row(NamedTuple):
    key: str
    times: int
    marked: int
    last: float
    connection: str
    detail: str


class Table(NamedTuple):
    rows: list[Row]  # the commonest
    distinct: int
    total: int


class Campaign(NamedTuple):
    id: str
    connections: int
    sources: int
    first: float  # ever, also before the period and the logs
    last: float
    example: Connection
    is_new: bool


class Findings:
    def __init__(self, index: Index, period: Period) -> None:
        self._index, self._period = index, period
        everything = Selection(period)
        self.new_since = everything.new_since(index)
        self.events, self.first, self.last, sensors = index.one(
            "SELECT coalesce(sum(event_count), 0), greatest(min(start), $1), "
            "least(max(finish), $2), "
            "list(DISTINCT sensor) FROM connections WHERE finish >= $1 AND start < $2",
            *period,
        )
        self.sensors = sorted(sensors or ())[:SENSORS]
        ranked = everything.apply(index, by_importance=True, limit=LEADS)
        self.novel = [each for each in ranked if each.new]
        (self.novel_count,) = index.one(
            "SELECT count(*) FROM connections WHERE got_in AND finish >= $1 AND start < $2 "
            "AND id IN (SELECT connection FROM firsts WHERE time >= $3)",
            *period,
            self.new_since,
        )
        self.humans, self.human_count = self._marked("human")
        self.agents, self.agent_count = self._marked("agent")
        self.sources, self.decoys, self.clients = map(
            self._of_connections, ("source", "decoy", "client")
        )
        self.logins = int(index.one(f"SELECT count(*) FROM {_ARRIVALS} AND got_in", *period)[0])
        self.tables = {kind: self._of_sightings(kind, "sum(times)") for kind in _BY_TIMES} | {
            kind: self._of_sightings(kind, "count(DISTINCT connection)") for kind in _BY_CONNECTIONS
        }
        self.campaigns, self.campaign_count = self._campaigns()
        self.starts = bar_starts(self.first, self.last) if self.events else range(0)

    def activity(self) -> dict[str, list[Bar]]:
        series = {
            "Connections": f"start AS time, 1 AS n FROM {_ARRIVALS}",
            "Logins": f"start AS time, 1 AS n FROM {_ARRIVALS} AND got_in",
            "Commands": "first AS time, times AS n FROM " + _SIGHTINGS.replace("$3", "'command'"),
        }
        bars = {}
        for name, part in series.items() if self.starts else ():
            start = "floor(greatest(time, $1) / $3)::BIGINT * $3"
            query = f"SELECT {start}, sum(n) FROM (SELECT {part}) GROUP BY 1"
            counts = dict(self._index.rows(query, *self._period, self.starts.step))
            bars[name] = [Bar(start, counts.get(start, 0)) for start in self.starts]
        return bars

    def _marked(self, mark: str) -> tuple[list[Connection], int]:
        selection = Selection(self._period, marks=[mark])
        leads = [*selection.apply(self._index, by_importance=True, limit=LEADS)]
        return leads, selection.count(self._index)

    def _of_connections(self, column: str) -> Table:
        part = (
            f"SELECT {column} AS value, got_in::INT AS marked, finish AS last, "
            "id AS connection, '' AS detail"
        )
        return self._table(
            f"({part} FROM {_ARRIVALS} AND {column} <> '')", "count(*)", *self._period
        )

    def _of_sightings(self, kind: str, count: str) -> Table:
        return self._table(f"(FROM {_SIGHTINGS})", count, *self._period, kind)

    def _table(self, rows: str, count: str, *parameters: object) -> Table:
        """Counts go by digest, so that a flood of long, different values needs little memory."""
        sql = self._index.sql
        sql.execute(
            f"CREATE OR REPLACE TEMP TABLE counts AS "
            f"SELECT hash(value) AS digest, {count} AS times FROM {rows} GROUP BY 1",
            parameters,
        )
        top = sql.execute(
            f"""WITH top AS (FROM counts ORDER BY times DESC, digest LIMIT {ROWS})
            SELECT value, any_value(top.times), sum(marked), max(last), arg_max(connection, last),
                arg_max(detail, last)
            FROM {rows} JOIN top ON hash(value) = digest
            GROUP BY value ORDER BY 2 DESC, 4 DESC, 1""",
            parameters,
        ).fetchall()
        totals = self._index.one("SELECT count(*), coalesce(sum(times), 0) FROM counts")
        return Table([Row(*row) for row in top], *totals)

    def _campaigns(self) -> tuple[list[Campaign], int]:
        """The new come first, and then those that got furthest."""
        rows = self._index.sql.execute(
            f"""SELECT campaign, connections, sources, coalesce(time, first) AS since, last,
                example, since >= $3 AS is_new, count(*) OVER ()
            FROM (
                SELECT campaign, count(*) AS connections, count(DISTINCT address) AS sources,
                    min(start) AS first, max(finish) AS last, max(depth) AS depth,
                    arg_min(key, start) AS example
                FROM {_ARRIVALS} AND campaign <> ''
                    AND episode NOT IN (SELECT id FROM episodes WHERE visitor <> 'script')
                GROUP BY 1
            ) LEFT JOIN (SELECT value, time FROM firsts WHERE kind = 'script') ON value = campaign
            ORDER BY is_new DESC, depth DESC, connections DESC, campaign LIMIT {CAMPAIGNS}""",
            [*self._period, self.new_since],
        ).fetchall()
        examples = self._index.connections([row[5] for row in rows], self.new_since)
        campaigns = [
            Campaign._make([*row[:5], each, row[6]])
            for row, each in zip(rows, examples, strict=True)
        ]
        return campaigns, rows[0][7] if rows else 0
