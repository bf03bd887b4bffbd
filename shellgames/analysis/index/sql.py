"""Pieces of SQL for values that make slow parameters, or that may stand where none can."""

import functools
from collections.abc import Iterable, Sequence

import msgspec

from shellgames.addresses import Network, parse_address

_IPV4_MAPPED = 0xFFFF << 32


def among(column: str, strings: Iterable[str]) -> str:
    """Return SQL that says whether a column has one of these values."""
    listed = literal(msgspec.json.encode([*strings]).decode())
    return f"""{column} IN (SELECT unnest(from_json({listed}, '["VARCHAR"]')))"""


def at_rows(rows: Iterable[int]) -> str:
    """Return SQL that picks rows by number. Any other condition has a wide column read whole."""
    return f"""rowid IN (SELECT unnest(from_json('{[*rows]}', '["BIGINT"]')))"""


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@functools.lru_cache(1 << 16)
def address_number(text: str) -> int | None:
    try:
        address = parse_address(text)
    except ValueError:
        return None
    return int(address) | _IPV4_MAPPED * (address.version == 4)


def within(column: str, networks: Sequence[Network]) -> str:
    """Return SQL that says whether a column of addresses is in any of these."""
    ends = ([address_number(str(each[end])) for end in (0, -1)] for each in networks)
    ranges = (f"{column} BETWEEN '{low}'::UHUGEINT AND '{high}'::UHUGEINT" for low, high in ends)
    return f"coalesce({' OR '.join([*ranges, 'false'])}, false)"
