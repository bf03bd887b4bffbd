"""The Session actor, and a gateway's handle on one."""

import asyncio
import gc
import pickle
import threading
from collections.abc import Sequence
from typing import Any, cast

import ray
from ray.exceptions import RayError, RayTaskError

from actors import packs
from actors.local_rpc import LocalClient, connect_back, open_client
from actors.packs import FindPack, PackReceiver
from actors.placement import ON_A_WORKING_NODE
from shellgames.images.cache import PackMissing
from shellgames.session.exchange import Batch, Exchange
from shellgames.session.host import SessionHost, Wiring
from shellgames.shares.heap import trim_heap

# Ray runs an actor's event loop in a thread, whose usual stack is too small for nested scripts.
STACK_BYTES = 256 << 20
CALLS_AT_ONCE = 10_000
YOUNG_OBJECTS = 20_000  # between collections; Python's 700 suits smaller heaps

threading.stack_size(STACK_BYTES)


class ActorLost(Exception):
    """The actor has died, and its sessions with it."""


class SessionActor(PackReceiver):
    def __init__(self, wiring: Wiring) -> None:
        super().__init__()
        self._host = SessionHost(wiring)
        gc.set_threshold(YOUNG_OBJECTS)

    async def connect_back(self, node: str, path: str) -> bool:
        """Say whether the gateway's further calls can come over a Unix socket."""
        if node != ray.get_runtime_context().get_node_id():
            return False
        try:
            self._answering = asyncio.create_task(await connect_back(path, self))
        except OSError:  # the gateway is another user's, or has a /tmp of its own
            return False
        return True

    async def load_image(self, dumped: bytes) -> str | None:
        """Return the digest of a pack that this node needs first, if there is one."""
        try:
            await self._host.load_image(dumped)
        except PackMissing as missing:
            return str(missing.args[0])
        if not await self._host.count():
            gc.freeze()  # no later collection needs to walk the image
            trim_heap()
        return None

    async def exchange(self, exchange: Exchange) -> Batch:
        return await self._host.exchange(exchange)

    async def exchange_pickled(self, pickled: bytes) -> bytes:
        """Ray passes plain pickles on faster than it encodes objects."""
        return pickle.dumps(await self._host.exchange(pickle.loads(pickled)))

    async def news(self) -> list[str]:
        return await self._host.news()

    async def forget(self, visits: Sequence[str]) -> None:
        await self._host.forget(visits)

    async def count(self) -> int:
        return await self._host.count()


_RemoteSession = ray.remote(  # type: ignore[call-overload]  # Ray's types omit these options
    **ON_A_WORKING_NODE,
    max_concurrency=CALLS_AT_ONCE,
    enable_task_events=False,
    scheduling_strategy="SPREAD",
)(SessionActor)


class RemoteHost:
    """A `SessionHost` in a new actor. Every method may raise `ActorLost`."""

    def __init__(
        self, wiring: Wiring, resource: str | None = None, find_pack: FindPack = packs.from_cache
    ) -> None:
        """An actor that waits for its `resource` is what makes an autoscaler add a node."""
        resources = {resource: 1} if resource else None
        self._actor = _RemoteSession.options(resources=resources).remote(wiring)
        self._local: LocalClient | None = None
        self._has_run = False
        self._find_pack = find_pack
        self._sending = asyncio.Lock()

    async def load_image(self, dumped: bytes) -> None:
        if not self._has_run:  # every actor's first call
            node = ray.get_runtime_context().get_node_id()
            self._local = await open_client(lambda path: self._call("connect_back", node, path))
            self._has_run = True
        while missing := await self._call("load_image", dumped):
            await asyncio.shield(self._send_pack(missing))  # others on its node wait for the end

    async def _send_pack(self, digest: str) -> None:
        async with self._sending:
            await packs.send(self._call, digest, self._find_pack)

    async def exchange(self, exchange: Exchange) -> Batch:
        if self._local:
            return cast(Batch, await self._call("exchange", exchange))
        pickled = await self._call("exchange_pickled", pickle.dumps(exchange))
        return cast(Batch, pickle.loads(pickled))

    async def news(self) -> list[str]:
        return list(await self._call("news"))

    async def forget(self, visits: Sequence[str]) -> None:
        await self._call("forget", visits)

    async def count(self) -> int:
        return int(await self._call("count"))

    def stop(self) -> None:
        if self._local:
            self._local.close()
        if self._has_run:  # else this would wait for the head; the actor ends with its handle
            ray.kill(self._actor)

    async def _call(self, method: str, *arguments: object) -> Any:
        try:
            if self._local:
                return await self._local.call(method, *arguments)
            return await asyncio.wrap_future(
                getattr(self._actor, method).remote(*arguments).future()
            )
        except RayTaskError:
            raise  # a fault of ours, which the actor has outlived
        except (RayError, ConnectionError) as error:
            raise ActorLost(str(error)) from error
