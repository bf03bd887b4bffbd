"""The catalogue of events. Ids and field names under `cowrie.` are those of Cowrie's JSON log.

The gateway adds the fields that every event has: time, sensor, session and addresses.
"""

import copy
import fnmatch
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, TypeAlias, dataclass_transform

Route: TypeAlias = Literal["exact", "sandbox", "generator"]
CATALOGUE: dict[str, type["Event"]] = {}
EVENT_CHARACTERS = 64 << 10  # of all fields together
ENTRY_CHARACTERS = 8  # what each entry of a list or table counts besides


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Event:
    eventid: ClassVar[str]
    template: ClassVar[str]  # becomes the `message` field

    def __init_subclass__(cls, id: str, message: str) -> None:
        cls.eventid, cls.template = id, message
        CATALOGUE[id] = dataclass(frozen=True)(cls)

    def fields(self) -> dict[str, Any]:
        """Return the fields that have a value."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def message(self, fields: dict[str, Any]) -> str:
        """`fields` are its own, made fit for JSON."""
        return self.template.format_map(vars(self) | fields)

    def characters(self) -> int:
        return sum(map(_size, vars(self).values()))

    def bounded(self, room: int = EVENT_CHARACTERS) -> Self:
        """Return it as it is, or with its longest fields cut short and the field `truncated`."""
        if self.characters() <= room:
            return self
        event = copy.copy(self)
        shortest_first = sorted(vars(self).items(), key=lambda each: _size(each[1]))
        for done, (name, value) in enumerate(shortest_first):
            kept = vars(event)[name] = _cut(value, room // (len(shortest_first) - done))
            room -= _size(kept)
        vars(event)["truncated"] = True
        return event


def _size(value: Any) -> int:
    if isinstance(value, str):
        return len(value)
    if isinstance(value, dict):
        value = [*value.items()]
    if isinstance(value, (list, tuple)):
        return sum(map(_size, value)) + ENTRY_CHARACTERS * len(value)
    return 0


def _cut(value: Any, room: int) -> Any:
    if isinstance(value, str):
        return value[:room]
    if not isinstance(value, list | dict):
        return value
    kept: list[Any] = []
    for entry in value.items() if isinstance(value, dict) else value:
        room -= ENTRY_CHARACTERS
        if _size(entry) > room:
            kept += [entry[:room]] if isinstance(entry, str) and room > 0 else []
            break
        kept.append(entry)
        room -= _size(entry)
    return type(value)(kept)


def ids_matching(patterns: Iterable[str]) -> frozenset[str]:
    """Expand patterns such as `cowrie.login.*`. One that matches no id is a `ValueError`."""
    ids: set[str] = set()
    for pattern in patterns:
        if not (found := fnmatch.filter(CATALOGUE, pattern.strip().lower())):
            raise ValueError(f"{pattern!r} matches no event's id; docs/events.md lists them")
        ids.update(found)
    return frozenset(ids)


class Connected(Event, id="cowrie.session.connect", message="New connection"):
    pass


class Closed(Event, id="cowrie.session.closed", message="Connection lost after {duration_ms} ms"):
    duration_ms: int


class ClientVersion(Event, id="cowrie.client.version", message="Remote SSH version: {version}"):
    version: str


class ClientKex(Event, id="cowrie.client.kex", message="SSH client hassh fingerprint: {hassh}"):
    hassh: str
    hasshAlgorithms: str
    kexAlgs: list[str]
    keyAlgs: list[str]
    encCS: list[str]
    macCS: list[str]
    compCS: list[str]
    langCS: list[str]


class ClientSize(Event, id="cowrie.client.size", message="Terminal size: {width} {height}"):
    width: int
    height: int


class ClientVariable(Event, id="cowrie.client.var", message="request_env: {name}={value}"):
    name: str
    value: str


class ClientKey(Event, id="cowrie.client.fingerprint", message="Key {fingerprint} for {username}"):
    username: str
    fingerprint: str
    key: str
    type: str


class LoginSucceeded(Event, id="cowrie.login.success", message="succeeded"):
    username: str
    password: str | None = None
    fingerprint: str | None = None
    key: str | None = None
    type: str | None = None

    def message(self, fields: dict[str, Any]) -> str:
        """Word it as Cowrie does, since some tools parse this."""
        if self.password is None:
            return f"public key login attempt for [{fields['username']}] {self.template}"
        return f"login attempt [{fields['username']}/{fields['password']}] {self.template}"


class LoginFailed(LoginSucceeded, id="cowrie.login.failed", message="failed"):
    pass


class SessionParameters(Event, id="cowrie.session.params", message="Architecture: {arch}"):
    arch: str  # Cowrie's name for it, such as linux-x64-lsb


class CommandInput(Event, id="cowrie.command.input", message="CMD: {input}"):
    input: str


class CommandFailed(Event, id="cowrie.command.failed", message="Command not found: {input}"):
    input: str


class ProgramInput(Event, id="cowrie.session.input", message="INPUT ({realm}): {input}"):
    realm: str
    input: str


class FileUploaded(Event, id="cowrie.session.file_upload", message="Uploaded {destfile}"):
    filename: str
    destfile: str
    outfile: str
    shasum: str
    duplicate: bool
    size: int | None = None
    partial: bool | None = None


class FileDownloaded(Event, id="cowrie.session.file_download", message="Saved {destfile}"):
    destfile: str
    outfile: str
    shasum: str
    duplicate: bool
    url: str | None = None
    size: int | None = None
    partial: bool | None = None


class DownloadFailed(Event, id="cowrie.session.file_download.failed", message="Not fetched: {url}"):
    url: str
    error: str
    method: str | None = None  # if it is not GET


class ForwardRequested(
    Event, id="cowrie.direct-tcpip.request", message="Forward to {dst_ip}:{dst_port} asked for"
):
    dst_ip: str
    dst_port: int
    orig_ip: str
    orig_port: int


class ForwardData(Event, id="cowrie.direct-tcpip.data", message="Data for {dst_ip}:{dst_port}"):
    dst_ip: str
    dst_port: int
    data: str
    id: int


class RecordingClosed(Event, id="cowrie.log.closed", message="Closing terminal log {ttylog}"):
    ttylog: str
    size: int
    duration_ms: int
    shasum: str
    duplicate: bool


class ConnectionRefused(Event, id="shellgames.connection.refused", message="Refused: {reason}"):
    reason: str


class ConnectionDropped(Event, id="shellgames.connection.dropped", message="Dropped: {reason}"):
    reason: str


class EventsDropped(Event, id="shellgames.events.dropped", message="Not logged: {count} of {kind}"):
    kind: str  # their id
    count: int


class PlantedLogin(Event, id="shellgames.login.planted", message="Let in to the view of {source}"):
    source: str  # whose view holds the key or password


class ListenRequested(
    Event, id="shellgames.forward.listen", message="Asked to listen on {address}"
):
    address: str  # HOST:PORT, or the path of a socket


class LineTyped(Event, id="shellgames.command.typed", message="Typed in {keys} keystrokes"):
    keys: int
    edits: int  # those that move, erase, complete or recall
    gap_ms: int  # the median time between two
    jitter_ms: int  # the median distance of a gap from that


class CommandFinished(Event, id="shellgames.command.finished", message="Status {status}: {input}"):
    input: str
    status: int
    duration_ms: float
    routes: dict[str, Route]  # by program; a builtin has none


class CommandEffects(Event, id="shellgames.command.effects", message="Programs run, files read"):
    programs: list[str]  # with their arguments, after every expansion
    failed: list[str]  # those of them that ended with an error
    read: list[str]  # real paths
    running: list[str] | None = None  # those that have not ended; a later event has them again


class CommandOutput(Event, id="shellgames.command.output", message="Output of {size} bytes"):
    output: str  # the start of it; a terminal's recording has the rest
    size: int


class StateChanged(Event, id="shellgames.state.changed", message="Files changed"):
    files: dict[str, str]  # by path: written, created, attributes or removed
    appended: list[str] | None = None  # those of the written that were only added to


class MachineChanged(Event, id="shellgames.machine.changed", message="{kind} {name}: {change}"):
    kind: str  # such as service, package, account or crontab
    name: str
    change: str


class JobStarted(Event, id="shellgames.job.started", message="{kind} {name} runs: {input}"):
    kind: str  # cron, at or unit
    name: str  # the crontab's path, or the unit's name
    username: str
    input: str


class JobFinished(Event, id="shellgames.job.finished", message="Status {status}: {input}"):
    kind: str
    name: str
    input: str
    status: int
    output: str  # the start of it


class BaitRead(Event, id="shellgames.bait.read", message="Bait file read: {path}"):
    path: str


class BaitUsed(
    Event, id="shellgames.bait.used", message="Bait that {read_by} read in {path} used on {service}"
):
    kind: Literal["password", "key"]
    name: str  # the persona's name for the secret
    service: str
    username: str
    host: str  # the decoy that it was tried on
    accepted: bool
    path: str  # this and the rest describe the theft
    read_by: str
    read_on: str
    read_at: str
    read_in: str  # a `session`


class DatabaseQuery(Event, id="shellgames.database.query", message="{service}: {query}"):
    service: str
    username: str
    database: str | None
    query: str
    error: str | None = None


class WebRequest(Event, id="shellgames.web.request", message="{method} {url}: {status}"):
    method: str
    url: str
    status: int
    data: str | None = None  # the start of the body


class FileTaken(Event, id="shellgames.file.taken", message="Copied away: {path}"):
    path: str


class BinaryRun(Event, id="shellgames.binary.run", message="Tried to run the binary {path}"):
    path: str
    arguments: list[str]
    shasum: str
    miner: bool | None = None


class NetworkAttempt(Event, id="shellgames.network.attempt", message="{program} to {host}"):
    program: str
    host: str
    port: int | None = None


class ModelCalled(Event, id="shellgames.model.call", message="{role} call to {model}: {outcome}"):
    role: str
    model: str
    outcome: str  # "ok", or the cause of the failure
    duration_ms: float
    prompt_tokens: int
    completion_tokens: int
    speculative: bool


class CacheLookup(Event, id="shellgames.cache.lookup", message="Cache {result} for {input}"):
    input: str
    result: Literal["hit", "joined", "farm", "miss"]
    wait_ms: float


class Speculated(Event, id="shellgames.speculation", message="Guessed the next commands"):
    candidates: list[str]


class GuardVerdict(Event, id="shellgames.guard.verdict", message="Guard said {verdict}: {input}"):
    input: str
    verdict: Literal["benign", "injection", "out_of_role"]
    reason: str


class Fault(Event, id="shellgames.fault", message="Internal fault in {where}"):
    """A bug of ours. The visitor saw a segmentation fault."""

    where: str
    traceback: str
