"""ATT&CK techniques, found from what a connection did and never from what it typed.

Each event is reduced to effects: a kind and one line of text. A rule is patterns over those. The
shell has expanded every word by then, so a disguise changes nothing, and a mention is no effect.
"""

import functools
import hashlib
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal, TypeAlias, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from shellgames import events
from shellgames.analysis.connections import DEPTHS, Connection
from shellgames.log_format import STDIN, Record
from shellgames.settings import OperatorError

RULES_DIRECTORY = "rules"  # in the data directory
EFFECT_CHARACTERS = 1024
_ID = re.compile(r"T\d{4}(?:\.\d{3})?")
_ABOUT_ITSELF = re.compile(r"\S+ (?:--help|--version|-V)")

Kind: TypeAlias = Literal[
    "ran", "succeeded", "read", "written", "attributes", "removed", "changed", "reached", "event"
]
Patterns: TypeAlias = Annotated[
    tuple[re.Pattern[str], ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)
]
Tactic: TypeAlias = Annotated[
    Literal[
        "reconnaissance",
        "resource-development",
        "initial-access",
        "execution",
        "persistence",
        "privilege-escalation",
        "defense-evasion",
        "credential-access",
        "discovery",
        "lateral-movement",
        "collection",
        "command-and-control",
        "exfiltration",
        "impact",
    ],
    BeforeValidator(lambda name: "-".join(str(name).lower().split())),
]


class Rule(BaseModel):
    """It applies to an effect that one of its patterns finds, and none of `unless`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    id: Annotated[str, BeforeValidator(lambda text: str(text).strip().upper())]
    name: str
    tactic: Tactic
    ran: Patterns = ()
    succeeded: Patterns = ()
    read: Patterns = ()
    written: Patterns = ()
    attributes: Patterns = ()
    removed: Patterns = ()
    changed: Patterns = ()
    reached: Patterns = ()
    event: Patterns = ()
    unless: Patterns = ()
    unless_changed: str = ""  # `useradd` and `apt` write files that mean nothing by themselves


class _RuleFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    technique: list[Rule] = []


class Rules:
    """Ours, and those in each data directory's `rules/*.toml`."""

    def __init__(self, data_dirs: Sequence[Path] = ()) -> None:
        own = (path for each in data_dirs for path in sorted((each / RULES_DIRECTORY).glob("*")))
        texts = {"the shipped rules": files(__package__).joinpath("techniques.toml").read_bytes()}
        try:
            texts |= {
                str(path): path.read_bytes() for path in own if path.suffix.lower() == ".toml"
            }
        except OSError as error:
            raise OperatorError(f"cannot read {error.filename}: {error.strerror}") from None
        self.digest = hashlib.sha256(b"\0".join(texts.values())).hexdigest()
        self._texts = texts
        self._found = functools.lru_cache(50_000)(self._find)

    @functools.cached_property
    def _rules(self) -> list[Rule]:
        return [rule for origin, text in self._texts.items() for rule in _parse(origin, text)]

    @functools.cached_property
    def by_id(self) -> dict[str, Rule]:
        return {rule.id: rule for rule in reversed(self._rules)}

    def depth(self, technique: str) -> int:
        tactic = self.by_id[technique].tactic
        return next((n for n, (_, tactics) in enumerate(DEPTHS) if tactic in tactics), 0)

    def found_in(
        self, kind: type[events.Event], record: Record, connection: Connection
    ) -> Iterator[tuple[str, str]]:
        """Yield the id of each technique that an event shows, with the effect that shows it."""
        for effect, text in _EFFECTS[kind](record) if kind in _EFFECTS else ():
            text = text[:EFFECT_CHARACTERS]
            if effect == "removed" and text in connection.brought:
                effect, text = "event", f"removed-own {text}"
            for rule in self._found(effect, text):
                if not (effect == "written" and rule.unless_changed in connection.changes):
                    yield rule.id, f"{effect} {text}"

    def _find(self, kind: Kind, text: str) -> list[Rule]:
        return [
            rule
            for rule in self._rules
            if any(each.search(text) for each in getattr(rule, kind))
            and not any(each.search(text) for each in rule.unless)
        ]


def _parse(origin: str, content: bytes) -> list[Rule]:
    try:
        rules = _RuleFile.model_validate(tomllib.loads(content.decode("utf-8-sig"))).technique
    except UnicodeDecodeError:
        raise OperatorError(f"{origin} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise OperatorError(f"{origin} is not valid TOML: {error}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        place = " ".join(
            str(part + 1 if isinstance(part, int) else part) for part in problem["loc"]
        )
        keys = ", ".join(["id", "name", "tactic", *get_args(Kind), "unless", "unless_changed"])
        hint = f"; a [[technique]] has {keys}" * (problem["type"] == "extra_forbidden")
        raise OperatorError(f"{origin}: {place}: {problem['msg']}{hint}") from None
    if wrong := next((rule.id for rule in rules if not _ID.fullmatch(rule.id)), None):
        raise OperatorError(f"{origin}: {wrong!r} is no ATT&CK id; write it as T1053 or T1053.003")
    return rules


Effects: TypeAlias = Iterator[tuple[Kind, str]]


def _of_programs(record: Record) -> Effects:
    failed = {*record["failed"]}
    for line in record["programs"]:
        if not _ABOUT_ITSELF.fullmatch(line):
            yield "ran", line
            if line not in failed:
                yield "succeeded", line
    yield from (("read", path) for path in record["read"])


def _of_files(record: Record) -> Effects:
    kinds: dict[str, Kind] = {"attributes": "attributes", "removed": "removed"}
    return ((kinds.get(change, "written"), path) for path, change in record["files"].items())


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


def _of_login(record: Record) -> Effects:
    if record["root"]:
        yield "event", f"hop {record['dst_ip']}"


_EFFECTS: dict[type[events.Event], Callable[[Record], Effects]] = {
    events.CommandEffects: _of_programs,
    events.StateChanged: _of_files,
    events.FileDownloaded: _of_download,
    events.BinaryRun: _of_binary,
    events.LoginSucceeded: _of_login,
    events.MachineChanged: _one("changed", "{kind} {name} {change}"),
    events.NetworkAttempt: _one("reached", "{program} {host} {port}"),
    events.BaitRead: _one("event", "bait-read {path}"),
    events.BaitUsed: _one("event", "bait-used {service} {accepted}"),
    events.DownloadFailed: _one("event", "download {url}"),
    events.FileUploaded: _one("event", "upload {destfile}"),
    events.FileTaken: _one("event", "taken {path}"),
    events.ForwardRequested: _one("event", "forward {dst_ip} {dst_port}"),
    events.ListenRequested: _one("event", "listen {address}"),
}
