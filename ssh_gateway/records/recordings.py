"""Terminal recordings in asciicast version 2."""

import asyncio
import codecs
import hashlib
import json
import time
from collections import OrderedDict
from collections.abc import Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shellgames.events import Event, RecordingClosed
from shellgames.session.protocol import TerminalShape
from shellgames.shares import FairEviction
from shellgames.token_bucket import TokenBucket
from ssh_gateway.records.disk import FailureReporter, append_to, sizes_by_age

DIRECTORY = "recordings"
BURST_BYTES, BYTES_PER_S = 4 << 20, 4 << 10  # of what is shown, and again of what is typed
LEFT_OUT = "\r\n[{:,} bytes are left out of the recording]\r\n"
FLUSH_DELAY_S = 1.0
REMEMBERED_INPUTS = 1 << 14  # for the `duplicate` field
_new_decoder = codecs.getincrementaldecoder("utf-8")


def recordings_of(sessions: Container[str], data_dirs: Iterable[Path]) -> list[Path]:
    """Return the recordings that are left of these connections, the oldest first."""
    paths = (path for each in data_dirs for path in each.glob(f"{DIRECTORY}/*.cast"))
    own = [path for path in paths if path.stem.rpartition("-")[0] in sessions]
    return sorted(own, key=lambda path: path.stat().st_mtime)


class Recordings:
    """The largest holder's oldest make room for new ones. Only one thread touches the disk."""

    def __init__(self, data_dir: Path, quota_mb: float) -> None:
        self._directory = data_dir / DIRECTORY
        self._kept = FairEviction[str](quota_mb * (1 << 20))
        self._inputs: OrderedDict[str, None] = OrderedDict()
        self._failures = FailureReporter(f"recordings in {self._directory}")
        self._worker = ThreadPoolExecutor(1, "recordings")
        self._worker.submit(self._measure)

    @property
    def used_bytes(self) -> int:
        return self._kept.used

    def start(self, name: str, source: str, shape: TerminalShape) -> "Recording | None":
        return Recording(self, f"{name}.cast", source, shape) if self._kept.room else None

    def append(self, name: str, source: str, header: str, lines: str) -> asyncio.Future[int]:
        """Add to a recording, and give its size."""
        return asyncio.wrap_future(self._worker.submit(self._append, name, source, header, lines))

    def is_repeated(self, input_digest: str) -> bool:
        repeated = input_digest in self._inputs
        self._inputs[input_digest] = None
        if len(self._inputs) > REMEMBERED_INPUTS:
            self._inputs.popitem(last=False)
        return repeated

    def close(self) -> None:
        """Wait for the writes so far. A session that is slow to end may still bring more."""
        self._worker.submit(lambda: None).result()

    def _measure(self) -> None:
        for name, size in sizes_by_age(self._directory).items():
            self._kept.put(name, None, size)

    def _append(self, name: str, source: str, header: str, lines: str) -> int:
        size = self._kept.size_of(name)
        data = (lines if size else header + lines).encode()
        try:
            append_to(self._directory / name, data)
            size += len(data)
            self._kept.put(name, source, size)
            for evicted in self._kept.evict():
                (self._directory / evicted).unlink(missing_ok=True)
        except OSError as error:
            self._failures.report(error)
        else:
            self._failures.recovered()
        return size


class Recording:
    def __init__(
        self, recordings: Recordings, name: str, source: str, shape: TerminalShape
    ) -> None:
        header = {"version": 2, "width": shape.columns, "height": shape.rows}
        further = {"timestamp": int(time.time()), "env": {"TERM": shape.term}}
        self._recordings, self._name, self._source = recordings, name, source
        self._header = json.dumps(header | further) + "\n"
        self._started = time.monotonic()
        self._decoders = {kind: _new_decoder("replace") for kind in "ior"}
        self._input_hash = hashlib.sha256()
        self._lines: list[str] = []
        self._credit = {kind: TokenBucket(BURST_BYTES, BYTES_PER_S) for kind in "ior"}
        self._left_out = 0  # of the output, since the last that was recorded
        self._timer: asyncio.TimerHandle | None = None

    def typed(self, data: bytes) -> None:
        self._input_hash.update(data)
        self._add("i", data)

    def shown(self, data: bytes) -> None:
        self._add("o", data)

    def resized(self, columns: int, rows: int) -> None:
        self._add("r", b"%dx%d" % (columns, rows))

    async def close(self) -> Event:
        duration_ms = round((time.monotonic() - self._started) * 1000)
        self._note_gap()
        size = await self._flush()
        digest = self._input_hash.hexdigest()
        repeated = self._recordings.is_repeated(digest)
        return RecordingClosed(f"{DIRECTORY}/{self._name}", size, duration_ms, digest, repeated)

    def _add(self, kind: str, data: bytes) -> None:
        """A flood is cut short, and what the visitor does after it is recorded again."""
        room = max(0, int(self._credit[kind].left()))
        if room >= min(len(data), BYTES_PER_S):
            if kind == "o":
                self._note_gap()
            self._write(kind, self._decoders[kind].decode(data[:room]))
            data = data[room:]
        if kind == "o":
            self._left_out += len(data)

    def _note_gap(self) -> None:
        if self._left_out:
            self._write("o", LEFT_OUT.format(self._left_out))
            self._left_out = 0

    def _write(self, kind: str, text: str) -> None:
        if text:
            line = f'[{time.monotonic() - self._started:.6f}, "{kind}", {json.dumps(text)}]\n'
            self._lines.append(line)
            self._credit[kind].spend(len(line))
            if self._timer is None:
                self._timer = asyncio.get_running_loop().call_later(FLUSH_DELAY_S, self._flush)

    def _flush(self) -> asyncio.Future[int]:
        if self._timer:
            self._timer.cancel()
        lines, self._lines, self._timer = self._lines, [], None
        return self._recordings.append(self._name, self._source, self._header, "".join(lines))
