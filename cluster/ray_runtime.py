"""Ray's settings, and the environment in which it calls nobody. This does not import Ray."""

import contextlib
import os
import secrets
import site
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import Field

from shellgames.errors import OperatorError
from shellgames.settings import Settings

LOOPBACK = "127.0.0.1"
AUTO = "auto"  # the cluster that started this process, as a job
CONNECT_S = 5
START_S = 900  # for each of Ray's processes, on a machine that is busy with other things
USUAL_TOKEN = ".ray/auth_token"  # where Ray's own tools keep it
_QUIET = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": f"http://{LOOPBACK}:1/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # no probe for a route: each node is told its address
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or a call after the shutdown would start a Ray of its own
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_worker_niceness": "0",
    "RAY_enable_worker_prestart": "0",  # idle workers would only take memory
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",  # whose port would ask for no token
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
}
_SMALL = {  # for one node that nobody inspects
    "RAY_gcs_max_active_rpcs_per_handler": "24",  # the head makes room for them all ahead
    "RAY_task_events_report_interval_ms": "0",
    "RAY_event_stats": "0",
    "RAY_enable_pipe_based_agent_to_parent_health_check": "1",  # an agent ends with its raylet
}
_PATIENT = {
    "RAY_gcs_server_port_wait_time_s": str(START_S),
    "RAY_raylet_start_wait_time_s": str(START_S),
    "RAY_agent_register_timeout_ms": str(START_S * 1000),
    "RAY_worker_register_timeout_seconds": str(START_S),
}


class RaySettings(Settings):
    address: str | None = Field(
        None, description="HOST:PORT of a Ray cluster to join. Without it, Ray is embedded."
    )
    namespace: str = Field("shellgames", description="Gateways with the same one form one farm.")
    object_store_mb: int = Field(1024, ge=80, description="The most that embedded Ray's may hold.")


def prepare_environment(*, embedded: bool = True) -> None:
    """Call this before Ray is imported, which is when it reads these variables."""
    os.environ.update(_QUIET | _PATIENT)
    if embedded:
        os.environ.update(_SMALL)
        os.environ["RAY_AUTH_TOKEN"] = os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32)


def check(settings: RaySettings) -> None:
    """Refuse a cluster that cannot be joined, which Ray would go on trying for minutes."""
    if settings.address is None or settings.address == AUTO:
        return
    try:
        socket.create_connection(resolve(settings.address), CONNECT_S).close()
    except OSError as error:
        raise OperatorError(
            f"no Ray cluster answers at {settings.address} ({error.strerror or error}); "
            "start its head with `shellgames node --head`, or mend --ray-address"
        ) from error
    require_token()


def require_token() -> None:
    if not os.environ.get("RAY_AUTH_TOKEN") and (usual := Path.home() / USUAL_TOKEN).exists():
        os.environ.setdefault("RAY_AUTH_TOKEN_PATH", str(usual))  # see `private_home`
    token, path = os.environ.get("RAY_AUTH_TOKEN", ""), os.environ.get("RAY_AUTH_TOKEN_PATH")
    if path and not token:
        try:
            token = Path(path).read_text(errors="replace")
        except OSError as error:
            raise OperatorError(
                f"cannot read {path}: {error.strerror}; mend RAY_AUTH_TOKEN_PATH"
            ) from None
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):  # it travels as an HTTP header
        raise OperatorError(
            "a Ray cluster needs a token of plain ASCII; make one with `openssl rand -hex 32`, "
            "and put it in RAY_AUTH_TOKEN on every machine"
        )


def resolve(address: str) -> tuple[str, int]:
    """Turn HOST:PORT into numbers. Of a name's addresses, IPv4 goes first."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 1 << 16):
        raise OperatorError(f"{address!r} is no Ray address; write HOST:PORT, as in 10.0.0.1:6379")
    try:
        found = socket.getaddrinfo(host.strip("[]"), None)
    except (OSError, UnicodeError):
        raise OperatorError(f"cannot resolve {host!r}; give the head's address") from None
    return str(min(found, key=lambda each: each[0])[4][0]), int(port)


@contextlib.contextmanager
def private_home(directory: Path) -> Iterator[None]:
    """Give Ray's processes a home whose bootstrap file keeps them from probing cloud metadata."""
    (directory / "ray_bootstrap_config.yaml").write_text("{}\n")
    cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    with _variables(
        {"HOME": str(directory), "XDG_CACHE_HOME": cache, "PYTHONUSERBASE": site.getuserbase()}
    ):
        yield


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
