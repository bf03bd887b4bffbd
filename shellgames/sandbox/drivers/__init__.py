"""What starts a sandbox. Past its start, a sandbox is a byte stream to its agent."""

from typing import Protocol


class SandboxError(Exception):
    """A sandbox did not start, or has broken. The message is for the operator."""


class Connection(Protocol):
    async def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes:
        """Return more of the agent's output, or raise `SandboxError` at its end."""

    async def close(self) -> None:
        """End the sandbox and everything in it."""


class Driver(Protocol):
    """Drivers travel to Session actors, so they must pickle."""

    async def start(self, disk_bytes: int) -> Connection:
        """Start a jail whose agent waits to be set up, or raise `SandboxError`."""
