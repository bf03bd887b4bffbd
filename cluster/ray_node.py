"""A Ray node whose processes are children of this one.

`ray start` would add a client proxy, an autoscaler and a dashboard. A farm uses none of them, and
two of them open ports that ask for no token. Only this module and `ray_slim` use Ray's
private names.
"""

import asyncio
import atexit
import contextlib
import ipaddress
import logging
import os
import random
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil
import ray
from ray._common.network_utils import build_address  # type: ignore[attr-defined]
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._raylet import GcsClient, persist_port  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError, RayError

from actors import lookup
from cluster import CODE_ROOT, ray_slim
from cluster.ray_runtime import (
    AUTO,
    CONNECT_S,
    LOOPBACK,
    START_S,
    RaySettings,
    private_home,
    resolve,
)
from shellgames.errors import OperatorError

PORTS = range(10_000, 11_000)  # of a cluster's node, so that one firewall rule covers them
MOST_ACTORS = len(PORTS)
WATCH_S = 1.0
# Questions in a row, of CONNECT_S each. After a minute Ray itself would end this process, unsaved.
UNANSWERED_TO_END = 3
START_POLL_S = 0.05
HEAD_START_S = 30
EXIT_S = 5
_UNUSED_SERVICES = ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port")
_SERVICES = (
    "node_manager_port",
    "object_manager_port",
    "runtime_env_agent_port",
    *_UNUSED_SERVICES,
)
_HEAD_CONFIG: dict[str, Any] = {"health_check_period_ms": 1000}  # a death is known after 5 s
_PRIVATE = "shellgames-private"  # labels a driver's own node, which ends with that driver
_NO_ACTORS: dict[str, Any] = {
    "num_cpus": 0,
    "num_gpus": 0,
    "memory": 0,
    "object_store_memory": 80 << 20,
    "labels": {_PRIVATE: "yes"},
    "include_log_monitor": False,
}

logger = logging.getLogger(__name__)


class ClusterLost(OperatorError):
    status = 1  # no mistake of the operator's: a supervisor should start the program again

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}; start this again")


class Membership:
    """One node's place in its cluster."""

    def __init__(self, head: Any, node_id: str, started: Node | None = None) -> None:
        self.head_address: str = head.address
        self._head = head
        self._node_id = ray.NodeID.from_hex(node_id)
        self._started = started
        self._unanswered = 0

    @property
    def head_is_gone(self) -> bool:
        return self._unanswered >= UNANSWERED_TO_END

    async def watch(self) -> None:
        """Never return, but raise `ClusterLost`."""
        while True:
            await asyncio.sleep(WATCH_S)
            await asyncio.to_thread(self.confirm)

    def confirm(self) -> None:
        """Raise `ClusterLost` if no actor can be started from here any more. This blocks."""
        if self._started:
            _raise_for_dead(self._started)
        alive = self.ask_head()
        self._unanswered = self._unanswered + 1 if alive is None else 0
        if self.head_is_gone:
            raise ClusterLost(f"the Ray head at {self.head_address} is gone")
        if alive is False:
            raise ClusterLost("the Ray cluster has lost this machine's node")

    def stop_driving(self) -> None:
        if not self.head_is_gone and self.ask_head():
            lookup.finish()
            ray.shutdown()
        else:  # Ray's shutdown, which it also runs at exit, would wait for the head
            atexit.register(os._exit, ClusterLost.status)
            atexit.register(sys.stdout.flush)

    def ask_head(self) -> bool | None:
        """Say whether it counts this node as alive, or nothing if it does not answer."""
        try:
            return all(self._head.check_alive([self._node_id], CONNECT_S))
        except (RayError, ConnectionError):
            return None


@contextlib.contextmanager
def head(address: str, resources: Sequence[str]) -> Iterator[Membership]:
    host, port = resolve(address)
    if ipaddress.ip_address(host).is_unspecified or port in PORTS:
        raise OperatorError(
            "--head takes the address at which other nodes reach this one, "
            f"and a port outside {PORTS[0]} to {PORTS[-1]}"
        )
    if error := _bind_error(host, port):
        raise OperatorError(
            f"cannot listen on {address}: {error.strerror}; "
            "give --head an address of this machine, and a free port"
        )
    with _running(host, resources, gcs_server_port=port, **_fixed_ports(host)) as node:
        yield _membership(node)


@contextlib.contextmanager
def worker(address: str, resources: Sequence[str]) -> Iterator[Membership]:
    client, nodes = _survey(address)
    with _joining(client, nodes, resources) as node:
        yield _membership(node)


@contextlib.contextmanager
def driving(settings: RaySettings) -> Iterator[Membership]:
    """Be a Ray driver, which needs a local node. One that is started for it ends with the block."""
    with contextlib.ExitStack() as stack:
        started, address, directory = None, AUTO, None
        if settings.address is None:
            size = settings.object_store_mb << 20
            with ray_slim.without_agents():
                started = stack.enter_context(
                    _running(LOOPBACK, object_store_memory=size, include_log_monitor=False)
                )
            stack.enter_context(ray_slim.monitoring_logs(started))
        elif settings.address != AUTO:
            client, nodes = _survey(settings.address)
            nodes.sort(key=lambda node: not node.is_head_node)  # on which all depends anyway
            if local := next(filter(_is_here_to_share, nodes), None):
                address, directory = client.address, local.temp_dir
            else:
                started = stack.enter_context(_joining(client, nodes, **_NO_ACTORS))
        if started:
            address, directory = started.address, started.temp_dir
        # Ray puts the working directory first on its workers' path, where it could hide our code.
        with _explaining(f"cannot join the Ray cluster at {address}"), contextlib.chdir(CODE_ROOT):
            ray.init(
                address,
                namespace=settings.namespace,
                logging_level=logging.ERROR,
                _temp_dir=directory,  # which picks the node
            )
        context = ray.get_runtime_context()
        membership = Membership(context.worker.gcs_client, context.get_node_id(), started)
        stack.callback(membership.stop_driving)
        yield membership


class _BareNode(Node):
    def start_api_server(self, **_: object) -> None:
        """Even with the dashboard off, Ray would run its process, to gather usage figures."""

    def start_ray_processes(self) -> None:
        """Outwait two fixed limits of Ray's, which a busy machine misses.

        The raylet crashes unless the dashboard agent names its ports within 15 s, so it is told
        at once that there are none. And after this method, the node has 30 s to register.
        """
        for service in _UNUSED_SERVICES:
            persist_port(self._session_dir, self.node_id, service, -1)
        super().start_ray_processes()  # type: ignore[no-untyped-call]
        deadline = time.monotonic() + START_S
        while not _membership(self).ask_head():
            _raise_for_dead(self)
            if time.monotonic() > deadline:
                raise TimeoutError(f"its node did not register within {START_S} s")
            time.sleep(START_POLL_S)


def _raise_for_dead(node: Node) -> None:
    for name, process in node.dead_processes():  # type: ignore[no-untyped-call]
        if name in ("raylet", "gcs_server"):
            raise ClusterLost(f"Ray's {name} ended with status {process.returncode}")


@contextlib.contextmanager
def _running(host: str, resources: Sequence[str] = (), **options: Any) -> Iterator[Node]:
    if ipaddress.ip_address(host).is_global:
        logger.warning("Ray's traffic is not encrypted, and %s is a public address", host)
    logging.getLogger("ray").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that a start is undone too
    is_head = "gcs_address" not in options
    scratch = Path(tempfile.mkdtemp(prefix="sg-"))
    parameters = RayParams(
        node_ip_address=host,
        # Without a number of TPUs, Ray asks the cloud's metadata service.
        resources={"TPU": 0} | dict.fromkeys(resources, MOST_ACTORS),
        temp_dir=str(scratch),
        no_monitor=True,
        _system_config=_HEAD_CONFIG if is_head else None,
        **_private_ports(host) | options,
    )
    node, started, keep_logs = None, [], True
    try:
        with private_home(scratch), _explaining(f"Ray did not start, and logged in {scratch}"):
            node = _BareNode(parameters, head=is_head, shutdown_at_exit=False)
        keep_logs = False
        started = psutil.Process().children(recursive=True)  # an orphan is no descendant any more
        yield node
    except ClusterLost:
        logger.info("Ray's logs are kept in %s", scratch)
        keep_logs = True
        raise
    except (SystemExit, KeyboardInterrupt):
        keep_logs = False
        raise
    finally:
        _stop(node, started)
        if not keep_logs:
            shutil.rmtree(scratch, ignore_errors=True)


def _joining(
    client: Any, nodes: Sequence[Any], resources: Sequence[str] = (), **options: Any
) -> contextlib.AbstractContextManager[Node]:
    head_host = next(node.node_manager_address for node in nodes if node.is_head_node)
    with (
        _explaining(f"cannot reach the Ray head's own address, {head_host}"),
        socket.socket(_family(head_host), socket.SOCK_DGRAM) as probe,
    ):
        probe.connect((head_host, PORTS[0]))  # sends nothing, but picks the route
        host = probe.getsockname()[0]
    return _running(host, resources, gcs_address=client.address, **_fixed_ports(host), **options)


def _survey(address: str) -> tuple[Any, list[Any]]:
    """Return a client of a cluster's head, and the nodes that are alive."""
    try:
        with _muted():
            client = GcsClient(build_address(*resolve(address)))
        deadline = time.monotonic() + HEAD_START_S
        while time.monotonic() < deadline:  # a head's port opens before its node is up
            listed = client.get_all_node_info(CONNECT_S).values()
            nodes = [node for node in listed if node.state == node.ALIVE]
            if any(node.is_head_node for node in nodes):
                return client, nodes
            time.sleep(WATCH_S)
    except AuthenticationError:
        raise OperatorError(
            f"the Ray cluster at {address} refuses this token; put its head's in RAY_AUTH_TOKEN"
        ) from None
    except (RayError, ConnectionError):
        pass
    raise OperatorError(f"what answers at {address} is no working Ray head; mend --ray-address")


def _is_here_to_share(node: Any) -> bool:
    reachable = os.access(node.raylet_socket_name, os.W_OK)
    here = reachable and not _bind_error(node.node_manager_address, 0)
    return here and _PRIVATE not in node.labels


def _membership(node: Node) -> Membership:
    return Membership(node.get_gcs_client(), node.node_id, node)  # type: ignore[no-untyped-call]


def _private_ports(host: str) -> dict[str, Any]:
    """An agent that chooses its own port would have only 15 s to tell the raylet."""
    return dict.fromkeys(_SERVICES, 0) | {"runtime_env_agent_port": next(_free_ports(host))}


def _free_ports(host: str) -> Iterator[int]:
    """They are drawn at random, so that nodes can start side by side on one machine."""
    return (port for port in random.sample(PORTS, len(PORTS)) if not _bind_error(host, port))


def _fixed_ports(host: str) -> dict[str, Any]:
    free = _free_ports(host)
    ports: dict[str, Any] = {service: next(free) for service in _SERVICES}
    return ports | {"worker_port_list": ",".join(map(str, free))}


def _bind_error(host: str, port: int) -> OSError | None:
    try:
        with socket.socket(_family(host)) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except OSError as error:
        return error
    return None


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


@contextlib.contextmanager
def _muted() -> Iterator[None]:
    """Ray's C++ code writes its own account of a failure to the terminal."""
    shown = {number: os.dup(number) for number in (1, 2)}
    try:
        with open(os.devnull, "wb") as nowhere:
            for number in shown:
                os.dup2(nowhere.fileno(), number)
        yield
    finally:
        for number, kept in shown.items():
            os.dup2(kept, number)
            os.close(kept)


@contextlib.contextmanager
def _explaining(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Ray raises plain ones too
        raise OperatorError(f"{failure}: {' '.join(str(error).split())[:400]}") from error


def _stop(node: Node | None, started: list[psutil.Process]) -> None:
    descendants = {*started, *psutil.Process().children(recursive=True)}
    if node:
        # A worker gets a second in which to tell the head that it is leaving.
        node.kill_all_processes(check_alive=False, allow_graceful=not node.head)
    for process in descendants:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(descendants, EXIT_S)
