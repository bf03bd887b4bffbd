"""`shellgames node`: lend this machine to a farm's Ray cluster until told to stop."""

import argparse
import re
import signal
import threading

from cluster import ray_runtime
from cluster.commands import Commands


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "node",
        help="start a Ray cluster for several gateways, or add this machine to one",
        epilog="Every machine needs the same token, in RAY_AUTH_TOKEN.",
    )
    role = parser.add_mutually_exclusive_group(required=True).add_argument
    role("--head", metavar="HOST:PORT", help="start a cluster at this machine's private address")
    role("--ray-address", metavar="HOST:PORT", help="join the cluster that has this head")
    parser.add_argument(
        "--resource",
        action="append",
        default=[],
        type=_resource,
        metavar="NAME",
        help="take the actors whose ray_resource is NAME",
    )
    parser.set_defaults(run=_node)


def _resource(name: str) -> str:
    if not re.fullmatch(r"(?!(CPU|GPU|TPU|memory|object_store_memory)$)[\w.-]+", name):
        raise argparse.ArgumentTypeError("give a name of your own, such as sandbox")
    return name


def _node(arguments: argparse.Namespace) -> int:
    ray_runtime.prepare_environment(embedded=False)
    ray_runtime.require_token()
    ray_runtime.check(ray_runtime.RaySettings(address=arguments.ray_address))
    from cluster import ray_node

    if arguments.head is None:
        node = ray_node.worker(arguments.ray_address, arguments.resource)
    else:
        node = ray_node.head(arguments.head, arguments.resource)
    with node as membership:
        told = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: told.set())
        if arguments.head:
            print(f"Gateways and nodes join with --ray-address {membership.head_address}")
        print("This node is ready. Ctrl-C stops it.", flush=True)
        while not told.wait(ray_node.WATCH_S):
            membership.confirm()
    return 0
