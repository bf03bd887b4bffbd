"""Sandboxes on Ray nodes of their own: one actor on each relays bytes to the sandboxes there."""

import asyncio
import contextlib
import random
import time
import uuid
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from shellgames.sandbox.choice import choose_driver
from shellgames.sandbox.drivers import Connection, Driver, SandboxError
from shellgames.sandbox.settings import SandboxSettings
from shellgames.settings import OperatorError

POLL_S = 5  # a session that is alive asks at least this often
ABANDONED_S = 20
CALLS_AT_ONCE = 10_000


class SandboxNode:
    def __init__(self, settings: SandboxSettings, exposed: bool) -> None:
        self._settings, self._exposed = settings, exposed
        self._driver: Driver | None = None
        self._connections: dict[str, Connection] = {}
        self._reads: dict[str, asyncio.Task[bytes]] = {}
        self._asked: dict[str, float] = {}
        self._reaper: asyncio.Task[None] | None = None

    async def check(self) -> None:
        try:
            self._driver = self._driver or await choose_driver(
                self._settings, exposed=self._exposed
            )
        except OperatorError as error:
            raise SandboxError(str(error)) from None
        self._reaper = self._reaper or asyncio.create_task(self._close_abandoned())

    async def start(self, disk_bytes: int) -> str:
        await self.check()
        if self._driver is None:
            raise SandboxError("no driver works on a sandbox node; name one with --sandbox")
        name = uuid.uuid4().hex
        self._connections[name] = await self._driver.start(disk_bytes)
        self._asked[name] = time.monotonic()
        return name

    async def send(self, name: str, data: bytes) -> None:
        await self._connections[name].send(data)

    async def receive(self, name: str) -> bytes:
        """Return b"" if the sandbox has been silent for a while."""
        if name not in self._reads:
            self._reads[name] = asyncio.create_task(self._connections[name].receive())
        self._asked[name] = time.monotonic()
        done, _ = await asyncio.wait([self._reads[name]], timeout=POLL_S)
        return self._reads.pop(name).result() if done and name in self._reads else b""

    async def close(self, name: str) -> None:
        self._asked.pop(name, None)
        if read := self._reads.pop(name, None):
            read.cancel()
            await asyncio.gather(read, return_exceptions=True)
        if connection := self._connections.pop(name, None):
            await connection.close()

    async def _close_abandoned(self) -> None:
        while True:
            await asyncio.sleep(POLL_S)
            oldest = time.monotonic() - ABANDONED_S
            for name in [name for name, asked in self._asked.items() if asked < oldest]:
                await self.close(name)


_RemoteNode = ray.remote(num_cpus=0, max_concurrency=CALLS_AT_ONCE, max_restarts=-1)(SandboxNode)


@dataclass(frozen=True)
class SandboxNodes:
    """A `Driver` for the nodes that had `settings.ray_resource` when the gateway started."""

    actors: tuple[Any, ...]

    @classmethod
    async def find(cls, settings: SandboxSettings, *, exposed: bool) -> "SandboxNodes":
        actors = tuple(
            _RemoteNode.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(settings, exposed)
            for node in ray.nodes()
            if node["Alive"] and settings.ray_resource in node["Resources"]
        )
        if not actors:
            raise OperatorError(
                f"no Ray node has the resource {settings.ray_resource!r}; start one with "
                f"""--resources='{{"{settings.ray_resource}": 1}}', or unset sandbox.ray_resource"""
            )
        try:
            await asyncio.gather(*(_call(actor.check) for actor in actors))
        except SandboxError as error:
            raise OperatorError(f"on a sandbox node, {error}") from None
        return cls(actors)

    async def start(self, disk_bytes: int) -> Connection:
        *others, last = random.sample(self.actors, len(self.actors))
        for actor in others:
            with contextlib.suppress(SandboxError):
                return _Relayed(actor, await _call(actor.start, disk_bytes))
        return _Relayed(last, await _call(last.start, disk_bytes))


@dataclass(frozen=True)
class _Relayed:
    actor: Any
    name: str

    async def send(self, data: bytes) -> None:
        with contextlib.suppress(SandboxError):  # `receive` tells why
            await _call(self.actor.send, self.name, data)

    async def receive(self) -> bytes:
        while not (data := await _call(self.actor.receive, self.name)):
            pass
        return bytes(data)

    async def close(self) -> None:
        with contextlib.suppress(SandboxError):
            await _call(self.actor.close, self.name)


async def _call(method: Any, *arguments: object) -> Any:
    try:
        return await method.remote(*arguments)
    except RayError as error:
        raise SandboxError(str(getattr(error, "cause", None) or "its node is gone")) from None
