"""Sandboxes as bubblewrap processes on this machine."""

import asyncio
import contextlib
import os
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shellgames.sandbox import jail
from shellgames.sandbox.agent.frames import FRAME_BYTES
from shellgames.sandbox.drivers import SandboxError
from shellgames.sandbox.drivers.slots import take_slot
from shellgames.sandbox.settings import SandboxSettings


def unprivileged(settings: SandboxSettings) -> dict[str, Any]:
    """Return the options of `Popen` with which root starts a jail as `host_uid`."""
    uid = settings.host_uid
    return {"user": uid, "group": uid, "extra_groups": []} if os.geteuid() == 0 else {}


@dataclass(frozen=True)
class Bubblewrap:
    settings: SandboxSettings
    base: Path  # holds the /usr that programs come from

    async def start(self, disk_bytes: int) -> "_Connection":
        with contextlib.ExitStack() as held:
            held.enter_context(take_slot(self.settings.per_node, self.settings.host_uid))
            ours, theirs = socket.socketpair()
            held.enter_context(ours)
            with theirs:
                process = self._spawn(disk_bytes, theirs)
            ours.setblocking(False)
            return _Connection(process, ours, held.pop_all())

    def _spawn(self, disk_bytes: int, channel: socket.socket) -> "subprocess.Popen[bytes]":
        passed: list[int] = []

        def descriptor_for(content: bytes) -> int:
            passed.append(os.memfd_create("content"))
            os.pwrite(passed[-1], content, 0)
            return passed[-1]

        configured = self.base != Path("/")
        try:
            options = jail.options(self.base, disk_bytes, descriptor_for, configured=configured)
            return subprocess.Popen(
                [*jail.ON_HOST, *options],
                stdin=channel.fileno(),
                stdout=channel.fileno(),
                stderr=subprocess.PIPE,
                pass_fds=passed,
                cwd="/",
                env={"PATH": os.environ.get("PATH", os.defpath)},
                start_new_session=True,
                **unprivileged(self.settings),
            )
        except OSError as error:
            raise SandboxError(f"cannot run bwrap ({error.strerror}); install bubblewrap") from None
        finally:
            for descriptor in passed:
                os.close(descriptor)


class _Connection:
    def __init__(
        self, process: "subprocess.Popen[bytes]", channel: socket.socket, held: contextlib.ExitStack
    ) -> None:
        self._process = process
        self._channel = channel
        self._held = held

    async def send(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # `receive` tells why
            await asyncio.get_running_loop().sock_sendall(self._channel, data)

    async def receive(self) -> bytes:
        with contextlib.suppress(OSError):
            if data := await asyncio.get_running_loop().sock_recv(self._channel, FRAME_BYTES):
                return data
        _, complaint = await asyncio.to_thread(self._process.communicate)
        raise SandboxError(complaint.decode(errors="replace").strip().rpartition("\n")[2])

    async def close(self) -> None:
        with self._held:
            self._process.kill()
            await asyncio.to_thread(self._process.wait)
            if self._process.stderr:
                self._process.stderr.close()
