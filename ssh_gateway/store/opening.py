"""Opening the store that the configuration names."""

from pathlib import Path

from shellgames.errors import OperatorError
from ssh_gateway.store.database import Database, SQLite
from ssh_gateway.store.settings import StoreSettings
from ssh_gateway.store.store import Store

FILE_NAME = "store.db"


async def open_store(settings: StoreSettings, data_dir: Path) -> Store:
    database = database_for(settings, data_dir)
    try:
        return await Store.open(database)
    except BaseException:
        await database.close()
        raise


def database_for(settings: StoreSettings, data_dir: Path) -> Database:
    if settings.postgresql is None:
        return SQLite(data_dir / FILE_NAME)
    try:
        from ssh_gateway.store.postgresql import PostgreSQL
    except ImportError:
        raise OperatorError(
            "store.postgresql needs a further library; install with `pip install '.[postgresql]'`"
        ) from None
    return PostgreSQL(settings.postgresql)
