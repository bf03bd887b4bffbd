"""One line of the event log, checked against the catalogue."""

import dataclasses
import functools
import types
import typing
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic_core import SchemaValidator, core_schema, from_json

from shellgames.events import CATALOGUE, Event
from shellgames.log_format import FORMAT, Record, from_logged
from shellgames.settings import OperatorError

LATEST_TIME = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
_COMMON = {
    **dict.fromkeys(("stay", "root", "via", "sensor", "message", "src_ip", "dst_ip"), str),
    **dict.fromkeys(("src_port", "dst_port", "channel", "format"), int),
}
_SCALARS: dict[type, core_schema.CoreSchema] = {
    str: core_schema.str_schema(),
    int: core_schema.int_schema(),
    float: core_schema.float_schema(),
    bool: core_schema.bool_schema(),
}


class Entry(NamedTuple):
    time: float
    kind: type[Event]  # `Event` itself if the catalogue lacks the id
    record: Record  # has every field of its kind; one that the line lacks is empty or None


def parse_entry(line: bytes) -> Entry:
    """Raise `ValueError` if the line is no event."""
    found = from_json(line, cache_strings="keys")
    if not (isinstance(found, dict) and isinstance(found.get("eventid"), str)):
        raise ValueError("not an event")
    if isinstance(version := found.get("format"), int) and version > FORMAT:
        raise OperatorError(f"the event log has format {version}; upgrade ShellGames to read it")
    if not isinstance(found.get("message"), str):  # Cowrie writes [] for none
        found.pop("message", None)
    found = from_logged(found["eventid"], found)
    kind = CATALOGUE.get(found["eventid"], Event)
    record = _validator(getattr(kind, "eventid", None)).validate_python(found)
    time = parse_time(record["timestamp"])
    if not 0 <= time < LATEST_TIME:
        raise ValueError("not a time of ours")
    return Entry(time, kind, record)


def parse_time(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def iso_time(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%S}Z"


def clock_time(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


@functools.cache
def _validator(eventid: str | None) -> SchemaValidator:
    kind: Any = eventid and CATALOGUE[eventid]
    own = dataclasses.fields(kind) if kind else ()
    hints: dict[str, Any] = _COMMON | {field.name: field.type for field in own}
    schemas = {name: _with_default(hint) for name, hint in hints.items()}
    schemas |= dict.fromkeys(("eventid", "timestamp", "session"), _SCALARS[str])
    fields = {name: core_schema.typed_dict_field(each) for name, each in schemas.items()}
    return SchemaValidator(core_schema.typed_dict_schema(fields))


def _with_default(hint: Any) -> core_schema.CoreSchema:
    origin, text = typing.get_origin(hint) or hint, _SCALARS[str]
    schema: core_schema.CoreSchema
    if origin is types.UnionType:
        schema = core_schema.nullable_schema(_SCALARS[typing.get_args(hint)[0]])
        return core_schema.with_default_schema(schema, default=None)
    if origin is list:
        schema = core_schema.list_schema(text)
    elif origin is dict:
        schema = core_schema.dict_schema(text, text)
    else:
        origin = str if origin is typing.Literal else origin
        schema = _SCALARS[origin]
    return core_schema.with_default_schema(schema, default=origin())
