"""Choosing sessions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shellgames.addresses import Network, parse_address
from shellgames.analysis.logs import Logs, Period
from shellgames.analysis.sessions import Session, summarize
from shellgames.events import CommandInput

MARKS: dict[str, Callable[[Session], object]] = {
    "human": lambda session: session.likely_human,
    "bait": lambda session: session.bait_reads,
    "injection": lambda session: session.injections,
    "file": lambda session: session.files,
    "url": lambda session: session.urls,
}


def marks_of(session: Session) -> list[str]:
    return [mark for mark, applies in MARKS.items() if applies(session)]


def is_within(address: str, networks: Sequence[Network]) -> bool:
    """With no networks, every address is."""
    try:
        return not networks or any(parse_address(address) in each for each in networks)
    except ValueError:
        return False


@dataclass(frozen=True)
class Selection:
    """A session must meet every condition that is set."""

    period: Period
    sources: Sequence[Network]
    decoys: Sequence[Network]
    user: str | None
    command: str | None  # a part of a line that was entered
    marks: Sequence[str]
    without_login: bool

    def apply(self, logs: Logs) -> list[Session]:
        """Return the sessions in the order of their starts."""
        entered = {
            record["session"]
            for _, kind, record in (logs.entries(_is_input) if self.command else ())
            if kind is CommandInput and self.command in record["input"]
        }
        chosen = []
        for session in summarize(logs.entries()):
            if self._takes(session) and (not self.command or session.id in entered):
                del session.opening[1:]  # a list shows no more, and may be long
                chosen.append(session)
        return sorted(chosen, key=lambda session: session.start)

    def _takes(self, session: Session) -> bool:
        return (
            (session.got_in or self.without_login)
            and self.period.meets(session.start, session.end)
            and self.user in (None, session.username)
            and all(MARKS[mark](session) for mark in self.marks)
            and is_within(session.source, self.sources)
            and is_within(session.decoy, self.decoys)
        )


def _is_input(line: bytes) -> bool:
    return CommandInput.eventid.encode() in line
