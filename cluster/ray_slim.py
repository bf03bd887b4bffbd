"""An embedded Ray node without three of its processes, which would take 180 MB.

It takes no jobs, so it needs neither of Ray's two agents, and its log monitor can be a thread.
"""

import contextlib
import re
import threading
from collections.abc import Iterator
from typing import Any

import psutil
from ray._private import services, utils
from ray._private.log_monitor import LogMonitor
from ray._private.node import Node

from cluster.ray_runtime import LOOPBACK

LOGS_S = 0.5
STOP_S = 5
_AGENT_COMMAND = re.compile(r"^(--\w+_agent_command=).*", re.DOTALL)


@contextlib.contextmanager
def without_agents() -> Iterator[None]:
    """A raylet insists on its agents, so it gets shells that only wait for it to end."""
    start = services.start_ray_process

    def start_bare(command: list[str], *arguments: Any, **options: Any) -> Any:
        bare = [_AGENT_COMMAND.sub(r'\1/bin/sh -c "read never"', each) for each in command]
        return start(bare, *arguments, **options)

    # Ray would import all that the agents need, to see whether it is there.
    with (
        _replaced(services, "start_ray_process", start_bare),
        _replaced(utils, "get_dashboard_dependency_error", ImportError),
    ):
        yield


@contextlib.contextmanager
def _replaced(module: object, name: str, function: object) -> Iterator[None]:
    original = getattr(module, name)
    setattr(module, name, function)
    try:
        yield
    finally:
        setattr(module, name, original)


@contextlib.contextmanager
def monitoring_logs(node: Node) -> Iterator[None]:
    """Pass what the actors print on to this process's terminal."""
    client: Any = node.get_gcs_client()  # type: ignore[no-untyped-call]
    directory = node.get_logs_dir_path()  # type: ignore[no-untyped-call]
    monitor: Any = LogMonitor(LOOPBACK, directory, client, psutil.pid_exists)
    stopped = threading.Event()

    def relay() -> None:
        while not stopped.wait(LOGS_S):
            with contextlib.suppress(OSError):  # a file went with its worker
                monitor.update_log_filenames()
                monitor.open_closed_files()
                while monitor.check_log_files_and_publish_updates() and not stopped.is_set():
                    pass

    thread = threading.Thread(target=relay, name="ray-logs", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(STOP_S)
