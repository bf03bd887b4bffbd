"""Sandboxes on Ray nodes of their own: one actor on each relays bytes to the sandboxes there."""

import asyncio
import contextlib
import functools
import random
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from actors.placement import ON_A_WORKING_NODE
from shellgames.errors import OperatorError
from shellgames.sandbox.choice import choose_driver
from shellgames.sandbox.drivers import Connection, Driver, SandboxError, try_out
from shellgames.sandbox.settings import SandboxSettings

POLL_S = 5  # a session that is alive asks at least this often
ABANDONED_S = 20
CALLS_AT_ONCE = 10_000

ChooseDriver: TypeAlias = Callable[[], Awaitable[Driver | None]]


class SandboxNode:
    def __init__(self, choose: ChooseDriver) -> None:
        self._choose = choose
        self._driver: Driver | None = None
        self._connections: dict[str, Connection] = {}
        self._reads: dict[str, asyncio.Task[bytes]] = {}
        self._asked: dict[str, float] = {}
        self._reaper: asyncio.Task[None] | None = None

    async def check(self) -> None:
        await self._working_driver()

    async def _working_driver(self) -> Driver:
        try:
            self._driver = self._driver or await self._choose()
        except OperatorError as error:
            raise SandboxError(str(error)) from None
        if self._driver is None:
            raise SandboxError("no driver was chosen; name one with --sandbox")
        self._reaper = self._reaper or asyncio.create_task(self._close_abandoned())
        return self._driver

    async def keep_spare(self, disk_bytes: int) -> None:
        (await self._working_driver()).keep_spare(disk_bytes)

    async def start(self, disk_bytes: int, source: str) -> str:
        name, driver = uuid.uuid4().hex, await self._working_driver()
        self._connections[name] = await driver.start(disk_bytes, source)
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


_RemoteNode = ray.remote(  # type: ignore[call-overload]  # Ray's types omit these options
    num_cpus=0, max_concurrency=CALLS_AT_ONCE, max_restarts=-1
)(SandboxNode)


class SandboxDirectory:
    """Owns an actor on each node that has the resource, for nodes come and go."""

    def __init__(self, resource: str, choose: ChooseDriver) -> None:
        self._resource, self._choose = resource, choose
        self._actors: dict[str, Any] = {}

    def actors(self) -> list[Any]:
        self._actors = {
            node["NodeID"]: self._actors.get(node["NodeID"]) or self._new_actor(node["NodeID"])
            for node in ray.nodes()  # type: ignore[no-untyped-call]
            if node["Alive"] and self._resource in node["Resources"]
        }
        return [*self._actors.values()]

    def keep_spares(self, disk_bytes: int) -> None:
        for actor in self.actors():
            actor.keep_spare.remote(disk_bytes)

    def _new_actor(self, node: str) -> Any:
        there = NodeAffinitySchedulingStrategy(node, soft=False)
        return _RemoteNode.options(scheduling_strategy=there).remote(self._choose)


_RemoteDirectory = ray.remote(**ON_A_WORKING_NODE, max_restarts=-1, max_task_retries=1)(
    SandboxDirectory
)


@dataclass(frozen=True)
class SandboxNodes:
    """A `Driver` for the nodes that have `settings.ray_resource`."""

    directory: Any
    name: str

    @classmethod
    async def find(
        cls, settings: SandboxSettings, *, exposed: bool, mirror: str | None = None
    ) -> "SandboxNodes":
        choose = functools.partial(choose_driver, settings, exposed=exposed, mirror=mirror)
        directory = _RemoteDirectory.remote(settings.ray_resource, choose)
        try:
            actors = await _call(directory.actors)
            await asyncio.gather(*(_call(actor.check) for actor in actors))
        except SandboxError as error:
            raise OperatorError(f"on a sandbox node, {error}") from None
        if not actors:
            raise OperatorError(
                f"no Ray node has the resource {settings.ray_resource!r}; start one with "
                f"`shellgames node --resource {settings.ray_resource}`, or unset "
                "sandbox.ray_resource"
            )
        return cls(directory, f"{settings.driver}, on other nodes")

    async def check(self, disk_bytes: int) -> None:
        await try_out(await self.start(disk_bytes, "127.0.0.1"))

    def keep_spare(self, disk_bytes: int) -> None:
        self.directory.keep_spares.remote(disk_bytes)

    async def start(self, disk_bytes: int, source: str) -> Connection:
        actors, failure = await _call(self.directory.actors), SandboxError("no node for it is up")
        for actor in random.sample(actors, len(actors)):
            try:
                return _Relayed(actor, await _call(actor.start, disk_bytes, source))
            except SandboxError as error:
                failure = error
        raise failure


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
