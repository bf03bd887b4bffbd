"""The control socket, through which commands reach a running farm: a JSON line each way."""

import asyncio
import contextlib
import json
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from shellgames.errors import OperatorError

SOCKET_NAME = "control.sock"

Handler: TypeAlias = Callable[..., Awaitable[Any]]


def ask(
    data_dir: Path, operation: str, *, timeout_s: float | None = None, **arguments: object
) -> Any:
    """Return the farm's answer, or raise its `OperatorError`."""
    try:
        with socket.socket(socket.AF_UNIX) as connection, _short_path(data_dir) as path:
            connection.settimeout(timeout_s)
            connection.connect(path)
            request = {"operation": operation, "arguments": arguments}
            connection.sendall(json.dumps(request).encode() + b"\n")
            line = connection.makefile("rb").readline()
    except OSError as error:
        raise OperatorError(
            f"no farm answers in {data_dir} ({error.strerror or error}); "
            "give the --data-dir of a running `shellgames serve`, as the user who runs it"
        ) from None
    answer = json.loads(line) if line else {"error": "the farm gave no answer; see its log"}
    if "error" in answer:
        raise OperatorError(answer["error"])
    return answer["result"]


@contextlib.asynccontextmanager
async def serving(data_dir: Path, handlers: Mapping[str, Handler]) -> AsyncIterator[None]:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            writer.write(json.dumps(await _perform(await reader.readline(), handlers)).encode())
            writer.write(b"\n")

    (data_dir / SOCKET_NAME).unlink(missing_ok=True)  # left by a farm that was killed
    listener = socket.socket(socket.AF_UNIX)
    with _short_path(data_dir) as path:
        listener.bind(path)
        os.chmod(path, 0o600)  # before it listens
    server = await asyncio.start_unix_server(answer, sock=listener)
    try:
        yield
    finally:
        server.close()
        (data_dir / SOCKET_NAME).unlink(missing_ok=True)


async def _perform(line: bytes, handlers: Mapping[str, Handler]) -> dict[str, Any]:
    try:
        request = json.loads(line)
        work = handlers[request["operation"]](**request["arguments"])
    except (ValueError, KeyError, TypeError):
        return {"error": "the farm does not know this request; use the release that it runs"}
    try:
        return {"result": await work}
    except OperatorError as error:
        return {"error": str(error)}


@contextlib.contextmanager
def _short_path(data_dir: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes, so reach it through the directory's descriptor."""
    descriptor = os.open(data_dir, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{SOCKET_NAME}"
    finally:
        os.close(descriptor)
