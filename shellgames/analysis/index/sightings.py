"""What an event shows that the report counts, or that is an indicator."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from shellgames import events
from shellgames.analysis.entries import Entry
from shellgames.analysis.inert import clipped
from shellgames.analysis.logs import kept_copy
from shellgames.analysis.mentions import VALUE_CHARACTERS, mentions
from shellgames.log_format import STDIN, Record

KEY_CHARACTERS = 300
SCRIPT_BYTES = 1 << 20  # what is searched of a captured script
NEWSWORTHY = {"file", "ssh_key", "url", "technique", "pool", "wallet"}
TRIVIAL_BYTES = 32  # bots write a password or a random word to a file, which is new every time
SEPARATOR = "\x1f"  # between the two parts of a value
# A line of known_hosts. Its key is a decoy's, by which others could find the farm.
_KNOWN_HOST = re.compile(r"(?m)^(?!echo |printf )[\w.,:|+/=\[\]-]+ (?:ssh|ecdsa)-\S+ AAAA\S+$")


class Sighting(NamedTuple):
    kind: str
    value: str
    detail: str = ""
    marked: bool = False  # a login that worked, or a file that was kept
    is_trivial: bool = False

    @property
    def can_be_new(self) -> bool:
        return self.kind in NEWSWORTHY and not self.is_trivial


class Sightings:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._in_script = functools.lru_cache(4096)(self._read_script)

    def of(self, entry: Entry) -> list[Sighting]:
        """Its kind is one of `SIGHTED`."""
        _, kind, record = entry
        found = [each for each in _FINDERS[kind](record) if each.value]
        if kind is events.FileUploaded or kind is events.FileDownloaded:
            found += self._in_script(record["shasum"])
        return found

    def _read_script(self, shasum: str) -> list[Sighting]:
        content = b""
        if path := kept_copy(self._directory, shasum):
            with contextlib.suppress(OSError), path.open("rb") as file:
                content = file.read(SCRIPT_BYTES)
        if b"\0" in content[:4096]:
            return []
        return _mentioned(_KNOWN_HOST.sub("", content.decode(errors="replace")))


def _mentioned(text: str) -> list[Sighting]:
    return [Sighting(*each) for each in dict.fromkeys(mentions(text))]


_mentioned_in_line = functools.lru_cache(1024)(_mentioned)


def _pair(first: str, second: str) -> str:
    first = clipped(first, KEY_CHARACTERS).replace(SEPARATOR, r"\x1f")
    return f"{first}{SEPARATOR}{clipped(second, KEY_CHARACTERS)}"


def _of_login(record: Record) -> Iterator[Sighting]:
    kind = "fingerprint" if record["password"] is None else "password"
    proof = record["fingerprint"] or record["password"] or ""
    worked = record["eventid"] == events.LoginSucceeded.eventid
    yield Sighting(kind, _pair(record["username"], proof), marked=worked)


def _of_line(record: Record) -> Iterator[Sighting]:
    if record["eventid"] == events.CommandInput.eventid:
        yield Sighting("command", clipped(record["input"], KEY_CHARACTERS))
    yield from _mentioned_in_line(record["input"])


def _of_programs(record: Record) -> Iterator[Sighting]:
    for line in record["programs"]:
        yield from _mentioned_in_line(line)


def _of_file(record: Record) -> Iterator[Sighting]:
    url, path = record.get("url") or "", clipped(record["destfile"], KEY_CHARACTERS)
    is_brought = record["eventid"] == events.FileUploaded.eventid or url or path == STDIN
    is_trivial = not is_brought and 0 < (record["size"] or 0) < TRIVIAL_BYTES
    yield Sighting("file", record["shasum"], path, bool(record["outfile"]), is_trivial)
    yield Sighting("sha256" if is_brought else "sha256_written", record["shasum"])
    yield Sighting("url", url[:VALUE_CHARACTERS])


def _of_binary(record: Record) -> Iterator[Sighting]:
    yield Sighting("sha256", record["shasum"])
    yield from _mentioned(" ".join(record["arguments"]))


def _of_verdict(record: Record) -> Iterator[Sighting]:
    if record["verdict"] != "benign":
        reason = clipped(record["reason"], KEY_CHARACTERS)
        yield Sighting("injection", _pair(record["verdict"], record["input"]), reason)


def _of_key(record: Record) -> Iterator[Sighting]:
    """A hop offers the farm's own."""
    yield Sighting("ssh_key", record["key"][:VALUE_CHARACTERS], is_trivial=bool(record["root"]))


def _of_attempt(record: Record) -> Iterator[Sighting]:
    yield Sighting("host", record["host"].lower())


def _of_forward(record: Record) -> Iterator[Sighting]:
    yield Sighting("forward", _pair(record["dst_ip"], str(record["dst_port"])))


def _of_bait_use(record: Record) -> Iterator[Sighting]:
    theft = _pair(record["path"], record["read_by"])
    yield Sighting("bait_used", theft, record["service"], record["accepted"])


def _field(kind: str, name: str, characters: int) -> Callable[[Record], Iterator[Sighting]]:
    return lambda record: iter([Sighting(kind, record[name][:characters])])


_FINDERS: dict[type[events.Event], Callable[[Record], Iterator[Sighting]]] = {
    events.LoginSucceeded: _of_login,
    events.LoginFailed: _of_login,
    events.CommandInput: _of_line,
    events.ProgramInput: _of_line,
    events.CommandEffects: _of_programs,
    events.FileUploaded: _of_file,
    events.FileDownloaded: _of_file,
    events.BinaryRun: _of_binary,
    events.GuardVerdict: _of_verdict,
    events.CommandFailed: _field("missing", "input", KEY_CHARACTERS),
    events.BaitRead: _field("bait", "path", KEY_CHARACTERS),
    events.ClientKex: _field("hassh", "hassh", VALUE_CHARACTERS),
    events.ClientKey: _of_key,
    events.DownloadFailed: _field("url", "url", VALUE_CHARACTERS),
    events.NetworkAttempt: _of_attempt,
    events.ForwardRequested: _of_forward,
    events.BaitUsed: _of_bait_use,
}
SIGHTED = frozenset(_FINDERS)
