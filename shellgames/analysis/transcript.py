"""What happened in a connection, as commands with their outputs and notes between them."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from shellgames import events
from shellgames.analysis.connections import Connection
from shellgames.analysis.entries import Entry
from shellgames.analysis.inert import undecorated
from shellgames.log_format import Record
from shellgames.posix.text import encode

UNFINISHED_COMMANDS = 512  # of one channel: a piped script is logged before its first line ends
_NOTES: dict[type[events.Event], str] = {
    events.PlantedLogin: "came in with a key or password that {source} planted",
    events.ProgramInput: "input to {realm}: {input}",
    events.FileUploaded: "uploaded {destfile}, SHA-256 {shasum}",
    events.FileDownloaded: "saved {destfile}, SHA-256 {shasum}",
    events.DownloadFailed: "asked for {url}: {error}",
    events.ForwardRequested: "asked for a forward to {dst_ip} port {dst_port}",
    events.ForwardData: "sent to {dst_ip} port {dst_port}: {data}",
    events.ListenRequested: "asked to listen on {address}",
    events.MachineChanged: "{kind} {name}: {change}",
    events.BaitRead: "read the bait {path}",
    events.BaitUsed: "tried on {service}, as {username}, the bait that {read_by} read in {path}",
    events.DatabaseQuery: "asked {service} as {username}: {query}",
    events.WebRequest: "asked the web server for {url}: {status}",
    events.FileTaken: "copied {path} away",
    events.BinaryRun: "ran the binary {path}, SHA-256 {shasum}",
    events.NetworkAttempt: "{program} tried to reach {host}",
    events.GuardVerdict: "the guard blocked an answer as {verdict}: {reason}",
    events.ConnectionDropped: "dropped: {reason}",
    events.ConnectionRefused: "refused: {reason}",
    events.Fault: "a fault of ours in {where}",
}


@dataclass(slots=True)
class Command:
    time: float
    input: str
    output: str = ""
    omitted_bytes: int = 0  # of the output; a terminal's recording has them
    status: int | None = None
    routes: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class Note:
    time: float
    eventid: str
    text: str


class Transcript:
    def __init__(self, connection: Connection, most_steps: float = math.inf) -> None:
        self.is_cut = False
        self.connection = connection
        self.steps: list[Command | Note] = []
        self.changed_files: dict[str, str] = {}  # by path: what happened to it last
        self.kept_files: dict[str, str] = {}  # by path: the copy in the data directory
        self._channels: dict[int, deque[Command]] = {}
        self._most_steps = most_steps

    def add(self, entry: Entry) -> None:
        time, kind, record = entry
        is_step = kind is events.CommandInput or kind in _NOTES
        self.is_cut |= is_step and len(self.steps) >= self._most_steps
        if self.is_cut:
            return
        commands = self._channels.setdefault(record["channel"], deque(maxlen=UNFINISHED_COMMANDS))
        if kind is events.CommandInput:
            commands.append(Command(time, record["input"]))
            self.steps.append(commands[-1])
        elif kind is events.CommandOutput and commands:
            commands[-1].output += undecorated(record["output"])
            commands[-1].omitted_bytes += max(0, record["size"] - len(encode(record["output"])))
        elif kind is events.CommandFinished:
            _finish(commands, record)
        elif kind is events.StateChanged:
            self.changed_files |= record["files"]
        elif text := _note(kind, record):
            self.steps.append(Note(time, kind.eventid, text))
            if record.get("outfile"):
                self.kept_files[record["destfile"]] = record["outfile"]


def transcripts(
    connections: Sequence[Connection], entries: Iterable[Entry], most_steps: float = math.inf
) -> Iterator[Transcript]:
    """Yield each once its last event has come, so that only those that overlap are in memory."""
    unsent = {each.id: Transcript(each, most_steps) for each in connections}
    left = {each.id: each.event_count for each in connections}
    for entry in entries:
        if transcript := unsent.get(name := entry.record["session"]):
            transcript.add(entry)
            left[name] -= 1
            if not left[name]:
                yield unsent.pop(name)
    yield from unsent.values()


def _finish(commands: deque[Command], record: Record) -> None:
    """A command of several lines is entered line by line, and ends as one."""
    ending = record["input"].strip()
    for command in commands:
        if command.status is None and _ends_with_lines(ending, command.input.strip()):
            command.status, command.routes = record["status"], record["routes"]
            while commands[0] is not command:
                commands.popleft()
            return


def _ends_with_lines(text: str, lines: str) -> bool:
    return text == lines or text.endswith(f"\n{lines}")


def _note(kind: type[events.Event], record: Record) -> str | None:
    if kind is events.LoginSucceeded or kind is events.LoginFailed:
        verb = "logged in" if kind is events.LoginSucceeded else "failed to log in"
        password, key = record["password"], record["fingerprint"]
        proof = f"the key {key}" if password is None else f'the password "{password}"'
        return f"{verb} as {record['username']} with {proof}"
    if kind not in _NOTES or record.get("verdict") == "benign":
        return None
    if kind is events.ProgramInput and "\0" in record["input"]:
        return f"input to {record['realm']}: binary data"
    text = _NOTES[kind].format_map(record)
    if kind is events.FileDownloaded and record["url"]:
        text += f", from {record['url']}"
    elif kind is events.NetworkAttempt and record["port"]:
        text += f" port {record['port']}"
    return text
