"""The limit on sandboxes per machine, which holds across processes and outlives none."""

import socket

from shellgames.sandbox.drivers import SandboxError


def take_slot(count: int, group: int) -> socket.socket:
    """Return a socket that holds one of the slots until it is closed."""
    slot = socket.socket(socket.AF_UNIX)
    for number in range(count):
        try:
            slot.bind(f"\0shellgames-sandbox-{group}-{number}")  # abstract: no file is left behind
        except OSError:
            continue
        return slot
    slot.close()
    raise SandboxError(f"all {count} sandboxes of this machine are in use; see sandbox.per_node")
