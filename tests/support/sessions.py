"""Real sessions and a real store, with the actors' work done in this process."""

import contextlib
import functools

from actors.session_pool import SessionPool
from actors.session_settings import SessionSettings
from shellgames.kernel.limits import Limits
from shellgames.session.host import SessionHost, Wiring
from ssh_gateway.sessions.manager import SessionManager
from ssh_gateway.site.decoys import Decoys
from ssh_gateway.site.settings import PersonaSettings
from ssh_gateway.store.database import SQLite
from ssh_gateway.store.settings import StoreSettings
from ssh_gateway.store.store import Store


class LocalHost(SessionHost):
    def stop(self):
        pass


@functools.cache
def decoys_of(*personas):
    return Decoys(PersonaSettings(use=personas))


@contextlib.asynccontextmanager
async def in_process_sessions(
    data_dir,
    *,
    settings=None,
    limits=None,
    download=None,
    personas=("web",),
    host=LocalHost,
    database=None,
    decoys=None,
    **routes,
):
    """Yield a `SessionManager`. With `host=RemoteHost` its actors are Ray's."""
    data_dir.mkdir(exist_ok=True)
    settings = settings or SessionSettings(warm_actors=1, max_actors=1)
    store = await Store.open(database or SQLite(data_dir / "store.db"))
    decoys = decoys or decoys_of(*personas)
    wiring = Wiring(limits or Limits(), downloads=bool(download), **routes)
    pool = SessionPool(settings, lambda: host(wiring), decoys.images)
    manager = SessionManager(settings, pool, store, decoys, wiring.limits, download)
    await manager.start(StoreSettings())
    try:
        yield manager
    finally:
        await manager.close()
        await store.database.close()
