"""Indicators of compromise: what another defender could look for."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from shellgames.analysis.index.reading import Index
from shellgames.analysis.own import Own
from shellgames.analysis.selection import Selection


class Indicator(NamedTuple):
    type: str
    value: str
    sessions: int
    first_seen: float
    last_seen: float
    first_session: str


def own_of(index: Index) -> Own:
    own = Own.of(index.data_dirs)
    for (address,) in index.rows("SELECT DISTINCT decoy FROM connections"):
        own.add_decoy(address)
    return own


def collect(index: Index, selection: Selection, types: Sequence[str]) -> Iterator[Indicator]:
    """Yield those of the chosen connections, by type and then the most seen first."""
    condition, parameters = selection.condition(index)
    own = own_of(index)
    rows = index.rows(
        f"""WITH chosen AS (SELECT id, source, start, root FROM connections WHERE {condition})
        SELECT kind, value, count(DISTINCT connection) AS sessions, min(first), max(last),
            arg_min(connection, first)
        FROM (
            SELECT kind, value, connection, first, last FROM sightings
            WHERE last >= ? AND first < ? AND connection IN (SELECT id FROM chosen)
            UNION ALL
            SELECT 'source_ip', source, id, start, start FROM chosen
            WHERE root = '' AND source <> ''
        ) WHERE kind IN (SELECT unnest(?::VARCHAR[]))
        GROUP BY ALL ORDER BY kind, sessions DESC, value""",
        *parameters,
        *selection.period,
        [*types],
    )
    return (each for each in (Indicator(*row) for row in rows) if not _is_own(each, own))


def _is_own(indicator: Indicator, own: Own) -> bool:
    kind, value = indicator.type, indicator.value
    if kind == "host":
        return own.has_host(value)
    if kind == "ssh_key":
        return own.has_key(value)
    if kind in ("url", "pool"):
        with contextlib.suppress(ValueError):
            if (
                (host := urlsplit(value if "://" in value else f"//{value}").hostname)
                and own.has_host(host)
                and ("://" in value or "." in host)
            ):
                return True
    return kind in ("url", "wallet") and own.masked(value) != value
