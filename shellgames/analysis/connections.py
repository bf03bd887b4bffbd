"""A summary of one connection, which grows event by event."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from shellgames import events
from shellgames.analysis.behaviour import Behaviour
from shellgames.analysis.entries import Entry
from shellgames.analysis.inert import clipped
from shellgames.analysis.times import iso_time
from shellgames.log_format import Record

FIELD_CHARACTERS = 256
OPENING_CHARACTERS = 1500
OPENING_COMMANDS = 24
PAYLOADS = 4
BROUGHT = 16
CHANGES, CHANGE_CHARACTERS = 16, 40
MARKS = ("human", "agent", "bait", "injection", "file", "url", "hop")
# How far a visitor got, and the tactics of ATT&CK that show it.
DEPTHS = (
    ("knocked", ()),
    ("logged in", ()),
    ("looked", ("discovery",)),
    ("changed", ("command-and-control", "defense-evasion", "collection")),
    ("settled", ("execution", "persistence", "privilege-escalation", "impact")),
    ("stole", ("credential-access", "exfiltration")),
    ("moved", ("lateral-movement",)),
)
_INTERPRETED = re.compile(r"(?:(?:ba|da)?sh|perl|python3?|php)(?: -\w+)* (?:\S*/)?([^\s/]+)")
_FORWARDS = (events.ForwardRequested, events.ForwardData)  # their `dst_ip` is not the decoy


class Connection(Struct, omit_defaults=True):
    id: str
    view: str
    sensor: str
    source: str
    start: float
    end: float
    root: str = ""  # for a hop between decoys: the connection from outside that it came from
    decoy: str = ""
    client: str = ""
    username: str | None = None  # None without a login
    password: str | None = None
    fingerprint: str | None = None
    event_count: int = 0
    failed_logins: int = 0
    commands: int = 0
    files: int = 0
    urls: int = 0
    bait_reads: int = 0
    injections: int = 0
    closed: bool = False
    terminal: bool = False
    opening: list[str] = field(default_factory=list)  # the first commands
    payloads: list[str] = field(default_factory=list)  # the SHA-256 of the first uploads
    brought: list[str] = field(default_factory=list)  # the last paths that it ran or sent
    changes: list[str] = field(default_factory=list)  # to the machine, by its last line
    # The index keeps the rest.
    techniques: list[str] = field(default_factory=list)
    depth: int = 0
    campaign: str = ""
    episode: str = ""  # the first of the connections whose behaviour is judged together
    spans: dict[str, tuple[int, int]] = field(default_factory=dict)  # its bytes, by log
    # And a query adds these.
    behaviour: Behaviour = field(default_factory=Behaviour)
    new: list[tuple[str, str]] = field(default_factory=list)  # what it was the first to show

    @classmethod
    def begun_by(cls, entry: Entry) -> "Connection":
        time, _, record = entry
        names = record["session"], record["stay"], record["sensor"], record["src_ip"]
        return cls(*names, time, time, record["root"])

    @property
    def got_in(self) -> bool:
        """The login itself may have been rotated away."""
        return self.username is not None or self.commands > 0

    @property
    def marks(self) -> list[str]:
        visitor = self.behaviour.visitor
        counts = (self.bait_reads, self.injections, self.files, self.urls, self.root)
        applies = (visitor == "person", visitor == "agent", *counts)
        return [mark for mark, does in zip(MARKS, applies, strict=True) if does]

    @property
    def reached(self) -> str:
        return DEPTHS[self.depth][0]

    def add(self, entry: Entry) -> None:
        time, kind, record = entry
        self.event_count += 1
        if not self.closed:
            self.end = max(self.end, time)
        if not self.decoy and kind not in _FORWARDS:
            self.decoy = record["dst_ip"]
        if kind is events.CommandInput:
            self._add_command(record["input"])
        elif kind is events.LoginFailed:
            self.failed_logins += 1
        elif kind is events.Closed:
            self.closed = True
        elif kind is events.ClientVersion:
            self.client = record["version"][:FIELD_CHARACTERS]
        elif kind is events.LoginSucceeded:
            self.view, self.fingerprint = record["stay"], record["fingerprint"]
            self.username = clipped(record["username"], FIELD_CHARACTERS)
            self.password = record["password"] and clipped(record["password"], FIELD_CHARACTERS)
        elif kind is events.ClientSize:
            self.terminal = True
        else:
            self._add_effect(entry)

    def _add_effect(self, entry: Entry) -> None:
        _, kind, record = entry
        if kind is events.CommandEffects:
            self._bring(*_files_run(record))
        elif kind is events.MachineChanged:
            change = f"{record['kind']} {record['change']}"[:CHANGE_CHARACTERS]
            self.changes = [*dict.fromkeys([*self.changes, change])][-CHANGES:]
        elif kind is events.FileUploaded:
            self.files += 1
            self.payloads = [*self.payloads, record["shasum"]][:PAYLOADS]
            self._bring(record["destfile"])
        elif kind is events.FileDownloaded:
            self.files += 1
            if record["url"]:
                self.urls += 1
                self._bring(record["destfile"])
        elif kind is events.BinaryRun:
            self._bring(record["path"])
        elif kind is events.DownloadFailed:
            self.urls += 1
        elif kind is events.BaitRead:
            self.bait_reads += 1
        elif kind is events.GuardVerdict:
            self.injections += record["verdict"] != "benign"

    def as_json(self) -> dict[str, Any]:
        return {
            "session": self.id,
            "stay": self.view,
            "sensor": self.sensor,
            "src_ip": self.source,
            "dst_ip": self.decoy,
            "root": self.root or None,
            "start": iso_time(self.start),
            "duration_ms": round((self.end - self.start) * 1000),
            "closed": self.closed,
            "version": self.client,
            "username": self.username,
            "password": self.password,
            "fingerprint": self.fingerprint,
            "failed_logins": self.failed_logins,
            "terminal": self.terminal,
            "commands": self.commands,
            "files": self.files,
            "urls": self.urls,
            "bait_reads": self.bait_reads,
            "injections": self.injections,
            "visitor": self.behaviour.visitor,
            "likely_human": self.behaviour.visitor == "person",
            "signs": self.behaviour.signs,
            "reached": self.reached,
            "techniques": self.techniques,
            "campaign": self.campaign or None,
            "new": [{"type": kind, "value": value} for kind, value in self.new],
        }

    def _add_command(self, line: str) -> None:
        self.commands += 1
        self.changes = []
        if self.commands <= OPENING_COMMANDS:
            room = OPENING_CHARACTERS - sum(map(len, self.opening))
            if room > 0:
                self.opening.append(clipped(line, room))

    def _bring(self, *paths: str) -> None:
        if paths:
            kept = [*self.brought, *(path[:FIELD_CHARACTERS] for path in paths)]
            self.brought = [*dict.fromkeys(kept)][-BROUGHT:]


def _files_run(effects: Record) -> Iterator[str]:
    """Yield the paths of the visitor's own programs, and of the scripts that interpreters read."""
    for line in effects["programs"]:
        if line[:1] == "/":
            yield line.partition(" ")[0]
        elif effects["read"] and (script := _INTERPRETED.match(line)):
            yield from (path for path in effects["read"] if path.endswith(f"/{script[1]}"))
