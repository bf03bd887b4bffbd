"""Erasing one source from a data directory, so that not even free space in its files has it."""

import asyncio
import contextlib
import gzip
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from shellgames.addresses import is_within, parse_network
from shellgames.analysis.logs import UNREADABLE, Logs, kept_copy, open_log
from shellgames.errors import OperatorError
from ssh_gateway.records.event_log import to_json
from ssh_gateway.records.recordings import DIRECTORY as RECORDINGS
from ssh_gateway.records.recordings import recordings_of
from ssh_gateway.store.contents import UNUSED
from ssh_gateway.store.database import Database, StoreError, Transaction

FORGOTTEN = "forgotten"
_ESCAPE = re.compile(r"\\(?:u[0-9a-f]{4}|[a-z])")  # of JSON, which may end in a digit
_OURS = ("dst_ip", "via", "sensor")  # on loopback, a decoy has its visitor's address
_IPV4 = r"(?<![0-9.]){}(?!\.?[0-9])"
_IPV6 = r"(?i)(?<![0-9a-f:])(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4}(?:/64)?"


async def forget(
    source: str,
    data_dir: Path,
    store: Database | None,
    flush_log: Callable[[], None] = lambda: None,
) -> dict[str, int]:
    """Return how much was erased. The source must have no connection and no loaded view."""
    from shellgames.analysis.index.database import erase_source

    logs, eraser = Logs(data_dir), _Eraser(source)
    try:
        views = await _from_store(store, source) if store else 0
        done: set[Path] = set()
        while paths := [path for path in logs.paths() if path not in done]:  # one may be rotated
            flush_log()
            await eraser.rewrite(paths[0], flush_log)
            done.add(paths[0])
        recordings = await asyncio.to_thread(recordings_of, eraser.connections, [data_dir])
        captures = await asyncio.to_thread(eraser.telling_captures, logs)
        for path in [*recordings, *captures, *_drafts_of(source, data_dir)]:
            path.unlink(missing_ok=True)
        for path in await asyncio.to_thread(eraser.recordings_that_name_it, data_dir):
            await eraser.rewrite(path, flush_log)
        await asyncio.to_thread(erase_source, logs, eraser.network, eraser.is_named_in)
    except (*UNREADABLE, StoreError) as error:
        raise OperatorError(
            f"{source} is not all erased ({error}); mend that, and repeat this"
        ) from None
    erased = {"events": eraser.events, "views": views}
    return erased | {"recordings": len(recordings), "captures": len(captures)}


async def _from_store(store: Database, source: str) -> int:
    def erase(transaction: Transaction) -> int:
        chunks = transaction.execute(
            "SELECT DISTINCT sha256 FROM parts JOIN views ON id = view_id WHERE source = ?",
            [source],
        ).fetchall()
        views = transaction.execute("DELETE FROM views WHERE source = ? RETURNING 1", [source])
        count = len(views.fetchall())
        transaction.executemany(f"DELETE FROM chunks WHERE sha256 = ? AND {UNUSED}", chunks)
        thefts = transaction.execute("SELECT DISTINCT source, address FROM thefts").fetchall()
        own = [
            row for row in thefts if row[0] == source or is_within(row[1], [parse_network(source)])
        ]
        transaction.executemany("DELETE FROM thefts WHERE source = ? AND address = ?", own)
        return count

    count = await store.transact(erase)
    await store.compact()
    return count


def _drafts_of(source: str, data_dir: Path) -> list[Path]:
    """Those that a killed farm left would be logged at its next start."""
    found = []
    for path in data_dir.glob("drafts/*.json"):
        with contextlib.suppress(FileNotFoundError):
            if f'"{source}"'.encode() in path.read_bytes():
                found.append(path)
    return found


class _Eraser:
    def __init__(self, source: str) -> None:
        self.network = parse_network(source)
        self.events = 0
        self.connections: set[str] = set()
        self._captures: set[str] = set()
        # What every spelling of its addresses has, so that other lines need no parsing.
        self._mark = source.partition(":")[0].encode()
        is_v4 = self.network.version == 4
        self._address = re.compile(_IPV4.format(re.escape(source)) if is_v4 else _IPV6)

    def is_named_in(self, text: str) -> bool:
        return any(map(self._is_its, self._address.findall(text)))

    def telling_captures(self, logs: Logs) -> list[Path]:
        """Return the files that hold its address, and that no other source has brought."""
        paths = (kept_copy(logs.directory, each) for each in self._captures)
        found = [path for path in paths if path and self._is_in_file(path)]
        for log in logs.paths() if found else ():
            with contextlib.suppress(FileNotFoundError), open_log(log) as file:
                for line in (each for each in file if b'"shasum"' in each):
                    found = [path for path in found if path.name.encode() not in line]
        return found

    def recordings_that_name_it(self, data_dir: Path) -> list[Path]:
        """Those of others, and its own whose events have rotated away."""
        return [path for path in data_dir.glob(f"{RECORDINGS}/*.cast") if self._is_in_file(path)]

    def _is_in_file(self, path: Path) -> bool:
        with contextlib.suppress(FileNotFoundError):
            if self._mark in (content := path.read_bytes()):
                return self.is_named_in(_ESCAPE.sub(" ", content.decode("latin-1")))
        return False

    async def rewrite(self, path: Path, flush_log: Callable[[], None]) -> None:
        """The last lines are copied without a pause, so that a farm can add none meanwhile."""
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(open_log(path))
            except FileNotFoundError:
                return
            status = os.fstat(file.fileno())
            draft = stack.enter_context(tempfile.NamedTemporaryFile(dir=path.parent, prefix="."))
            with contextlib.ExitStack() as writing:
                out: IO[bytes] = draft
                if isinstance(file, gzip.GzipFile):
                    out = writing.enter_context(gzip.GzipFile("", "wb", fileobj=draft))
                changed = await asyncio.to_thread(self._copy, file, out)
                flush_log()
                changed |= self._copy(file, out)
            draft.flush()
            if changed and path.exists() and os.path.samestat(status, path.stat()):
                os.fsync(draft.fileno())
                shutil.copystat(path, draft.name)
                os.chown(draft.name, status.st_uid, status.st_gid)
                os.link(draft.name, ready := f"{draft.name}.ready")
                os.replace(ready, path)

    def _copy(self, file: IO[bytes], out: IO[bytes]) -> bool:
        changed = False
        for line in file:
            kept = self._without_source(line) if self._mark in line else line
            changed |= kept != line
            out.write(kept)
        return changed

    def _without_source(self, line: bytes) -> bytes:
        """A line is an event, or a frame of a recording."""
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):  # a torn line may be the source's
            return b"" if self.is_named_in(line.decode("latin-1")) else line
        if isinstance(record, dict) and self._is_its(record.get("src_ip")):
            self.events += 1
            self.connections.add(str(record.get("session")))
            self._captures.add(str(record.get("shasum")))
            return b""
        renamed = self._renamed(record)
        return line if renamed == record else f"{to_json(renamed)}\n".encode()

    def _renamed(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._address.sub(lambda m: FORGOTTEN if self._is_its(m[0]) else m[0], value)
        if isinstance(value, list):
            return [*map(self._renamed, value)]
        if isinstance(value, dict):
            return {
                key: each if key in _OURS else self._renamed(each) for key, each in value.items()
            }
        return value

    def _is_its(self, value: object) -> bool:
        return isinstance(value, str) and is_within(value.removesuffix("/64"), [self.network])
