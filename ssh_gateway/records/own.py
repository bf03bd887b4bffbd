"""Writing the list of what is the farm's own, which `export indicators` leaves out."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from shellgames.log_format import OWN_FILE
from ssh_gateway.records.disk import FailureReporter, append_to

REMEMBERED = 50_000  # a line that is written twice does no harm


class OwnList:
    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / OWN_FILE
        self._failures = FailureReporter(f"the list {self._path}")
        self._written: set[str] = set()
        with contextlib.suppress(OSError), self._path.open(errors="replace") as file:
            self._written = {line for line in file if not line.startswith("secret ")}

    def add(self, kind: str, values: Iterable[object]) -> None:
        """`kind` is "network", "domain", or "secret" for the digests of passwords and keys."""
        if not (lines := {f"{kind} {value}\n" for value in values} - self._written):
            return
        try:
            append_to(self._path, "".join(sorted(lines)).encode())
        except OSError as error:
            self._failures.report(error)
        else:
            if len(self._written) > REMEMBERED:
                self._written.clear()
            self._written |= lines
