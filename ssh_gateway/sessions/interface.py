"""What the SSH side needs from the sessions behind it."""

import asyncio
from collections.abc import Callable
from typing import Protocol, TypeAlias

from shellgames.session.protocol import Brought, Down, Open, Up
from shellgames.shares import TimeShares
from ssh_gateway.site.directory import Directory
from ssh_gateway.site.thefts import Thefts
from ssh_gateway.view import View

Keep: TypeAlias = Callable[[Brought], asyncio.Future[None]]  # done once it is on disk


class Link(Protocol):
    """One channel. It ends with `Exit`, which `Close` asks for."""

    number: int

    def send(self, message: Down) -> None: ...


class Sessions(Protocol):
    secret: bytes  # made at the farm's first start; host keys derive from it
    directory: Directory
    thefts: Thefts
    time_shares: TimeShares  # of the gateway's event loop

    def next_channel(self) -> int:
        """Return a number for the `channel` field of a new channel's messages."""

    def open(
        self, view: View, request: Open, deliver: Callable[[list[Up]], None], keep: Keep
    ) -> Link:
        """Start a channel. `deliver` gets its messages once the changes behind them are stored."""

    async def has_view(self, view: View) -> bool:
        """Say whether a view is loaded or stored."""

    async def planted_view(self, own: View, user: str, kind: str, secret: str) -> View | None:
        """Find the view in which a "password", or a "key" in base64, was planted for `user`.

        The visitor's own view comes first, then the newest other one of the same host.
        """

    def admits_logins(self, view: View | None = None) -> bool:
        """Say False in overload, or if the sessions are full and this source has its share."""
