"""Gathers a line's many small reports of what ran and what was read into one event."""

import asyncio
import re
from collections.abc import Callable

from shellgames.events import CommandEffects
from shellgames.kernel.effects import Outcome

BACKGROUND_S = 0.5  # a job that outlasts its line reports this often
ENTRIES = 100
# So that a walk over many files or a long loop hides nothing that follows it, each program keeps
# room for a few of its runs, and so does a file that may hold secrets.
RUNS_OF_ONE_PROGRAM = 8
_SECRET = re.compile(r"shadow|/id_|key|/\.[^/]+$|credentials")


class EffectBuffer:
    def __init__(self, log: Callable[[CommandEffects], None]) -> None:
        self._log = log
        self._programs: dict[str, dict[str, Outcome]] = {}  # by name and line
        self._read: dict[str, None] = {}
        self._timer: asyncio.TimerHandle | None = None

    def add(self, effects: CommandEffects) -> None:
        outcome: Outcome = (
            "running" if effects.running else "failed" if effects.failed else "succeeded"
        )
        for line in effects.programs:
            name = line.partition(" ")[0]
            if name not in self._programs and len(self._programs) >= ENTRIES:
                self.flush()
            runs = self._programs.setdefault(name, {})
            if runs.get(line) != "succeeded" and (line in runs or len(runs) < RUNS_OF_ONE_PROGRAM):
                runs[line] = outcome
        for path in effects.read:
            if len(self._read) < ENTRIES * (2 if _SECRET.search(path) else 1):
                self._read[path] = None
        self._timer = self._timer or asyncio.get_running_loop().call_later(BACKGROUND_S, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        runs = {line: how for each in self._programs.values() for line, how in each.items()}
        read, self._programs, self._read, self._timer = self._read, {}, {}, None
        if runs or read:
            failed = [line for line in runs if runs[line] == "failed"]
            running = [line for line in runs if runs[line] == "running"]
            self._log(CommandEffects([*runs], failed, [*read], running or None))
