"""What starts a sandbox. Past its start, a sandbox is a byte stream to its agent."""

import asyncio
from typing import Protocol

from shellgames.sandbox.agent.frames import pack

TRIAL_S = 60


class SandboxError(Exception):
    """A sandbox did not start, or has broken. The message is for the operator."""


class Connection(Protocol):
    async def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes:
        """Return more of the agent's output, or raise `SandboxError` at its end."""

    async def close(self) -> None:
        """End the sandbox and everything in it."""


class Jail(Protocol):
    """One kind of isolation. It must be hashable, and pickle."""

    @property
    def name(self) -> str: ...

    async def spawn(self, disk_bytes: int) -> Connection:
        """Run `runtime.COMMAND` as process 1, with an empty tmpfs at the agent's `ROOT`."""


class Driver(Protocol):
    """Where sandboxes come from. Drivers travel to Session actors, so they must pickle."""

    @property
    def name(self) -> str: ...

    async def start(self, disk_bytes: int, source: str) -> Connection:
        """Return a blank sandbox that counts as this source's, or raise `SandboxError`."""

    async def check(self, disk_bytes: int) -> None:
        """Start a sandbox and end it, or raise `SandboxError`."""

    def keep_spare(self, disk_bytes: int) -> None:
        """From now on, have one started before it is asked for."""


async def try_out(connection: Connection) -> None:
    """Have a blank sandbox's agent confine and trace a child, which a machine may forbid."""
    try:
        await connection.send(pack("trial"))
        seen = b""
        async with asyncio.timeout(TRIAL_S):
            while pack("passed") not in seen:
                seen = seen[-100:] + await connection.receive()
    except TimeoutError:
        raise SandboxError("it did not answer") from None
    finally:
        await connection.close()
