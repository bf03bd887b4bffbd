"""A pack: files' bytes, their manifest and recordings, in one file that never changes.

It is an SQLite database, named by its own SHA-256. Content is kept by digest, in chunks that are
compressed one by one, so a read at any offset is quick and a process holds none of it for long.
Nothing here assumes a distribution or a package manager.
"""

import functools
import hashlib
import json
import os
import sqlite3
import stat
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import zstandard

from shellgames.errors import OperatorError
from shellgames.posix.text import decode, encode

FORMAT = 1
CHUNK_BYTES = 1 << 17
CHUNKS_HELD = 16
_SCHEMA = f"""
PRAGMA user_version = {FORMAT};
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE documents (name TEXT PRIMARY KEY, json BLOB);
CREATE TABLE chunks (digest TEXT, number INTEGER, content BLOB, PRIMARY KEY (digest, number));
"""


class Entry(NamedTuple):
    """One line of a manifest."""

    path: str
    mode: int
    uid: int = 0
    gid: int = 0
    size: int = 0
    mtime: int = 0  # 0 for what was made at installation
    target: str = ""  # of a symbolic link; or, of a regular file, its first hard link
    digest: str = ""  # the SHA-256 of a regular file that is not empty
    package: str = ""

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_symlink(self) -> bool:
        return stat.S_ISLNK(self.mode)


class Pack:
    """Threads may share one."""

    def __init__(self, path: Path, options: str = "mode=ro&immutable=1") -> None:
        self.path = path
        self._lock = threading.Lock()
        self._chunk = functools.lru_cache(CHUNKS_HELD)(self._read_chunk)
        try:
            address = f"{path.absolute().as_uri()}?{options}"
            self._database = sqlite3.connect(address, uri=True, check_same_thread=False)
            ((version,),) = self._query("PRAGMA user_version")
        except sqlite3.DatabaseError as error:
            raise OperatorError(f"{path} is no image ({error}); delete it") from None
        if version > FORMAT:
            raise OperatorError(f"{path} is from a newer ShellGames; upgrade this one")

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def document(self, name: str) -> Any:
        """Return a JSON document, or None."""
        rows = self._query("SELECT json FROM documents WHERE name = ?", encode(name))
        return json.loads(zstandard.decompress(rows[0][0])) if rows else None

    def document_names(self, prefix: str) -> list[str]:
        """Return what follows `prefix` in the names that start with it."""
        start = encode(prefix)
        query = "SELECT name FROM documents WHERE name >= ? AND name < ?"
        return [decode(row[0][len(start) :]) for row in self._query(query, start, start + b"\xff")]

    def entries(self, manifest: str) -> list[Entry]:
        return [Entry(*row) for row in self.document(manifest) or ()]

    def has(self, digest: str) -> bool:
        return bool(self._query("SELECT 1 FROM chunks WHERE digest = ? AND number = 0", digest))

    def read(self, digest: str, start: int = 0, count: int | None = None) -> bytes:
        pieces, number, skip = [], *divmod(start, CHUNK_BYTES)
        while count is None or count > 0:
            chunk = self._chunk(digest, number)
            pieces.append(chunk[skip : None if count is None else skip + count])
            if len(chunk) < CHUNK_BYTES:
                break
            count = None if count is None else count - len(pieces[-1])
            number, skip = number + 1, 0
        return b"".join(pieces)

    def _read_chunk(self, digest: str, number: int) -> bytes:
        query = "SELECT content FROM chunks WHERE digest = ? AND number = ?"
        rows = self._query(query, digest, number)
        return zstandard.decompress(rows[0][0]) if rows else b""

    def _query(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            return self._database.execute(statement, values).fetchall()


class PackWriter(Pack):
    """A pack that one thread is making. `cache.add` takes it in when it is whole."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "mode=rwc")
        self._database.executescript(_SCHEMA)
        self._compress = zstandard.ZstdCompressor(level=1).compress

    def add_document(self, name: str, value: object) -> None:
        packed = zstandard.compress(json.dumps(value, separators=(",", ":")).encode())
        self._query("INSERT OR REPLACE INTO documents VALUES (?, ?)", encode(name), packed)

    def add_content(self, content: bytes) -> str:
        """Return the digest under which it is kept."""
        digest = hashlib.sha256(content).hexdigest() if content else ""
        starts = range(0, len(content), CHUNK_BYTES)
        return self._add(digest, (content[at : at + CHUNK_BYTES] for at in starts))

    def add_file(self, path: Path | str) -> str:
        with open(path, "rb") as file:
            if 0 < os.fstat(file.fileno()).st_size <= 64 * CHUNK_BYTES:
                return self.add_content(file.read())
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            return self._add(digest, iter(lambda: file.read(CHUNK_BYTES), b""))

    def _add(self, digest: str, chunks: Iterable[bytes]) -> str:
        if digest and not self.has(digest):
            for number, chunk in enumerate(chunks):
                statement = "INSERT OR IGNORE INTO chunks VALUES (?, ?, ?)"
                self._query(statement, digest, number, self._compress(chunk))
        return digest

    def finish(self) -> Path:
        self._database.commit()
        self.close()
        return self.path


def with_content(entries: Iterable[Entry], pack: Pack) -> Iterator[tuple[Entry, bytes]]:
    for entry in entries:
        yield entry, pack.read(entry.digest) if entry.digest else b""
