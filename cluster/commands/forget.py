"""`shellgames forget`: erase one source from the log, the store, the recordings and the index."""

import argparse
import asyncio

from cluster import data_dir
from cluster.commands import Commands
from cluster.config import Config, add_farm_flags, load_config
from cluster.control import ask
from shellgames.addresses import parse_address, source_of
from shellgames.analysis.logs import Logs
from shellgames.errors import OperatorError


def register(commands: Commands) -> None:
    parser = commands.add_parser("forget", help="erase all that one source did")
    parser.add_argument("address", metavar="ADDRESS", help="of an IPv6 one, its whole /64 goes")
    add_farm_flags(parser)
    parser.set_defaults(run=_forget)


def _forget(arguments: argparse.Namespace) -> int:
    try:
        source = source_of(parse_address(arguments.address.strip().removesuffix("/64")))
    except ValueError:
        raise OperatorError(f"{arguments.address!r} is no IP address") from None
    config = load_config(arguments)
    Logs(config.data_dir)  # refuses a directory that is no farm's
    try:
        with data_dir.claimed(config.data_dir):
            counts = asyncio.run(_on_a_stopped_farm(config, source))
    except data_dir.InUse:
        counts = ask(config.data_dir, "forget", source=source)
    erased = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
    print(f"Erased {source}. {erased.capitalize()}. Other captures and backups are left.")
    return 0


async def _on_a_stopped_farm(config: Config, source: str) -> dict[str, int]:
    from cluster.forgetting import forget
    from ssh_gateway.store.opening import FILE_NAME, open_store

    if not (config.store.postgresql or (config.data_dir / FILE_NAME).exists()):
        return await forget(source, config.data_dir, None)
    store = await open_store(config.store, config.data_dir)
    try:
        return await forget(source, config.data_dir, store.database)
    finally:
        await store.database.close()
