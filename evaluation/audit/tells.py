"""What an audit finds, and how it is printed."""

import textwrap
from collections.abc import Iterator
from typing import Literal, get_args

from pydantic import BaseModel

Likelihood = Literal["likely", "possible", "unlikely"]
SHOWN_EVIDENCE = 6
EVIDENCE_CHARS = 200


class Check(BaseModel):
    name: str
    likelihood: Likelihood
    problem: str
    remedy: str


class Tell(Check):
    """A check that failed."""

    evidence: list[str]


class Report(BaseModel):
    subject: str
    passed: list[str] = []
    skipped: dict[str, str] = {}  # the reason, by what was not judged
    tells: list[Tell] = []  # the likeliest first

    def add(self, check: Check, evidence: list[str]) -> None:
        if not evidence:
            self.passed.append(check.name)
            return
        about = check.model_dump(include=set(Check.model_fields))
        self.tells.append(Tell(**about, evidence=[*dict.fromkeys(evidence)]))
        self.tells.sort(key=lambda tell: get_args(Likelihood).index(tell.likelihood))

    @property
    def fails(self) -> bool:
        return any(tell.likelihood != "unlikely" for tell in self.tells)

    def lines(self) -> Iterator[str]:
        total = len(self.passed) + len(self.tells)
        yield f"{self.subject}: {len(self.passed)} of {total} checks passed"
        for number, tell in enumerate(self.tells, 1):
            yield f"\n{number:>2}. {tell.likelihood}: {tell.problem} [{tell.name}]"
            yield from (f"      {_inert(line)}" for line in tell.evidence[:SHOWN_EVIDENCE])
            if more := len(tell.evidence[SHOWN_EVIDENCE:]):
                yield f"      and {more} more, which --json lists"
            yield textwrap.fill(
                f"Remedy: {tell.remedy}", 100, initial_indent="    ", subsequent_indent="    "
            )
        for reason in dict.fromkeys(self.skipped.values()):
            names = "; ".join(name for name, why in self.skipped.items() if why == reason)
            yield f"\nNot judged, since {reason}: {_inert(names)}"


def _inert(text: str) -> str:
    shown = "".join(each if each.isprintable() else " " for each in text)
    return shown if len(shown) <= EVIDENCE_CHARS else f"{shown[:EVIDENCE_CHARS]}..."
