"""Sandboxes in Docker containers, which add cgroups and, if asked for, another runtime."""

import asyncio
import contextlib
import functools
import json
import socket
import struct
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker
from docker.errors import DockerException, ImageNotFound
from docker.types import LogConfig
from docker.utils import parse_repository_tag

from shellgames.sandbox.agent import system_calls
from shellgames.sandbox.agent.frames import FRAME_BYTES
from shellgames.sandbox.drivers import SandboxError, bubblewrap
from shellgames.sandbox.settings import SandboxSettings

LABEL = "shellgames.sandbox"
AGENT_BYTES = 64 << 20
OWN_PROCESSES = 16  # bubblewrap's, the agent's and a runtime's
UNSTARTED_S = 120
# A container has no network already. gVisor lets bubblewrap make neither a network namespace,
# nor a user namespace in the same step as the others.
_NAMESPACES = (
    *("/usr/bin/unshare", "--map-root-user", "/usr/bin/bwrap"),
    *("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
)
_STREAM_HEADER, _STDOUT = struct.Struct("!B3xI"), 1
_SECCOMP = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [{"names": system_calls.NEVER, "action": "SCMP_ACT_ERRNO"}],
}


def engine() -> docker.APIClient:
    """Connect to the engine that DOCKER_HOST names, or to the default one."""
    try:
        return docker.from_env().api
    except DockerException as error:
        raise SandboxError(f"no Docker engine answers ({error}); start it") from None


def has_image(name: str) -> bool:
    try:
        with engine() as api:
            return bool(api.images(name))
    except (DockerException, OSError) as error:
        raise SandboxError(f"Docker refused: {error}") from None


def import_image(runtime: Path, name: str) -> None:
    repository, tag = parse_repository_tag(name)
    pack = ["tar", "--create", "--numeric-owner", "--exclude=./dev/*", "-C", str(runtime), "."]
    with engine() as api, subprocess.Popen(pack, stdout=subprocess.PIPE) as archive:
        assert archive.stdout
        chunks = iter(functools.partial(archive.stdout.read, FRAME_BYTES), b"")
        try:
            api.import_image_from_data(chunks, repository, tag)
            api.inspect_image(name)  # type: ignore[no-untyped-call]
        except (DockerException, OSError) as error:
            raise SandboxError(f"Docker did not take the image: {error}") from None


@dataclass(frozen=True)
class Docker:
    settings: SandboxSettings
    name = "docker"

    async def spawn(self, disk_bytes: int) -> "_Connection":
        return await asyncio.to_thread(self._start, disk_bytes)

    def _start(self, disk_bytes: int) -> "_Connection":
        with contextlib.ExitStack() as held:
            api = held.enter_context(engine())
            try:
                _remove_unstarted(api)
                container = api.create_container(**self._container(api, disk_bytes))["Id"]
                held.callback(_remove, api, container)
                streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                attached = held.enter_context(api.attach_socket(container, streams))
                channel = held.enter_context(socket.socket(fileno=socket.dup(attached.fileno())))
                api.start(container)
            except ImageNotFound:
                fix = "run `shellgames sandbox build --sandbox docker`"
                raise SandboxError(f"Docker has no image {self.settings.image}; {fix}") from None
            except (DockerException, OSError) as error:
                raise SandboxError(f"Docker refused: {error}") from None
            channel.setblocking(False)
            return _Connection(channel, held.pop_all())

    def _container(self, api: docker.APIClient, disk_bytes: int) -> dict[str, Any]:
        return {
            "image": self.settings.image,
            "command": [*_NAMESPACES, *bubblewrap.options(Path("/"), disk_bytes)],
            "user": f"{self.settings.host_uid}:{self.settings.host_uid}",
            "stdin_open": True,  # and closed when we are gone, which ends the container
            "network_disabled": True,
            "labels": [LABEL],
            "host_config": self._limits(api, disk_bytes),
        }

    def _limits(self, api: docker.APIClient, disk_bytes: int) -> dict[str, Any]:
        settings = self.settings
        memory = (settings.memory_mb << 20) + disk_bytes + AGENT_BYTES
        limits = api.create_host_config(
            auto_remove=True,
            read_only=True,
            network_mode="none",
            cap_drop=["ALL"],
            # Docker's own profiles forbid the mounts that the jail is built with.
            security_opt=[
                "no-new-privileges",
                "apparmor=unconfined",
                f"seccomp={json.dumps(_SECCOMP)}",
            ],
            mem_limit=memory,
            memswap_limit=memory,
            cpu_period=100_000,
            cpu_quota=100_000,
            pids_limit=settings.processes + OWN_PROCESSES,
            log_config=LogConfig(type="none"),
            runtime=settings.runtime,
        )
        # Linux lets the jail mount a /proc of its own only where no part of /proc is covered.
        return {**limits, "MaskedPaths": [], "ReadonlyPaths": []}


def _remove(api: docker.APIClient, container: str) -> None:
    with contextlib.suppress(DockerException, OSError):  # it has removed itself
        api.remove_container(container, force=True)


def _remove_unstarted(api: docker.APIClient) -> None:
    """A container removes itself only once it has run, and a farm can be killed before that."""
    for container in api.containers(all=True, filters={"label": LABEL, "status": "created"}):
        if container["Created"] < time.time() - UNSTARTED_S:
            _remove(api, container["Id"])


class _Connection:
    def __init__(self, channel: socket.socket, held: contextlib.ExitStack) -> None:
        self._channel = channel
        self._held = held
        self._buffer = bytearray()
        self._complaint = b""

    async def send(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # `receive` tells why
            await asyncio.get_running_loop().sock_sendall(self._channel, data)

    async def receive(self) -> bytes:
        while True:
            stream, size = _STREAM_HEADER.unpack(await self._exactly(_STREAM_HEADER.size))
            data = await self._exactly(size)
            if stream == _STDOUT:
                return data
            self._complaint = data

    async def close(self) -> None:
        await asyncio.to_thread(self._held.close)

    async def _exactly(self, size: int) -> bytes:
        while len(self._buffer) < size:
            try:
                data = await asyncio.get_running_loop().sock_recv(self._channel, FRAME_BYTES)
            except OSError:
                data = b""
            if not data:
                complaint = self._complaint.decode(errors="replace")
                raise SandboxError(complaint.strip().rpartition("\n")[2])
            self._buffer += data
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data
