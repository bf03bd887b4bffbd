"""`shellgames demo`: show a model and speculation at work, on a farm that lasts a few minutes."""

import argparse
import asyncio

from cluster.commands import Commands
from shellgames.backends.settings import NO_MODEL, parse_spec
from shellgames.errors import OperatorError


def register(commands: Commands) -> None:
    parser = commands.add_parser("demo", help="watch two visitors meet a model and its guesses")
    parser.add_argument(
        "--model", default="local", metavar="SPEC", help="local (default), openai:NAME or vllm:NAME"
    )
    parser.set_defaults(run=_demonstrate)


def _demonstrate(arguments: argparse.Namespace) -> int:
    from cluster.demo import demonstrate

    if (spec := parse_spec(arguments.model)) == NO_MODEL:
        raise OperatorError("the demo needs a model; leave --model out for a local one")
    asyncio.run(demonstrate(spec))
    return 0
