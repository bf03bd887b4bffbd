"""Which model has which role, as one process last saw it."""

import time
from collections.abc import Mapping
from typing import TypeAlias

from shellgames.backends.contract import Models, Serving
from shellgames.backends.settings import Role

Roles: TypeAlias = Mapping[Role, Serving]

RECENT_S = 1.0


class RoleWatch:
    """Asking costs a call to the pool, which a pause after an exact command is not worth."""

    def __init__(self, models: Models, *, needs_guard: bool) -> None:
        self._models = models
        self._needed = {"generator", "guard"} if needs_guard else {"generator"}
        self._roles: Roles = {}
        self._seen_at = -RECENT_S

    async def current(self) -> Roles:
        """Return who serves, or nothing if an answer could not be both made and checked."""
        roles = await self._models.serving()
        self._roles = roles if self._needed <= roles.keys() else {}
        self._seen_at = time.monotonic()
        return self._roles

    async def recent(self) -> Roles:
        is_fresh = time.monotonic() - self._seen_at < RECENT_S
        return self._roles if is_fresh else await self.current()
