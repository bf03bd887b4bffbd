"""events.jsonl: one JSON object a line, rotated by size."""

import asyncio
import json
import logging
import mmap
import os
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from shellgames.addresses import parse_address, source_of
from shellgames.events import Event, EventsDropped
from shellgames.log_format import FORMAT, LOG_NAME, Record, log_files, to_logged
from shellgames.posix.text import printable
from ssh_gateway.records import readers
from ssh_gateway.records.disk import APPEND, PRIVATE_FILE, FailureReporter, append_whole
from ssh_gateway.records.log_quota import LogQuota
from ssh_gateway.settings import GatewaySettings

logger = logging.getLogger(__name__)

FLUSH_DELAY_S = 0.1  # for events that nobody waits on
MESSAGE_CHARACTERS = 1024
LINE_BYTES = 128 << 10
ESCAPED_CHARACTERS = 8 << 10  # fit in a line even if JSON takes 12 bytes for each
SHORT_CHARACTERS = 512
REPORT_S = 10
HELD_BYTES = 32 << 20
RETRY_S = 1.0
RETRIED_LINES = 256
to_json = json.JSONEncoder(separators=(",", ":")).encode


def source_in(record: Mapping[str, Any]) -> str | None:
    address = record.get("src_ip")
    return source_of(parse_address(address)) if address and ":" in address else address


class EventLog:
    """Several processes may write one log: each batch of lines is a single append."""

    def __init__(self, data_dir: Path, settings: GatewaySettings) -> None:
        self.path = data_dir / LOG_NAME
        self.written = 0
        self.lost = 0
        self.dropped = 0
        self._settings = settings
        group = settings.log_group
        self._group = None if group is None else readers.open_to_group(data_dir, group)
        self._constant = {"sensor": settings.sensor_name, "protocol": "ssh", "format": FORMAT}
        self._subscribers: list[Callable[[Record], None]] = []
        self._quota = LogQuota(settings.log_file_mb * settings.log_files * (1 << 20))
        self._dropped: dict[tuple[str | None, str], tuple[Mapping[str, Any], int]] = {}
        self._report: asyncio.TimerHandle | None = None
        self._lines: list[str] = []
        self._held: list[str] = []  # while the disk is full
        self._held_bytes = 0
        self._retry: asyncio.TimerHandle | None = None
        self._descriptor: int | None = None
        self._inode = 0
        self._timer: asyncio.TimerHandle | None = None
        self._failures = FailureReporter(f"events in {self.path}")

    def subscribe(self, subscriber: Callable[[Record], None]) -> None:
        """Have each record passed on, in the event loop. It must neither block nor change them."""
        self._subscribers.append(subscriber)

    def write(self, event: Event, origin: Mapping[str, Any], source: str | None = None) -> None:
        """Log an event. `origin` holds its connection's `session`, `stay` and addresses."""
        credit = self._quota.of(source, event.eventid) if source else None
        if credit and credit.is_spent:
            self.count_dropped(event.eventid, origin)
            return
        event = event.bounded(SHORT_CHARACTERS) if credit and credit.is_low else event.bounded()
        line = to_json(record := self._record(event, origin))
        if len(line) > LINE_BYTES:
            line = to_json(record := self._record(event.bounded(ESCAPED_CHARACTERS), origin))
        if credit:
            credit.spend(len(line))
        self._lines.append(line)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(FLUSH_DELAY_S, self._flush_due)
        for subscriber in self._subscribers:
            try:
                subscriber(record)
            except Exception:
                logger.exception("A subscriber to the event log failed")

    def count_dropped(self, eventid: str, origin: Mapping[str, Any], count: int = 1) -> None:
        """Log a count of events that met a limit, soon, under their source's last connection."""
        if not self._dropped:
            self._report = asyncio.get_running_loop().call_later(REPORT_S, self._report_dropped)
        key = source_in(origin), eventid
        self._dropped[key] = origin, self._dropped.get(key, (origin, 0))[1] + count
        self.dropped += count

    def flush(self) -> None:
        """Hand the events to the kernel, where they outlast this process."""
        lines, self._lines = self._lines, []
        if self._retry:
            self._hold(lines)
        elif lines and not self._append(lines):
            self._hold(lines)
            self._retry_later()

    def close(self) -> None:
        self._report_dropped()
        self.flush()
        if self._retry:
            self._retry.cancel()
            self._write_held()
            self.lost += len(self._held)
        self._let_go()

    def _append(self, lines: list[str]) -> bool:
        try:
            append_whole(self._current(), "\n".join([*lines, ""]).encode())
        except OSError as error:
            self._failures.report(error)
            return False
        self.written += len(lines)
        self._failures.recovered()
        return True

    def _hold(self, lines: list[str]) -> None:
        for line in lines:
            if self._held_bytes + len(line) <= HELD_BYTES:
                self._held.append(line)
                self._held_bytes += len(line)
            else:
                self.lost += 1

    def _write_held(self) -> None:
        while self._held and self._append(some := self._held[:RETRIED_LINES]):
            del self._held[:RETRIED_LINES]
            self._held_bytes -= sum(map(len, some))

    def _retry_later(self) -> None:
        def retry() -> None:
            self._retry = None
            self._write_held()
            if self._held:
                self._retry_later()

        self._retry = asyncio.get_running_loop().call_later(RETRY_S, retry)

    def _record(self, event: Event, origin: Mapping[str, Any]) -> Record:
        fields = {name: _valid(value) for name, value in event.fields().items()}
        return {
            "eventid": event.eventid,
            "timestamp": datetime.now(UTC).isoformat(timespec="microseconds")[:-6] + "Z",
            **origin,
            **to_logged(event.eventid, fields),
            "message": event.message(fields)[:MESSAGE_CHARACTERS],
            **self._constant,
        }

    def _report_dropped(self) -> None:
        if self._report:
            self._report.cancel()
        dropped, self._dropped = self._dropped, {}
        for (source, eventid), (origin, count) in dropped.items():
            self.write(EventsDropped(eventid, count), origin, source)
        self._dropped.clear()  # counts that met their own quota are not counted in turn

    def _flush_due(self) -> None:
        self._timer = None
        self.flush()

    def _current(self) -> int:
        """Return a descriptor of the file that has the log's name, whoever rotated it last."""
        try:
            status = os.stat(self.path)
            if status.st_size >= self._settings.log_file_mb * (1 << 20):
                self._rotate()
            elif status.st_ino != self._inode:
                self._let_go()
        except FileNotFoundError:
            self._let_go()
        if self._descriptor is None:
            self._descriptor = os.open(self.path, APPEND, PRIVATE_FILE)
            self._inode = os.fstat(self._descriptor).st_ino
            if self._group is not None:
                readers.share(self._descriptor, self._group)
            _drop_torn_line(self.path)
        return self._descriptor

    def _rotate(self) -> None:
        self._let_go()
        self.path.rename(self.path.with_stem(f"events-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"))
        rotated = [path for path in log_files(self.path.parent) if path != self.path]
        for path in rotated[: -self._settings.log_files]:
            path.unlink(missing_ok=True)

    def _let_go(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def _drop_torn_line(path: Path) -> None:
    """A power cut can leave half a line, which would spoil the next one too."""
    with path.open("r+b") as file:
        if size := file.seek(0, os.SEEK_END):
            with mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as content:
                end = content.rfind(b"\n") + 1
            if end < size:
                file.truncate(end)


def _valid(value: Any) -> Any:
    """Replace the bytes that are not UTF-8, which strict JSON readers would refuse."""
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, list):
        return [_valid(each) for each in value]
    if isinstance(value, dict):
        return {_valid(key): _valid(each) for key, each in value.items()}
    return value
