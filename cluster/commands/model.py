"""`shellgames model set`: move a running farm to another model."""

import argparse
from pathlib import Path

from cluster import DEFAULT_DATA_DIR
from cluster.commands import Commands
from cluster.config import load_config
from cluster.control import ask
from shellgames.backends.settings import parse_spec


def register(commands: Commands) -> None:
    parser = commands.add_parser("model", help="change a running farm's model")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    setter = actions.add_parser("set", help="load and probe a model, then switch to it")
    setter.add_argument("spec", metavar="SPEC", help="none, local[:NAME], openai:NAME or vllm:NAME")
    setter.add_argument(
        "--data-dir",
        type=Path,
        metavar="DIR",
        help=f"that of the running farm (default: ./{DEFAULT_DATA_DIR})",
    )
    setter.set_defaults(run=_set)


def _set(arguments: argparse.Namespace) -> int:
    spec = parse_spec(arguments.spec)  # here, where a relative path has its meaning
    ask(load_config(arguments).data_dir, "model.set", spec=spec)
    print(f"The model is now {spec}")
    return 0
