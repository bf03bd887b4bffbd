"""What the writer and the readers of the event log agree on. `events` lists what it holds."""

from pathlib import Path
from typing import Any, TypeAlias

Record: TypeAlias = dict[str, Any]

FORMAT = 1
LOG_NAME = "events.jsonl"
OWN_FILE = "own.v1"  # lines of "network CIDR", "domain NAME" and "secret DIGEST"
STDIN = "/dev/stdin"  # the `destfile` of a command's input


def log_files(data_dir: Path) -> list[Path]:
    """Return the rotated logs and then the current one, which is the order of their events."""
    return [*sorted(data_dir.glob("events-*.jsonl")), *data_dir.glob(LOG_NAME)]
