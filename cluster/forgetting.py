"""Erasing one source from a data directory, so that not even free space in its files has it."""

import asyncio
import contextlib
import gzip
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

from shellgames.addresses import is_within, parse_network
from shellgames.analysis.logs import UNREADABLE, Logs, open_log
from shellgames.errors import OperatorError
from ssh_gateway.records.event_log import to_json
from ssh_gateway.records.recordings import recordings_of
from ssh_gateway.store.contents import UNUSED
from ssh_gateway.store.database import Database, StoreError, Transaction

FORGOTTEN = "forgotten"
_NAMING_FIELDS = ("read_by", "source")  # in which another source's event can name this one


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
        for path in [*recordings, *_drafts_of(source, data_dir)]:
            path.unlink(missing_ok=True)
        await asyncio.to_thread(erase_source, logs, eraser.network)
    except (*UNREADABLE, StoreError) as error:
        raise OperatorError(
            f"{source} is not all erased ({error}); mend that, and repeat this"
        ) from None
    return {"events": eraser.events, "views": views, "recordings": len(recordings)}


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
            found += [path] * (f'"{source}"'.encode() in path.read_bytes())
    return found


class _Eraser:
    def __init__(self, source: str) -> None:
        self.network = parse_network(source)
        self.events = 0
        self.connections: set[str] = set()
        # What every spelling of its addresses has, so that other lines need no parsing.
        self._mark = source.partition(":")[0].encode()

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
        try:
            record = dict(json.loads(line))
        except (ValueError, TypeError, RecursionError):  # a torn line may be the source's
            return b"" if b'"%s"' % self._mark in line or b'"%s:' % self._mark in line else line
        if self._is_its(record.get("src_ip")):
            self.events += 1
            self.connections.add(str(record.get("session")))
            return b""
        if not (named := [name for name in _NAMING_FIELDS if self._is_its(record.get(name))]):
            return line
        for name in named:
            record["message"] = str(record.get("message")).replace(record[name], FORGOTTEN)
            record[name] = FORGOTTEN
        return f"{to_json(record)}\n".encode()

    def _is_its(self, value: object) -> bool:
        return isinstance(value, str) and is_within(value.removesuffix("/64"), [self.network])
