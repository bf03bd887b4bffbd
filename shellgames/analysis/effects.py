"""Each event reduced to its effects: a kind, and one line of text for a rule to search."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, TypeAlias

from shellgames import events
from shellgames.log_format import STDIN, Record

_IN_PLACE = re.compile(r"sed (?:-\w+ )*(?:-\w*i|--in-place)")  # it shows nothing of what it reads
_ABOUT_ITSELF = re.compile(r"\S+ (?:--help|--version|-V)")

Kind: TypeAlias = Literal[
    "ran",
    "succeeded",
    "read",
    "written",
    "replaced",
    "attributes",
    "removed",
    "changed",
    "reached",
    "event",
]
Effects: TypeAlias = Iterator[tuple[Kind, str]]


def _of_programs(record: Record) -> Effects:
    unsuccessful = {*record["failed"], *(record["running"] or ())}
    for line in record["programs"]:
        if not _ABOUT_ITSELF.fullmatch(line):
            yield "ran", line
            if line not in unsuccessful:
                yield "succeeded", line
    edits = [line for line in record["programs"] if _IN_PLACE.match(line)] if record["read"] else []
    for path in record["read"]:
        if not any(line.endswith(path.rpartition("/")[2]) for line in edits):
            yield "read", path


def _of_files(record: Record) -> Effects:
    appended = {*(record["appended"] or ())}
    for path, change in record["files"].items():
        if change in ("attributes", "removed"):
            yield change, path
        else:
            yield "written", path
            if path not in appended:
                yield "replaced", path


def _of_download(record: Record) -> Effects:
    if record["url"]:
        yield "event", f"download {record['url']}"
    elif record["destfile"] not in ("", STDIN):
        yield "written", record["destfile"]  # all that Cowrie says of a redirection


def _one(kind: Kind, template: str) -> Callable[[Record], Effects]:
    return lambda record: iter([(kind, template.format_map(record))])


def _of_binary(record: Record) -> Effects:
    words = " ".join([record["path"], *record["arguments"]])
    yield "event", f"{'miner' if record['miner'] else 'binary'} {words}"
    yield "ran", words  # a sandboxed program starts one with no other event


def _of_request(record: Record) -> Effects:
    yield "event", f"{'request' if record['method'] else 'download'} {record['url']}"


def _of_upload(record: Record) -> Effects:
    yield "event", f"{'hop-upload' if record['root'] else 'upload'} {record['destfile']}"


def _of_query(record: Record) -> Effects:
    if not record["error"]:
        yield "event", f"query {record['service']} {record['query']}"


def _of_login(record: Record) -> Effects:
    if record["root"]:
        yield "event", f"hop {record['dst_ip']}"


EFFECTS: dict[type[events.Event], Callable[[Record], Effects]] = {
    events.CommandEffects: _of_programs,
    events.StateChanged: _of_files,
    events.FileDownloaded: _of_download,
    events.BinaryRun: _of_binary,
    events.LoginSucceeded: _of_login,
    events.MachineChanged: _one("changed", "{kind} {name} {change}"),
    events.NetworkAttempt: _one("reached", "{program} {host} {port}"),
    events.BaitRead: _one("event", "bait-read {path}"),
    events.BaitUsed: _one("event", "bait-used {service} {accepted}"),
    events.DownloadFailed: _of_request,
    events.DatabaseQuery: _of_query,
    events.FileUploaded: _of_upload,
    events.FileTaken: _one("event", "taken {path}"),
    events.ForwardRequested: _one("event", "forward {dst_ip} {dst_port}"),
    events.ListenRequested: _one("event", "listen {address}"),
}
