"""Draws a model's download and conversion on the operator's terminal."""

import sys
from typing import TYPE_CHECKING, NoReturn

from shellgames.backends.contract import Progress

if TYPE_CHECKING:
    from tqdm import tqdm

REDRAW_IN_LOG_SECONDS = 10.0


class ProgressBar:
    def __init__(self) -> None:
        self._bar: tqdm[NoReturn] | None = None
        self._last: Progress | None = None

    def show(self, progress: Progress) -> None:
        from tqdm import tqdm

        if progress == self._last:
            return
        if self._bar is None or (self._last and self._last.step != progress.step):
            self.close()
            self._bar = tqdm(
                desc=progress.step,
                total=progress.total_bytes,
                position=0,
                unit="B",
                unit_scale=True,
                mininterval=0.1 if sys.stderr.isatty() else REDRAW_IN_LOG_SECONDS,
            )
        self._last = progress
        self._bar.update(progress.done_bytes - self._bar.n)
        if progress.total_bytes is not None and progress.done_bytes >= progress.total_bytes:
            self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
