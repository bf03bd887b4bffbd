"""Bringing a farm up in order, and down in reverse. Ray's environment is prepared before this."""

import asyncio
import contextlib
import functools
import gc
import logging
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass

import uvloop

from actors.model_path import ModelPath
from actors.sandbox import SandboxNodes
from actors.session import RemoteHost
from actors.session_pool import SessionPool
from cluster import control, data_dir, images, ray_node, ray_runtime
from cluster.config import Config
from cluster.decoy_builder import build_decoys
from cluster.forgetting import forget
from cluster.indexing import keep_indexing
from cluster.monitoring import endpoints
from cluster.monitoring.monitor import Monitor
from cluster.ray_node import Membership
from cluster.reloading import Reloader
from shellgames.backends.factory import check_models
from shellgames.model_route.factory import load_examples
from shellgames.sandbox.choice import choose_driver, sandbox_routes
from shellgames.sandbox.drivers import Driver
from shellgames.session.host import Wiring
from shellgames.shares.heap import trim_heap
from ssh_gateway.downloads.downloader import Downloader
from ssh_gateway.gateway import Gateway
from ssh_gateway.sessions.manager import SessionManager
from ssh_gateway.sinks.sinks import Sinks
from ssh_gateway.site.decoys import Decoys
from ssh_gateway.store.opening import open_store
from ssh_gateway.store.store import Store

HEADLESS_CLOSE_S = 4  # Ray ends this process a minute after its head
# The store's thread waits this long for the interpreter after each statement, if the loop is busy.
THREAD_SWITCH_S = 0.0002

logger = logging.getLogger(__name__)


@dataclass
class _Checked:
    """What was made before Ray started, since making it finds the operator's mistakes."""

    store: Store
    decoys: Decoys
    sandbox: Driver | None
    roots: set[str]  # the digests of the personas' root file systems
    reread: Callable[[], Config]


def serve(config: Config, reread: Callable[[], Config]) -> None:
    """Run until SIGTERM or SIGINT. `reread` gives the configuration for a reload."""
    Gateway.check(config.gateway)
    endpoints.check(config.monitoring)
    check_models(config.model, runs_here=config.ray.address is None)
    load_examples(config.generation)
    ray_runtime.check(config.ray)
    with (
        data_dir.claimed(config.data_dir),
        asyncio.Runner(loop_factory=uvloop.new_event_loop) as loop,
    ):
        checked = loop.run(_check(config, images.prepare(config), reread))
        try:
            with ray_node.driving(config.ray) as membership:
                loop.run(_run_until_told(config, checked, membership))
        finally:
            loop.run(checked.store.database.close())


async def _check(config: Config, roots: set[str], reread: Callable[[], Config]) -> _Checked:
    sandbox = None
    if not config.sandbox.ray_resource:
        sandbox = await choose_driver(
            config.sandbox, exposed=config.gateway.admits_strangers, mirror=config.personas.mirror
        )
    routes = images.routes_of(config, sandbox_starts=bool(sandbox or config.sandbox.ray_resource))
    decoys = await build_decoys(config.personas, config.site, routes)
    store = await open_store(config.store, config.data_dir)
    return _Checked(store, decoys, sandbox, roots, reread)


async def _run_until_told(config: Config, checked: _Checked, membership: Membership) -> None:
    async with contextlib.AsyncExitStack() as running:
        serving = asyncio.create_task(_serve(config, checked, membership, running))
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        watching = asyncio.create_task(membership.watch())
        watching.add_done_callback(lambda _: serving.cancel())
        with contextlib.suppress(asyncio.CancelledError):
            await serving
        logger.info("Saving the sessions")
        if not watching.cancel():
            await watching


async def _serve(
    config: Config, checked: _Checked, membership: Membership, running: contextlib.AsyncExitStack
) -> None:
    models = await ModelPath.start(
        config.model, config.generation, config.data_dir, detached=config.ray.address is not None
    )
    running.push_async_callback(_close_models, models, membership)
    sandbox = checked.sandbox
    if config.sandbox.ray_resource and config.sandbox.driver != "none":
        sandbox = await SandboxNodes.find(
            config.sandbox, exposed=config.gateway.admits_strangers, mirror=config.personas.mirror
        )
    wiring = Wiring(
        config.limits,
        models.make_route,
        sandbox_routes(sandbox, config.sandbox),
        downloads=config.downloads.enabled,
    )
    packs = images.KeptPacks(config.data_dir, checked.store.database)
    spawn = functools.partial(RemoteHost, wiring, config.sessions.ray_resource, packs.find)
    pool = SessionPool(config.sessions, spawn, checked.decoys.images)
    download = Downloader(config.downloads, config.gateway) if wiring.downloads else None
    sessions = SessionManager(
        config.sessions, pool, checked.store, checked.decoys, config.limits, download
    )
    gateway = Gateway(config.gateway, config.data_dir, sessions)
    sinks = await running.enter_async_context(Sinks(gateway.log, config.sinks, config.alerts))
    running.push_async_callback(sessions.close)
    await sessions.start(config.store)
    monitor = Monitor(config, gateway, sessions, models.pool, sandbox, sinks)
    operations: dict[str, control.Handler] = {
        "model.set": models.pool.swap,
        "reload": Reloader(config, checked.reread, gateway, sessions, sinks, checked.roots).reload,
        "forget": functools.partial(_forget, config, gateway, sessions),
        **monitor.operations,
    }
    await running.enter_async_context(control.serving(config.data_dir, operations))
    running.callback(asyncio.create_task(keep_indexing(config.data_dir)).cancel)
    running.push_async_callback(gateway.close)
    running.callback(pool.drain)  # or the gateway would wait for sessions that have no actor
    await gateway.start()
    await running.enter_async_context(endpoints.serving(config.monitoring, monitor))
    running.callback(asyncio.create_task(packs.maintain(checked.roots)).cancel)
    sys.setswitchinterval(THREAD_SWITCH_S)
    gc.freeze()  # or each full collection, which stops every shell, would walk all of Ray's code
    trim_heap()
    _greet(config, gateway)
    await asyncio.Event().wait()


async def _forget(
    config: Config, gateway: Gateway, sessions: SessionManager, source: str
) -> dict[str, int]:
    with gateway.shutting_out(source):
        await sessions.unload(source)
        return await forget(source, config.data_dir, sessions.store.database, gateway.log.flush)


async def _close_models(models: ModelPath, membership: Membership) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(HEADLESS_CLOSE_S if membership.head_is_gone else None):
            await models.close()


def _greet(config: Config, gateway: Gateway) -> None:
    password = f"    (password: {gateway.password})" if gateway.password else ""
    print(f"ShellGames is listening. Try it:\n\n    {gateway.ssh_command}{password}\n")
    print(f"Events go to {config.data_dir / 'events.jsonl'}. Ctrl-C stops the farm.", flush=True)
