"""One line of the event log, checked against the catalogue."""

import dataclasses
import functools
import types
import typing
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from shellgames.analysis.times import parse_time
from shellgames.errors import OperatorError
from shellgames.events import CATALOGUE, Event
from shellgames.log_format import FORMAT, Record, from_logged

LATEST_TIME = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
_REQUIRED = ("eventid", "timestamp", "session")
_COMMON = {
    **dict.fromkeys(("stay", "root", "via", "sensor", "message", "src_ip", "dst_ip"), str),
    **dict.fromkeys(("src_port", "dst_port", "channel", "format"), int),
}


class Entry(NamedTuple):
    time: float
    kind: type[Event]  # `Event` itself if the catalogue lacks the id
    record: Record  # has every field of its kind; one that the line lacks is empty or None


def parse_entry(line: bytes) -> Entry:
    """Raise `ValueError` if the line is no event."""
    try:
        found = msgspec.json.decode(line)
        eventid = found["eventid"]
        kind: Any = CATALOGUE.get(eventid, Event)
    except (KeyError, TypeError, RecursionError):
        raise ValueError("not an event") from None
    if not isinstance(version := found.get("format"), int):
        found = _from_cowrie(found)
    elif version > FORMAT:
        raise OperatorError(f"the event log has format {version}; upgrade ShellGames to read it")
    found = from_logged(eventid, found)
    record = msgspec.structs.asdict(msgspec.convert(found, _schema(kind), strict=False))
    time = parse_time(record["timestamp"])
    if not 0 <= time < LATEST_TIME:
        raise ValueError("not a time of ours")
    return Entry(time, kind, record)


def _from_cowrie(found: Record) -> Record:
    """It may have null for what it lacks, a list for `message`, and a template for `format`."""
    found.pop("format", None)
    if not isinstance(found.get("message"), str):
        found.pop("message", None)
    return {name: value for name, value in found.items() if value is not None}


@functools.cache
def _schema(kind: Any) -> type[msgspec.Struct]:
    own = () if kind is Event else dataclasses.fields(kind)
    hints: dict[str, Any] = _COMMON | {field.name: field.type for field in own}
    optional = [(name, *_with_default(hint)) for name, hint in hints.items()]
    return msgspec.defstruct("Record", [*((name, str) for name in _REQUIRED), *optional])


def _with_default(hint: Any) -> tuple[Any, Any]:
    """A later release may have more words for a `Literal`."""
    origin = typing.get_origin(hint) or hint
    if origin is types.UnionType:
        return hint, None
    if origin is typing.Literal:
        return str, ""
    return dict[str, str] if origin is dict else hint, origin()
