"""Transcripts that can be shared: every address is replaced by a name that stands for it."""

import dataclasses
import re
from typing import Any

from shellgames.analysis.own import Own
from shellgames.analysis.times import iso_time
from shellgames.analysis.transcript import Command, Transcript

FORMAT = 1
_GROUP = "[0-9a-f]{1,4}"
# Loose on purpose: an address is masked wherever it stands, and a version like 1.2.3.4 with it.
_ADDRESS = re.compile(
    rf"(?:[23f][0-9a-f]{{3}}(?:(?::{_GROUP}){{7}}|(?::{_GROUP}){{0,6}}::"
    rf"(?:{_GROUP}(?::{_GROUP}){{0,5}})?))(?!\.?\d)"
    r"|\d{1,3}(?:\.\d{1,3}){3}"
    r"|(?<![\d:])\d{1,3}(?:-\d{1,3}){3}(?![\d:]|-\d)",  # as in providers' host names
    re.IGNORECASE,
)


class Mask:
    """Names are numbered in the order of their first use, so nothing can be computed from them."""

    def __init__(self, own: Own) -> None:
        self._own = own
        self._numbers: dict[str, dict[str, int]] = {"address": {}, "stay": {}, "sensor": {}}

    def transcript(self, transcript: Transcript) -> dict[str, Any]:
        connection = transcript.connection
        steps = [
            {"type": "command" if isinstance(step, Command) else "note"}
            | dataclasses.asdict(step)
            | {"time": iso_time(step.time)}
            for step in transcript.steps
        ]
        masked = {
            "src_ip": self._name("address", connection.source),
            "dst_ip": self._name("address", connection.decoy),
            "stay": self._name("stay", connection.view),  # a digest, which can be reversed
            "sensor": self._name("sensor", connection.sensor),
        }
        content = connection.as_json() | {"steps": steps, "changed_files": transcript.changed_files}
        return {"format": FORMAT, **self._within(content | masked)}

    def _within(self, value: Any) -> Any:
        if isinstance(value, str):
            return _ADDRESS.sub(self._replace, self._own.masked(value))
        if isinstance(value, list):
            return [self._within(each) for each in value]
        if isinstance(value, dict):
            return {self._within(key): self._within(each) for key, each in value.items()}
        return value

    def _replace(self, match: re.Match[str]) -> str:
        return self._name("address", match[0].lower().replace("-", "."))

    def _name(self, kind: str, value: str) -> str:
        numbers = self._numbers[kind]
        return f"[{kind}-{numbers.setdefault(value, len(numbers) + 1)}]"
