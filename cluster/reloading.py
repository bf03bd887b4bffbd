"""Applying a changed configuration to a running farm: all of it is checked before any is used."""

import asyncio
from collections.abc import Callable, Iterator

from pydantic import BaseModel

from cluster import images
from cluster.config import Config
from cluster.decoy_builder import build_decoys
from shellgames.errors import OperatorError
from ssh_gateway.gateway import Gateway
from ssh_gateway.sessions.manager import SessionManager
from ssh_gateway.sinks.sinks import Sinks
from ssh_gateway.site.decoys import Decoys

LOGIN_KEYS = ("logins", "userdb", "accept_after_tries")
RELOADED = (
    "personas.",
    "sinks.",
    "alerts.",
    "analysis.",
    *(f"gateway.{key}" for key in LOGIN_KEYS),
)


class Reloader:
    def __init__(
        self,
        started_with: Config,
        reread: Callable[[], Config],
        gateway: Gateway,
        sessions: SessionManager,
        sinks: Sinks,
        roots: set[str],
    ) -> None:
        """`roots` are the root file systems that are kept, to which a new persona's is added."""
        self._roots = roots
        self._started_with, self._reread = started_with, reread
        self._gateway, self._sessions, self._sinks = gateway, sessions, sinks
        self._one_at_a_time = asyncio.Lock()

    async def reload(self) -> list[str]:
        """Return the changed keys that need a restart. An `OperatorError` changes nothing."""
        async with self._one_at_a_time:
            config = await asyncio.to_thread(self._reread)
            logins = {key: getattr(config.gateway, key) for key in LOGIN_KEYS}
            settings = self._started_with.gateway.model_copy(update=logins)
            has_default_sandbox = (
                self._started_with.sandbox.driver == "auto" and self._sessions.decoys.routes.sandbox
            )
            if has_default_sandbox and settings.admits_strangers:
                raise OperatorError(
                    "these logins would let strangers into the sandbox, which is on by default "
                    "only without them; restart the farm instead"
                )
            policy = self._gateway.policy_for(settings)
            await self._sessions.use(await self._build(config))
            self._gateway.use(policy)
            await self._sinks.configure(config.sinks, config.alerts)
        changed = _changed_keys(self._started_with, config)
        return [key for key in changed if not key.startswith(RELOADED)]

    async def _build(self, config: Config) -> Decoys:
        config = self._started_with.model_copy(update={"personas": config.personas})
        self._roots |= await asyncio.to_thread(images.prepare, config)
        return await build_decoys(config.personas, config.site, self._sessions.decoys.routes)


def _changed_keys(old: BaseModel, new: BaseModel) -> Iterator[str]:
    for name, before in old:
        after = getattr(new, name)
        if isinstance(before, BaseModel) and isinstance(after, BaseModel):
            yield from (f"{name}.{key}" for key in _changed_keys(before, after))
        elif before != after:
            yield name
