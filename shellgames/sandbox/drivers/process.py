"""A jail that is a child process, with a socket as its standard input and output."""

import asyncio
import contextlib
import os
import socket
import subprocess
from collections.abc import Sequence
from typing import Any

from shellgames.sandbox.agent.frames import FRAME_BYTES
from shellgames.sandbox.drivers import SandboxError

EXIT_S = 2


def unprivileged(host_uid: int) -> dict[str, Any]:
    """Return the options of `Popen` with which root starts a jail as another user."""
    return {"user": host_uid, "group": host_uid, "extra_groups": []} if os.geteuid() == 0 else {}


class SocketConnection:
    def __init__(self, channel: socket.socket) -> None:
        channel.setblocking(False)
        self._channel = channel

    async def send(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # `receive` tells why
            await asyncio.get_running_loop().sock_sendall(self._channel, data)

    async def receive(self) -> bytes:
        with contextlib.suppress(OSError):
            if data := await asyncio.get_running_loop().sock_recv(self._channel, FRAME_BYTES):
                return data
        raise SandboxError(await self._last_words())

    async def close(self) -> None:
        self._channel.close()

    async def _last_words(self) -> str:
        return ""


class ProcessConnection(SocketConnection):
    def __init__(self, command: Sequence[str], host_uid: int) -> None:
        """The jail gets nothing of our environment, where Ray's token and API keys are."""
        ours, theirs = socket.socketpair()
        super().__init__(ours)
        for end in (ours, theirs):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, FRAME_BYTES)
        try:
            with theirs:
                self._process = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.PIPE,
                    cwd="/",
                    env={"PATH": os.defpath},
                    start_new_session=True,
                    **unprivileged(host_uid),
                )
        except OSError as error:
            ours.close()
            raise SandboxError(f"cannot run {command[0]} ({error.strerror})") from None

    async def close(self) -> None:
        await super().close()
        self._process.terminate()
        await asyncio.to_thread(self._process.wait)
        if self._process.stderr:
            self._process.stderr.close()

    async def _last_words(self) -> str:
        """They are no more than a pipe holds, since nothing reads it before."""
        with contextlib.suppress(subprocess.TimeoutExpired, ValueError, OSError):
            await asyncio.to_thread(self._process.wait, EXIT_S)
            assert self._process.stderr
            os.set_blocking(descriptor := self._process.stderr.fileno(), False)
            complaint = os.read(descriptor, FRAME_BYTES)
            return str(complaint, errors="replace").strip().rpartition("\n")[2]
        return ""
