"""Deciding which events are worth a person's attention now."""

import time
import urllib.parse
from collections import Counter
from collections.abc import Callable
from typing import Any

from cachetools import LRUCache, TTLCache

from shellgames import events
from shellgames.analysis.behaviour import SIGNS, Behaviour
from shellgames.log_format import Record
from shellgames.shares import network_of
from shellgames.token_bucket import TokenBucket
from ssh_gateway.records.event_log import source_in
from ssh_gateway.sinks.settings import AlertSettings, Cause

FORMAT = 1
REMEMBERED_ALERTS = 1 << 14
PATH_CHARACTERS = 256
_ORIGIN = ("timestamp", "sensor", "session", "stay", "src_ip", "dst_ip")


class Alerts:
    """Each kind has a rate of its own, so that bots which read bait cannot hide a human.

    Half of it is kept for networks that have not alerted in the last minute.
    """

    def __init__(self, settings: AlertSettings, send: Callable[[dict[str, Any]], None]) -> None:
        self._send = send
        rate = settings.per_minute
        causes: set[Cause] = {*settings.on}
        if "bait" in causes:
            causes.add("bait_used")
        self._buckets = {cause: TokenBucket(rate, rate / 60) for cause in causes}
        # By connection, and None once it has alerted. A flood's `Closed` events may never come.
        self._terminals: LRUCache[str, Behaviour | None] = LRUCache(REMEMBERED_ALERTS)
        self._raised: TTLCache[tuple[Cause, str], None] = TTLCache(
            REMEMBERED_ALERTS, settings.quiet_s, time.monotonic
        )
        self._recent: TTLCache[tuple[Cause, str], None] = TTLCache(
            REMEMBERED_ALERTS, 60, time.monotonic
        )
        self._reserve = rate // 2
        self._held_back: Counter[Cause] = Counter()

    def observe(self, record: Record) -> None:
        kind, session = events.CATALOGUE[record["eventid"]], record["session"]
        if kind is events.BaitRead:
            path = record["path"][:PATH_CHARACTERS]
            # A visitor can rename bait, and chat programs obey markup such as <!channel>.
            self._raise("bait", record, f"Bait was read: `{urllib.parse.quote(path)}`", path=path)
        elif kind is events.BaitUsed:
            theft = {name: record[name] for name in ("read_by", "read_on", "read_at", "read_in")}
            path = record["path"][:PATH_CHARACTERS]
            headline = (
                f"Bait was used: the {record['kind']} that {record['read_by']} read in "
                f"`{urllib.parse.quote(path)}` at {record['read_at']}"
            )
            self._raise("bait_used", record, headline, path=path, **theft)
        elif kind is events.ClientSize:
            self._terminals.setdefault(session, Behaviour())
        elif kind is events.Closed:
            self._terminals.pop(session, None)
        elif behaviour := self._terminals.get(session):
            behaviour.observe(time.monotonic(), kind, record)
            if behaviour.visitor == "person":
                self._terminals[session] = None
                reasons = "; ".join(SIGNS[sign] for sign in behaviour.signs)
                self._raise("human", record, f"A likely human: {reasons}", signs=behaviour.signs)

    def _raise(self, cause: Cause, record: Record, headline: str, **details: object) -> None:
        key = cause, record["stay"]
        if key in self._raised or cause not in self._buckets:
            return
        bucket, network = self._buckets[cause], (cause, network_of(source_in(record) or ""))
        if (network in self._recent and bucket.left() < self._reserve + 1) or not bucket.take():
            self._held_back[cause] += 1
            return
        self._raised[key] = self._recent[network] = None
        text = (
            f"{headline}. From {record['src_ip']} to {record['dst_ip']}, on {record['sensor']}. "
            f"See `shellgames show {record['session']}`."
        )
        if held_back := self._held_back.pop(cause, 0):
            text += f" Held back before this one, by the limit on their rate: {held_back}."
        origin = {name: record[name] for name in _ORIGIN}
        alert = {"kind": cause, **origin, **details, "held_back": held_back}
        self._send({"format": FORMAT, "text": text, "alert": alert})
