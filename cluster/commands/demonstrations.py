"""`shellgames demonstrations`: have a model write the reasoning for the generator's prompts."""

import argparse
import asyncio
from pathlib import Path

from cluster.commands import Commands
from cluster.config import load_config
from shellgames.backends.contract import ModelError
from shellgames.backends.settings import ModelSettings
from shellgames.errors import OperatorError
from shellgames.generation.demonstrations import CLUSTERS, Pool, shipped_examples, with_reasoning


def register(commands: Commands) -> None:
    parser = commands.add_parser("demonstrations", help="rebuild the Auto-CoT demonstrations")
    flag = parser.add_argument
    flag("--model", required=True, metavar="SPEC", help="the model that writes the reasoning")
    flag("--out", required=True, type=Path, metavar="FILE", help="the JSON file to write")
    flag("--examples", type=Path, metavar="FILE", help="a TOML pool, for the shipped one")
    flag("--clusters", type=int, default=CLUSTERS, metavar="N", help=f"default: {CLUSTERS}")
    flag("--config", type=Path, metavar="FILE", help="a TOML file with a [model] section")
    parser.set_defaults(run=_rebuild)


def _rebuild(arguments: argparse.Namespace) -> int:
    if arguments.clusters < 1:
        raise OperatorError("there must be at least one cluster; raise --clusters")
    if arguments.out.suffix.lower() != ".json" or not arguments.out.parent.is_dir():
        raise OperatorError(f"cannot write {arguments.out}; give --out a .json file in a directory")
    pool = Pool.read(arguments.examples) if arguments.examples else shipped_examples()
    pool = asyncio.run(_explain(pool, arguments.clusters, load_config(arguments).model))
    try:
        arguments.out.write_text(pool.dump(), encoding="utf-8")
    except OSError as error:
        raise OperatorError(
            f"cannot write {arguments.out}: {error.strerror}; check --out"
        ) from None
    count = sum(bool(example.reasoning) for example in pool.examples)
    print(f"Wrote {count} demonstrations. Set generation.demonstrations to {arguments.out}")
    return 0


async def _explain(pool: Pool, clusters: int, settings: ModelSettings) -> Pool:
    from shellgames.backends.dispatcher import Dispatcher

    async with Dispatcher(settings) as models:
        try:
            return await with_reasoning(pool, clusters, models)
        except ModelError as error:
            raise OperatorError(
                f"{settings.spec} did not answer ({error}); check --model"
            ) from None
