"""What the writer and the readers of the event log agree on. `events` lists what it holds."""

from pathlib import Path
from typing import Any, TypeAlias

Record: TypeAlias = dict[str, Any]

FORMAT = 2
LOG_NAME = "events.jsonl"
OWN_FILE = "own.v1"  # lines of "network CIDR", "domain NAME" and "secret DIGEST"
STDIN = "/dev/stdin"  # the `destfile` of a command's input
COMMAND_LINE = "/dev/tty"  # the `destfile` of a line that is too long for its event


def log_files(data_dir: Path) -> list[Path]:
    """Return the rotated logs and then the current one, which is the order of their events."""
    return [*sorted(data_dir.glob("events-*.jsonl")), *data_dir.glob(LOG_NAME)]


# A search engine makes a field of every key, so none may be a visitor's: these tables are lists.
_LISTED = {
    "shellgames.command.finished": ("routes", "name", "route"),
    "shellgames.state.changed": ("files", "path", "change"),
}
# Wazuh has objects called `program` and `port`, and drops an event in which they are not.
_RENAMED = {"shellgames.network.attempt": {"program": "tool", "port": "target_port"}}


def to_logged(eventid: str, fields: Record) -> Record:
    """Return an event's fields as the log has them."""
    if names := _RENAMED.get(eventid):
        return {names.get(name, name): value for name, value in fields.items()}
    if eventid in _LISTED:
        name, *keys = _LISTED[eventid]
        return fields | {
            name: [dict(zip(keys, pair, strict=True)) for pair in fields[name].items()]
        }
    return fields


def from_logged(eventid: str, record: Record) -> Record:
    """The reverse, which leaves a line of format 1 as it is. A misshapen list is a `ValueError`."""
    if names := _RENAMED.get(eventid):
        return record | {name: record[logged] for name, logged in names.items() if logged in record}
    if eventid in _LISTED:
        name, key, value = _LISTED[eventid]
        if isinstance(rows := record.get(name), list):
            try:
                return record | {name: {row[key]: row[value] for row in rows}}
            except (KeyError, TypeError):
                raise ValueError(f"{name} is not a list of {key} and {value}") from None
    return record
