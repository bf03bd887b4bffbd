"""/metrics, /healthz and /readyz, over HTTP."""

import contextlib
import os
import socket
from collections.abc import AsyncIterator
from http import HTTPStatus

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from cluster.monitoring.monitor import Monitor
from cluster.monitoring_settings import AUTO, MonitoringSettings
from shellgames.errors import OperatorError

CLOSE_S = 1


def check(settings: MonitoringSettings) -> None:
    """Raise `OperatorError` for an address that cannot be had."""
    if settings.listen != AUTO and (listener := _listen(settings)):
        listener.close()


@contextlib.asynccontextmanager
async def serving(settings: MonitoringSettings, monitor: Monitor) -> AsyncIterator[None]:
    if (listener := _listen(settings)) is None:
        yield
        return
    runner = web.AppRunner(_application(monitor), access_log=None, shutdown_timeout=CLOSE_S)
    await runner.setup()
    try:
        site = web.SockSite(runner, listener)
        await site.start()
        monitor.url = site.name
        yield
    finally:
        await runner.cleanup()


def _listen(settings: MonitoringSettings) -> socket.socket | None:
    if settings.endpoint is None:
        return None
    address, port = settings.endpoint
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        return socket.create_server((str(address), port), family=family)
    except OSError as error:
        if settings.listen == AUTO:
            return socket.create_server((str(address), 0))
        raise OperatorError(
            f"cannot listen on {settings.listen}: {os.strerror(error.errno or 0)}; "
            "set monitoring.listen to a free port on an address of this machine"
        ) from None


def _application(monitor: Monitor) -> web.Application:
    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=await monitor.metrics(), headers=headers)

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        problems = monitor.problems()
        status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
        return web.Response(status=status, text="\n".join(problems or ["ok"]) + "\n")

    application = web.Application()
    application.add_routes(
        [web.get("/metrics", metrics), web.get("/healthz", healthz), web.get("/readyz", readyz)]
    )
    return application
