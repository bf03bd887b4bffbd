"""Starting an embedded Ray that listens on loopback and calls nobody, or joining a cluster."""

import contextlib
import logging
import os
import secrets
import signal
import site
import socket
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil
from pydantic import Field

from shellgames.settings import OperatorError, Settings

LOOPBACK = "127.0.0.1"
CONNECT_S = 5
EXIT_S = 5
_ALWAYS = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": f"http://{LOOPBACK}:1/",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_worker_niceness": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
}
_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # no probe for a route, and no public listener
    "RAY_enable_worker_prestart": "0",  # idle workers would only take memory
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
}


class RaySettings(Settings):
    address: str | None = Field(
        None, description="HOST:PORT of a Ray cluster to join. Without it, Ray is embedded."
    )
    namespace: str = Field("shellgames", description="Gateways with the same one form one farm.")
    object_store_mb: int = Field(1024, ge=80, description="The most that embedded Ray's may hold.")


def prepare_environment(*, embedded: bool = True) -> None:
    """Call this before Ray is imported, which is when it reads these variables."""
    os.environ.update(_ALWAYS)
    if embedded:
        os.environ.update(_EMBEDDED)
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))


def check(settings: RaySettings) -> None:
    """Refuse a cluster that cannot be joined, which Ray would go on trying for minutes."""
    if settings.address in (None, "auto"):
        return
    host, _, port = str(settings.address).rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_S).close()
    except (OSError, ValueError, OverflowError) as error:
        raise OperatorError(
            f"no Ray cluster answers at {settings.address} ({error}); "
            "give its head's HOST:PORT, or leave out --ray-address"
        ) from error


@contextlib.contextmanager
def running_ray(settings: RaySettings) -> Iterator[None]:
    """Be a Ray driver. An embedded cluster ends with the block, every process of it."""
    prepare_environment(embedded=settings.address is None)
    import ray

    quiet: dict[str, Any] = {"namespace": settings.namespace, "logging_level": logging.ERROR}
    with contextlib.ExitStack() as stack:
        if settings.address:
            _join(settings.address, quiet)
            stack.callback(ray.shutdown)
        else:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sg-")))
            stack.callback(_stop_embedded)
            with private_home(scratch):
                ray.init("local", **quiet, **_embedded_options(settings, scratch))
        yield


@contextlib.contextmanager
def private_home(directory: Path) -> Iterator[None]:
    """Give Ray's processes a home whose bootstrap file keeps them from probing cloud metadata."""
    (directory / "ray_bootstrap_config.yaml").write_text("{}\n")
    cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    with _variables(
        {"HOME": str(directory), "XDG_CACHE_HOME": cache, "PYTHONUSERBASE": site.getuserbase()}
    ):
        yield


def _embedded_options(settings: RaySettings, scratch: Path) -> dict[str, Any]:
    return {
        "include_dashboard": False,
        "resources": {"TPU": 0},  # or Ray asks the metadata service for TPUs
        "object_store_memory": settings.object_store_mb << 20,
        "_node_ip_address": LOOPBACK,
        "_temp_dir": str(scratch),
    }


def _join(address: str, options: dict[str, Any]) -> None:
    import ray
    from ray.exceptions import AuthenticationError

    try:
        ray.init(address, **options)
    except (AuthenticationError, ConnectionError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise OperatorError(
            f"cannot join the Ray cluster at {address} ({cause}); it needs the same Ray and "
            "Python versions as this machine, and its token in RAY_AUTH_TOKEN"
        ) from error


def _stop_embedded() -> None:
    import ray

    descendants = psutil.Process().children(recursive=True)
    ray.shutdown()
    for straggler in descendants:
        with contextlib.suppress(psutil.NoSuchProcess):
            straggler.send_signal(signal.SIGKILL)
    psutil.wait_procs(descendants, EXIT_S)


@contextlib.contextmanager
def _variables(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
