"""When a timer unit elapses."""

import contextlib
import math

from shellgames.memory.machine import Machine
from shellgames.timeline.schedules import Schedule, calendar_schedule, span_s
from shellgames.timeline.units import Unit

SETTINGS = 8  # of each kind
SHORTEST_PERIOD_S = 1


class Timer:
    def __init__(self, unit: Unit, machine: Machine, booted: float, activated: float) -> None:
        def spans(*keys: str) -> list[float]:
            found = (span_s(each.value) for key in keys for each in unit.all(key)[:SETTINGS])
            return [span for span in found if span is not None]

        self._name, self._decoy, self._activated = unit.name, machine.decoy, activated
        self._schedules: list[Schedule] = []
        for setting in unit.all("OnCalendar")[:SETTINGS]:
            with contextlib.suppress(ValueError):
                self._schedules.append(calendar_schedule(setting.value))
        self._spread_s = int(max(spans("RandomizedDelaySec"), default=0))
        self._once = [max(booted + s, activated + 0.01) for s in spans("OnBootSec", "OnStartupSec")]
        self._once += [activated + max(span, 0.01) for span in spans("OnActiveSec")]
        periods = spans("OnUnitActiveSec", "OnUnitInactiveSec")
        self._period_s = max(min(periods), SHORTEST_PERIOD_S) if periods else 0
        self.is_valid = bool(self._schedules or self._once or periods)

    def after(self, moment: float) -> float | None:
        moment = max(moment, self._activated)
        moments = [*self._once, *self._repeats_around(moment)]
        for schedule in self._schedules:
            due = schedule.after(moment - self._spread_s)
            for _ in range(SETTINGS):
                if due and self._delayed(due) <= moment:
                    due = schedule.after(due)
            if due and self._delayed(due) <= moment:
                due = schedule.after(moment)
            moments += [self._delayed(due)] if due else []
        return min((each for each in moments if each > moment), default=None)

    def before(self, moment: float) -> float | None:
        moments = [*self._once, *self._repeats_around(moment)]
        for schedule in self._schedules:
            for due in (schedule.before(moment), schedule.before(moment - self._spread_s)):
                moments += [self._delayed(due)] if due else []
        return max((each for each in moments if self._activated < each <= moment), default=None)

    def _repeats_around(self, moment: float) -> list[float]:
        if not self._period_s:
            return []
        first = min(self._once, default=self._activated)
        count = max(0, math.floor((moment - first) / self._period_s))
        return [first + (count + more) * self._period_s for more in (0, 1, 2)]

    def _delayed(self, due: int) -> float:
        return due + self._decoy.number(f"{self._name} {due}", 0, self._spread_s * 1000) / 1000
