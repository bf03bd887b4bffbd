"""One gateway's view of its farm, as metrics, as health and as a status."""

import asyncio
import contextlib
import json
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import prometheus_client
from prometheus_client.core import Metric
from pydantic import SecretStr

from actors.generator_pool import GeneratorPool
from cluster.config import Config
from cluster.control import Handler
from cluster.monitoring.figures import MEANINGS, as_metrics, pool_figures, sink_metrics
from cluster.monitoring.traffic import Traffic
from shellgames.backends.stats import PoolStats
from shellgames.sandbox.drivers import Driver
from ssh_gateway.gateway import Gateway
from ssh_gateway.sessions.manager import SessionManager
from ssh_gateway.sinks.sinks import Sinks

STATUS_FORMAT = 1
POOL_PATIENCE_S = 2


@dataclass
class _Collected:
    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


class Monitor:
    def __init__(
        self,
        config: Config,
        gateway: Gateway,
        sessions: SessionManager,
        models: GeneratorPool,
        sandbox: Driver | None,
        sinks: Sinks,
    ) -> None:
        self.url: str | None = None
        self.operations: dict[str, Handler] = {
            "status": self._status,
            "config": self._describe,
            "model.probe": models.probe,
        }
        self._config = config
        self._gateway = gateway
        self._sessions = sessions
        self._sinks = sinks
        self._models = models
        self._sandbox = sandbox.name if sandbox else "none"
        self._pool = PoolStats()
        self._started = time.monotonic()
        self._traffic = Traffic()
        self._process = prometheus_client.ProcessCollector(registry=None)
        gateway.log.subscribe(self._traffic.count)
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]

    def problems(self) -> list[str]:
        """Say why visitors are better sent elsewhere.

        The model and the store are left out: gateways share them, and would all leave at once.
        """
        sessions = self._sessions
        found = {
            "no session actor is running": not sessions.pool.members,
            "new logins are refused for overload": not sessions.admits_logins(),
        }
        return [problem for problem, holds in found.items() if holds]

    async def metrics(self) -> bytes:
        collected = [
            *as_metrics(await self._figures(), self._pool),
            *sink_metrics(self._sinks.stats()),
            *self._traffic.collect(),
            *self._process.collect(),
        ]
        return prometheus_client.generate_latest(_Collected(collected))

    async def _status(self) -> dict[str, Any]:
        figures, traffic = await self._figures(), self._traffic
        return {
            "format": STATUS_FORMAT,
            "pid": os.getpid(),
            "uptime_s": round(time.monotonic() - self._started),
            "listen": self._config.gateway.listen,
            "monitoring": self.url,
            "ray": self._config.ray.address or "embedded",
            "sandbox": self._sandbox,
            "problems": self.problems(),
            "model": self._pool.spec,
            "figures": figures,
            "events": traffic.events,
            "programs": traffic.programs,
            "cache_lookups": traffic.lookups,
            "guard_verdicts": traffic.verdicts,
            "sinks": self._sinks.stats(),
        }

    async def _describe(self) -> dict[str, Any]:
        """Only the farm's user can ask, and a masked secret would not be a valid setting."""
        config = json.loads(json.dumps(self._config.model_dump(), default=_as_text))
        return {"directory": os.getcwd(), "config": config}

    async def _figures(self) -> dict[str, int]:
        with contextlib.suppress(TimeoutError):  # a stuck pool must not hide the other figures
            self._pool = await asyncio.wait_for(self._models.stats(), POOL_PATIENCE_S)
        disk = os.statvfs(self._config.data_dir)
        figures = self._gateway.stats() | self._sessions.stats() | pool_figures(self._pool)
        figures |= {
            "ready": int(not self.problems()),
            "store_failing": int(self._sessions.store_error is not None),
            "disk_free_bytes": disk.f_bavail * disk.f_frsize,
        }
        return {name: figures[name] for name in MEANINGS if name in figures}


def _as_text(value: object) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)
