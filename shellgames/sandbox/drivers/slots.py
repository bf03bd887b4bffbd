"""The limits on sandboxes per machine, which hold across processes and outlive none."""

import contextlib
import hashlib
import socket

from shellgames.sandbox.drivers import SandboxError
from shellgames.sandbox.settings import SandboxSettings
from shellgames.shares import network_of


def take_slot(settings: SandboxSettings, source: str) -> contextlib.ExitStack:
    """Hold a slot until the result is closed. A source may have a quarter, and its network half."""
    total = settings.per_node
    pools = (
        (source, max(1, total // 4), "one source has its share of the sandboxes"),
        (f"net {network_of(source)}", max(1, total // 2), "one network has its share of them"),
        ("", total, f"all {total} sandboxes of this machine are in use"),
    )
    with contextlib.ExitStack() as held:
        for holder, count, complaint in pools:
            name = hashlib.sha256(f"{settings.host_uid} {holder}".encode()).hexdigest()[:32]
            if not _bind(held.enter_context(socket.socket(socket.AF_UNIX)), name, count):
                raise SandboxError(f"{complaint}; see sandbox.per_node")
        return held.pop_all()


def _bind(slot: socket.socket, name: str, count: int) -> bool:
    for number in range(count):
        with contextlib.suppress(OSError):
            slot.bind(f"\0shellgames-sandbox-{name}-{number}")  # abstract: no file is left behind
            return True
    return False
