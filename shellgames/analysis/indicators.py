"""Indicators of compromise: what another defender could look for."""

import csv
import ipaddress
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TextIO

from shellgames import events
from shellgames.analysis.entries import Entry, iso_time
from shellgames.analysis.inert import cell
from shellgames.analysis.tally import OncePerSession
from shellgames.log_format import STDIN

COLUMNS = ("type", "value", "sessions", "first_seen", "last_seen", "first_session")
VALUE_CHARACTERS = 2048
MENTIONS = 32  # taken from one line
_URL = re.compile(r"\b(?:https?|t?ftp)://[^\s'\"`;|&<>()\\]+(?:&\w+=[^\s'\"`;|&<>()\\]*)*", re.I)
_KEY = re.compile(r"(?:ssh-(?:rsa|dss|ed25519)|ecdsa-sha2-nistp\d{3}) AAAA[A-Za-z0-9+/]{20,}=*")
_FIELDS: dict[type[events.Event], tuple[tuple[str, str], ...]] = {
    events.Connected: (("source_ip", "src_ip"),),
    events.ConnectionRefused: (("source_ip", "src_ip"),),
    events.ClientKex: (("hassh", "hassh"),),
    events.ClientKey: (("ssh_key", "key"),),
    events.FileUploaded: (("sha256", "shasum"),),
    events.FileDownloaded: (("url", "url"),),
    events.BinaryRun: (("sha256", "shasum"),),
    events.DownloadFailed: (("url", "url"),),
}


@dataclass(slots=True)
class _Sightings:
    sessions: int
    first: float
    last: float
    first_session: str


def urls_in(line: str) -> list[str]:
    """A line names more URLs than it tries: `wget A || curl B`, or one for the crontab."""
    return _URL.findall(line)[:MENTIONS] if "://" in line else []


def collect(entries: Iterable[Entry]) -> Iterator[dict[str, Any]]:
    """Yield a row for each indicator, by type and then the most seen first."""
    seen: dict[tuple[str, str], _Sightings] = {}
    once = OncePerSession()
    for entry in entries:
        session = entry.record["session"]
        for kind, value in _indicators_in(entry):
            key = kind, value[:VALUE_CHARACTERS]
            sightings = seen.setdefault(key, _Sightings(0, entry.time, entry.time, session))
            sightings.last = entry.time
            sightings.sessions += once.is_new(session, key)
    for key, each in sorted(seen.items(), key=lambda item: (item[0][0], -item[1].sessions)):
        row = (*key, each.sessions, iso_time(each.first), iso_time(each.last), each.first_session)
        yield dict(zip(COLUMNS, row, strict=True))


def write_csv(rows: Iterable[dict[str, Any]], out: TextIO) -> None:
    writer = csv.writer(out)
    writer.writerow(COLUMNS)
    writer.writerows([cell(str(value)) for value in row.values()] for row in rows)


def write_json(rows: Iterable[dict[str, Any]], out: TextIO) -> None:
    """Write an array, with one object a line."""
    out.write("[")
    for index, row in enumerate(rows):
        out.write(f"{',' if index else ''}\n{json.dumps(row)}")
    out.write("\n]\n")


def _indicators_in(entry: Entry) -> Iterator[tuple[str, str]]:
    _, kind, record = entry
    yield from ((name, record[field]) for name, field in _FIELDS.get(kind, ()) if record[field])
    if kind is events.CommandInput or kind is events.ProgramInput:
        yield from (("url", url) for url in urls_in(record["input"]))
        yield from (("ssh_key", key) for key in _KEY.findall(record["input"])[:MENTIONS])
    elif kind is events.FileDownloaded:
        # What a command wrote may be the decoy's own text, as /etc/shadow is after `passwd`.
        brought = record["url"] or record["destfile"] == STDIN
        yield "sha256" if brought else "sha256_written", record["shasum"]
    elif kind is events.NetworkAttempt and _is_elsewhere(record["host"], record["dst_ip"]):
        yield "host", record["host"].lower()


def _is_elsewhere(host: str, decoy: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return "." in host
    return not (address.is_loopback or address.is_unspecified or host == decoy)
