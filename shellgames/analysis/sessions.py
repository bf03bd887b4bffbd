"""A summary of each connection, made in one pass and in bounded memory."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from shellgames import events
from shellgames.analysis.entries import Entry, iso_time
from shellgames.analysis.humans import Behaviour
from shellgames.analysis.inert import clipped

OPEN_SESSIONS = 30_000  # a killed farm never closes its own
CLOSED_SESSIONS = 2_000  # wait for the events of what they left running in the background
FIELD_CHARACTERS = 256
OPENING_CHARACTERS = 1500
OPENING_COMMANDS = 24
PAYLOADS = 4
_FORWARDS = (events.ForwardRequested, events.ForwardData)  # their `dst_ip` is not the decoy


@dataclass(slots=True)
class Session:
    id: str
    stay: str
    sensor: str
    source: str
    start: float
    end: float
    decoy: str = ""
    client: str = ""
    username: str | None = None  # None without a login
    password: str | None = None
    fingerprint: str | None = None
    failed_logins: int = 0
    commands: int = 0
    files: int = 0
    urls: int = 0
    bait_reads: int = 0
    injections: int = 0
    closed: bool = False
    behaviour: Behaviour | None = None  # None without a terminal
    opening: list[str] = field(default_factory=list)  # the first commands
    payloads: tuple[str, ...] = ()  # the SHA-256 of the first uploads

    @classmethod
    def begun_by(cls, entry: Entry) -> "Session":
        time, _, record = entry
        return cls(
            record["session"], record["stay"], record["sensor"], record["src_ip"], time, time
        )

    @property
    def got_in(self) -> bool:
        """The login itself may have been rotated away."""
        return self.username is not None or self.commands > 0

    @property
    def likely_human(self) -> bool:
        return self.behaviour is not None and self.behaviour.likely_human

    def add(self, entry: Entry) -> None:
        time, kind, record = entry
        if not self.closed:
            self.end = max(self.end, time)
        if not self.decoy and kind not in _FORWARDS:
            self.decoy = record["dst_ip"]
        if self.behaviour:
            self.behaviour.observe(time, kind, record)
        if kind is events.CommandInput:
            self._add_command(record["input"])
        elif kind is events.LoginFailed:
            self.failed_logins += 1
        elif kind is events.Closed:
            self.closed = True
        elif kind is events.ClientVersion:
            self.client = record["version"][:FIELD_CHARACTERS]
        elif kind is events.LoginSucceeded:
            self.stay, self.fingerprint = record["stay"], record["fingerprint"]
            self.username = clipped(record["username"], FIELD_CHARACTERS)
            self.password = record["password"] and clipped(record["password"], FIELD_CHARACTERS)
        elif kind is events.ClientSize:
            self.behaviour = self.behaviour or Behaviour()
        else:
            self._count(entry)

    def as_json(self) -> dict[str, Any]:
        return {
            "session": self.id,
            "stay": self.stay,
            "sensor": self.sensor,
            "src_ip": self.source,
            "dst_ip": self.decoy,
            "start": iso_time(self.start),
            "duration_ms": round((self.end - self.start) * 1000),
            "closed": self.closed,
            "version": self.client,
            "username": self.username,
            "password": self.password,
            "fingerprint": self.fingerprint,
            "failed_logins": self.failed_logins,
            "terminal": self.behaviour is not None,
            "commands": self.commands,
            "files": self.files,
            "urls": self.urls,
            "bait_reads": self.bait_reads,
            "injections": self.injections,
            "likely_human": self.likely_human,
            "signs": self.behaviour.signs if self.behaviour else [],
        }

    def _add_command(self, line: str) -> None:
        self.commands += 1
        if self.commands <= OPENING_COMMANDS:
            room = OPENING_CHARACTERS - sum(map(len, self.opening))
            if room > 0:
                self.opening.append(clipped(line, room))

    def _count(self, entry: Entry) -> None:
        _, kind, record = entry
        if kind is events.FileUploaded:
            self.files += 1
            self.payloads = (*self.payloads, record["shasum"])[:PAYLOADS]
        elif kind is events.FileDownloaded:
            self.files += 1
            self.urls += bool(record["url"])
        elif kind is events.DownloadFailed:
            self.urls += 1
        elif kind is events.BaitRead:
            self.bait_reads += 1
        elif kind is events.GuardVerdict:
            self.injections += record["verdict"] != "benign"


def summarize(entries: Iterable[Entry]) -> Iterator[Session]:
    """Yield each session some time after its end, so not in order."""
    running: OrderedDict[str, Session] = OrderedDict()
    closed: OrderedDict[str, Session] = OrderedDict()
    for entry in entries:
        name = entry.record["session"]
        if session := running.get(name):
            running.move_to_end(name)
        elif not (session := closed.get(name)):
            session = running[name] = Session.begun_by(entry)
            if len(running) > OPEN_SESSIONS:
                yield running.popitem(last=False)[1]
        session.add(entry)
        if session.closed and name in running:
            del running[name]
            if not session.got_in:
                yield session
                continue
            closed[name] = session
            if len(closed) > CLOSED_SESSIONS:
                yield closed.popitem(last=False)[1]
    yield from closed.values()
    yield from running.values()
