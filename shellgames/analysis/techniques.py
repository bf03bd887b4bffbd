"""ATT&CK techniques, found from what a connection did and never from what it typed.

A rule is patterns over effects. The shell has expanded every word by then, so a disguise changes
nothing, and a mention is no effect.
"""

import functools
import hashlib
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

import msgspec

from shellgames import events
from shellgames.analysis.connections import DEPTHS, Connection
from shellgames.analysis.effects import EFFECTS, Kind
from shellgames.errors import OperatorError
from shellgames.log_format import Record

SHIPPED = Path(__file__).with_suffix(".toml")
RULES_DIRECTORY = "rules"  # in the data directory
EFFECT_CHARACTERS = 1024
_ID = re.compile(r"T\d{4}(?:\.\d{3})?")

_OF_FILES = ("written", "replaced", "attributes", "removed")
Patterns: TypeAlias = str | list[str]
TACTICS = (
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
)


class Rule(msgspec.Struct, forbid_unknown_fields=True):
    """It applies to an effect that one of its patterns finds, and none of `unless`."""

    id: str
    name: str
    tactic: str
    ran: Patterns = []
    succeeded: Patterns = []
    read: Patterns = []
    written: Patterns = []
    replaced: Patterns = []
    attributes: Patterns = []
    removed: Patterns = []
    changed: Patterns = []
    reached: Patterns = []
    event: Patterns = []
    unless: Patterns = []
    unless_changed: Patterns = []  # `useradd` and `apt` write files that mean nothing by themselves

    def __post_init__(self) -> None:
        self.id, self.tactic = self.id.strip().upper(), "-".join(self.tactic.lower().split())
        if not _ID.fullmatch(self.id):
            raise ValueError(f"{self.id!r} is no ATT&CK id; write it as T1053 or T1053.003")
        if self.tactic not in TACTICS:
            raise ValueError(f"{self.tactic!r} is no tactic; they are {', '.join(TACTICS)}")
        if not any(self.listed(kind) for kind in get_args(Kind)):
            raise ValueError(f"it has no pattern; give one of {', '.join(get_args(Kind))}")

    def listed(self, key: str) -> list[str]:
        value = getattr(self, key)
        return [value] if isinstance(value, str) else [*value]


class _RuleFile(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1] = 1
    technique: list[Any] = []


class Rules:
    """Ours, and those in each data directory's `rules/*.toml`. Each part is loaded when needed."""

    def __init__(self, data_dirs: Sequence[Path] = ()) -> None:
        own = (path for each in data_dirs for path in sorted((each / RULES_DIRECTORY).glob("*")))
        paths = [SHIPPED, *(path for path in own if path.suffix.lower() == ".toml")]
        try:
            self._files = {path: path.read_bytes() for path in paths}
        except OSError as error:
            raise OperatorError(f"cannot read {error.filename}: {error.strerror}") from None
        self.digest = hashlib.sha256(b"\0".join(self._files.values())).hexdigest()
        self._patterns = functools.cache(self._compile)
        self._found = functools.lru_cache(50_000)(self._find)

    @functools.cached_property
    def _rules(self) -> list[Rule]:
        return [rule for path, content in self._files.items() for rule in _parse(path, content)]

    @functools.cached_property
    def by_id(self) -> dict[str, Rule]:
        return {rule.id: rule for rule in reversed(self._rules)}

    def check(self) -> None:
        for path, content in self._files.items():
            for rule in _parse(path, content):
                keys = (*get_args(Kind), "unless")
                for pattern in (each for key in keys for each in rule.listed(key)):
                    try:
                        re.compile(pattern)
                    except (re.error, OverflowError) as error:
                        raise OperatorError(
                            f"{path}: {rule.id}: {pattern!r} is no regular expression: {error}"
                        ) from None

    def depth(self, technique: str) -> int:
        tactic = self.by_id[technique].tactic
        return next((n for n, (_, tactics) in enumerate(DEPTHS) if tactic in tactics), 0)

    def found_in(
        self, kind: type[events.Event], record: Record, connection: Connection
    ) -> Iterator[tuple[str, str]]:
        """Yield the id of each technique that an event shows, with the effect that shows it."""
        for effect, text in EFFECTS[kind](record):
            if effect == "removed" and text in connection.brought:
                effect, text = "event", f"removed-own {text}"
            for rule in self._found(effect, text[:EFFECT_CHARACTERS]):
                excuses = (*rule.listed("unless_changed"),) if effect in _OF_FILES else ()
                if not (excuses and any(each.startswith(excuses) for each in connection.changes)):
                    yield rule.id, f"{effect} {text}"

    def _compile(self, kind: Kind) -> list[tuple[re.Pattern[str], Rule]]:
        return [(re.compile(each), rule) for rule in self._rules for each in rule.listed(kind)]

    def _find(self, kind: Kind, text: str) -> list[Rule]:
        found = {id(rule): rule for pattern, rule in self._patterns(kind) if pattern.search(text)}
        return [
            rule
            for rule in found.values()
            if not any(re.search(each, text) for each in rule.listed("unless"))
        ]


@functools.lru_cache(64)
def _parse(path: Path, content: bytes) -> list[Rule]:
    try:
        tables = msgspec.convert(tomllib.loads(content.decode("utf-8-sig")), _RuleFile).technique
    except UnicodeDecodeError:
        raise OperatorError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise OperatorError(f"{path} is not valid TOML: {error}") from None
    except msgspec.ValidationError as error:
        raise OperatorError(f"{path}: {error}; start each rule with [[technique]]") from None
    rules = []
    for number, table in enumerate(tables, 1):
        try:
            rules.append(msgspec.convert(table, Rule))
        except msgspec.ValidationError as error:
            keys = f"; it may have {', '.join(Rule.__struct_fields__)}" * ("unknown" in str(error))
            raise OperatorError(f"{path}: technique {number}: {error}{keys}") from None
    return rules
