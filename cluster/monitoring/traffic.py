"""Metrics that are counted from the event log. No label's value comes from a visitor."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import get_args, get_type_hints

from prometheus_client import Histogram
from prometheus_client.core import Metric

from cluster.monitoring.figures import family
from shellgames.events import (
    CATALOGUE,
    CacheLookup,
    CommandFinished,
    Event,
    GuardVerdict,
    ModelCalled,
    Route,
)
from shellgames.log_format import Record

ROUTES: tuple[Route, ...] = get_args(Route)
BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 45, 90)


class Traffic:
    """Counts in plain dictionaries, which cost a fraction of the library's locked counters."""

    def __init__(self) -> None:
        self.events = Counter(dict.fromkeys(CATALOGUE, 0))
        self.programs = Counter[str](dict.fromkeys(ROUTES, 0))
        self.lookups = _zero_for_each(CacheLookup, "result")
        self.verdicts = _zero_for_each(GuardVerdict, "verdict")
        self._lines = _histogram("command", "A command line's time, by its slowest route.", "route")
        self._line_by_route = {route: self._lines.labels(route) for route in ROUTES}
        self._model_calls = _histogram("model_call", "An answered model call's time.", "role")
        self._model_calls.labels("generator")
        self._details: dict[str, Callable[[Record], None]] = {
            CommandFinished.eventid: self._count_line,
            ModelCalled.eventid: self._count_model_call,
            CacheLookup.eventid: lambda record: self.lookups.update([record["result"]]),
            GuardVerdict.eventid: lambda record: self.verdicts.update([record["verdict"]]),
        }

    def count(self, record: Record) -> None:
        self.events[record["eventid"]] += 1
        if count_details := self._details.get(record["eventid"]):
            count_details(record)

    def collect(self) -> Iterator[Metric]:
        yield _counters("logged_events", "Events, by kind.", "eventid", self.events)
        yield _counters("programs", "Programs that command lines ran.", "route", self.programs)
        yield _counters("cache_lookups", "Answers asked of the cache.", "result", self.lookups)
        yield _counters("guard_verdicts", "The guard's verdicts.", "verdict", self.verdicts)
        yield from self._lines.collect()
        yield from self._model_calls.collect()

    def _count_line(self, record: Record) -> None:
        slowest: Route = "exact"
        for route in (each["route"] for each in record["routes"]):
            self.programs[route] += 1
            if route != "exact" and slowest != "generator":
                slowest = route
        self._line_by_route[slowest].observe(record["duration_ms"] / 1000)

    def _count_model_call(self, record: Record) -> None:
        if record["outcome"] == "ok":
            self._model_calls.labels(record["role"]).observe(record["duration_ms"] / 1000)


def _zero_for_each(event: type[Event], field: str) -> Counter[str]:
    """A series that appears with its first count would hide that count from `rate`."""
    return Counter(dict.fromkeys(get_args(get_type_hints(event)[field]), 0))


def _histogram(name: str, meaning: str, label: str) -> Histogram:
    full_name = f"shellgames_{name}_duration_seconds"
    return Histogram(full_name, meaning, [label], buckets=BUCKETS_S, registry=None)


def _counters(name: str, meaning: str, label: str, counts: Counter[str]) -> Metric:
    return family(f"{name}_total", meaning, [label], {(key,): n for key, n in counts.items()})
