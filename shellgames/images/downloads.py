"""Fetching a mirror's files. Each is kept under its SHA-256, and only if that is right."""

import io
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import httpx2

from shellgames.images.errors import MirrorUnreachable, Untrusted
from shellgames.images.places import cache_directory, publish, sha256_of

CONNECT_S = 5
SILENCE_S = 60
ATTEMPTS = 3


class Missing(MirrorUnreachable):
    """The mirror answers, and has no such file."""


class RemoteFile(NamedTuple):
    url: str
    size: int
    sha256: str


class Downloads:
    """Threads may share one."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._client = httpx2.Client(
            follow_redirects=True,
            timeout=httpx2.Timeout(SILENCE_S, connect=CONNECT_S),
            headers={"Accept-Encoding": "identity"},
        )
        self._has_connected = False

    def close(self) -> None:
        self._client.close()

    def read(self, url: str, most_bytes: int) -> bytes:
        """Return a file that nothing vouches for yet."""
        content = io.BytesIO()
        self._copy(url, content, most_bytes)
        return content.getvalue()

    def fetch(self, file: RemoteFile, advance: Callable[[int], object] = int) -> Path:
        path = cache_directory() / "archives" / file.sha256
        if not (path.exists() and sha256_of(path) == file.sha256):
            draft = self._scratch / f"{file.sha256}.{os.urandom(4).hex()}"
            with draft.open("wb") as sink:
                self._copy(file.url, sink, file.size)
            if sha256_of(draft) != file.sha256:
                raise Untrusted(file.url, "does not have the checksum that Debian signed")
            publish(draft, path)
        advance(file.size)
        return path

    def _copy(self, url: str, sink: BinaryIO, most_bytes: int) -> None:
        for attempt in range(1, ATTEMPTS + 1):
            sink.seek(0)
            sink.truncate()
            try:
                return self._copy_once(url, sink, most_bytes)
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                # A machine that is offline should say so at once.
                if attempt == ATTEMPTS or not self._has_connected:
                    cause = str(error).partition("\n")[0] or type(error).__name__
                    raise MirrorUnreachable(
                        f"cannot fetch {url} ({cause}); check the network, or use --mirror"
                    ) from None
                time.sleep(attempt / 2)
        return None

    def _copy_once(self, url: str, sink: BinaryIO, most_bytes: int) -> None:
        with self._client.stream("GET", url) as response:
            self._has_connected = True
            if response.status_code == 404:
                raise Missing(f"there is no {url}; name a mirror of Debian with --mirror")
            response.raise_for_status()
            for chunk in response.iter_raw():
                sink.write(chunk)
                if sink.tell() > most_bytes:
                    raise Untrusted(url, "is longer than it should be")
