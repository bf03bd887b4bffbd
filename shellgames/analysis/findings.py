"""All that the report says, gathered in one pass and in bounded memory."""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator

from shellgames import events
from shellgames.analysis.activity import Activity
from shellgames.analysis.campaigns import Campaigns
from shellgames.analysis.entries import Entry
from shellgames.analysis.indicators import urls_in
from shellgames.analysis.inert import clipped
from shellgames.analysis.sessions import Session, summarize
from shellgames.analysis.tally import OncePerSession, Tally
from shellgames.log_format import Record

HUMANS = 50  # the newest
SENSORS = 20
KEY_CHARACTERS = 300
_SERIES = {
    events.Connected: "Connections",
    events.LoginSucceeded: "Logins",
    events.CommandInput: "Commands",
}


class Findings:
    """A key of two parts has NUL between them, which `_pair` keeps out of the first."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.counts: Counter[type[events.Event]] = Counter()
        self.sensors: set[str] = set()
        self.activity = Activity(*_SERIES.values())
        self.sources, self.decoys, self.clients = Tally(), Tally(), Tally()
        self.passwords, self.keys = Tally(), Tally()
        self.commands, self.missing = Tally(), Tally()
        self.files, self.urls, self.forwards = Tally(), Tally(), Tally()
        self.bait, self.injections = Tally(), Tally()
        self.human_count = 0
        self._humans: list[tuple[float, int, Session]] = []
        self._once = OncePerSession()
        self._order = itertools.count()
        campaigns = Campaigns()
        for session in summarize(self._counted(entries)):
            self._add_session(session)
            if not session.likely_human:
                campaigns.add(session)
        self.campaigns = campaigns.finish()
        self.campaigns_are_exact = campaigns.is_exact

    @property
    def humans(self) -> list[Session]:
        return [session for *_, session in sorted(self._humans, reverse=True)]

    def _counted(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        activity = self.activity
        for entry in entries:
            time, kind, record = entry
            self.counts[kind] += 1
            if not activity.first <= time <= activity.last:
                activity.cover(time)
            if kind in _SERIES:
                activity.add(_SERIES[kind], time)
            if count := _COUNTERS.get(kind):
                count(self, time, record)
            yield entry

    def _add_session(self, session: Session) -> None:
        if len(self.sensors) < SENSORS:
            self.sensors.add(session.sensor)
        for tally, key in (
            (self.sources, session.source),
            (self.decoys, session.decoy),
            (self.clients, session.client),
        ):
            if key:
                tally.add(key, session.end, session.id, marked=session.got_in)
        if session.likely_human:
            self.human_count += 1
            heapq.heappush(self._humans, (session.start, next(self._order), session))
            if len(self._humans) > HUMANS:
                heapq.heappop(self._humans)

    def _add_login(self, time: float, record: Record) -> None:
        password = record["password"]
        tally = self.keys if password is None else self.passwords
        key = _pair(record["username"], record["fingerprint"] or password or "")
        succeeded = record["eventid"] == events.LoginSucceeded.eventid
        tally.add(key, time, record["session"], marked=succeeded)

    def _add_command(self, time: float, record: Record) -> None:
        self.commands.add(clipped(record["input"], KEY_CHARACTERS), time, record["session"])
        self._add_mentions(time, record)

    def _add_mentions(self, time: float, record: Record) -> None:
        for url in urls_in(record["input"]):
            self._add_once(self.urls, url, time, record)

    def _add_missing(self, time: float, record: Record) -> None:
        self.missing.add(clipped(record["input"], KEY_CHARACTERS), time, record["session"])

    def _add_file(self, time: float, record: Record) -> None:
        path = clipped(record["destfile"], KEY_CHARACTERS)
        kept = bool(record["outfile"])
        self.files.add(record["shasum"], time, record["session"], marked=kept, detail=path)
        self._add_url(time, record)

    def _add_url(self, time: float, record: Record) -> None:
        if url := record.get("url"):
            self._add_once(self.urls, url, time, record)

    def _add_forward(self, time: float, record: Record) -> None:
        target = _pair(record["dst_ip"], str(record["dst_port"]))
        self.forwards.add(target, time, record["session"])

    def _add_bait(self, time: float, record: Record) -> None:
        self._add_once(self.bait, record["path"], time, record)

    def _add_verdict(self, time: float, record: Record) -> None:
        if record["verdict"] != "benign":
            key = _pair(record["verdict"], record["input"])
            reason = clipped(record["reason"], KEY_CHARACTERS)
            self.injections.add(key, time, record["session"], detail=reason)

    def _add_once(self, tally: Tally, text: str, time: float, record: Record) -> None:
        if self._once.is_new(record["session"], key := clipped(text, KEY_CHARACTERS)):
            tally.add(key, time, record["session"])


_COUNTERS = {
    events.LoginSucceeded: Findings._add_login,
    events.LoginFailed: Findings._add_login,
    events.CommandInput: Findings._add_command,
    events.ProgramInput: Findings._add_mentions,
    events.CommandFailed: Findings._add_missing,
    events.FileUploaded: Findings._add_file,
    events.FileDownloaded: Findings._add_file,
    events.DownloadFailed: Findings._add_url,
    events.ForwardRequested: Findings._add_forward,
    events.BaitRead: Findings._add_bait,
    events.GuardVerdict: Findings._add_verdict,
}


def _pair(first: str, second: str) -> str:
    first = clipped(first, KEY_CHARACTERS).replace("\0", r"\x00")
    return f"{first}\0{clipped(second, KEY_CHARACTERS)}"
