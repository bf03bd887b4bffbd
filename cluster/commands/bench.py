"""`shellgames bench`: measure an SSH server on this machine's loopback."""

import argparse
import json
import resource

from cluster.commands import Commands, above_zero, seconds
from shellgames.errors import OperatorError

MEASURES = {
    "round_trip": (500, "time N commands in one shell"),
    "visits": (2000, "CPU for N visits, each from a new address"),
    "shells": (1000, "memory for N open shells, and a newcomer's wait meanwhile"),
    "soak": (0, "memory, descriptors and processes over N visits"),
}


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "bench",
        help="measure an SSH server on loopback",
        description="Measure a disposable SSH server on 127.0.0.1. It is loaded heavily, and gets "
        "files in /tmp. Name measures to run only those.",
    )
    flag = parser.add_argument
    flag("--port", type=above_zero, default=2222, help="default: 2222")
    flag("--login", required=True, metavar="USER:PASSWORD")
    flag(
        "--pid",
        type=above_zero,
        help="the server's first process; by default, the one that listens",
    )
    for name, (default, text) in MEASURES.items():
        flag(
            f"--{name.replace('_', '-')}", type=above_zero, metavar="N", help=f"{text} ({default})"
        )
    flag("--settle", type=seconds, default=12, metavar="S", help="time to count after visits (12)")
    flag("--json", action="store_true", help="print one JSON object for each measure")
    parser.set_defaults(run=_bench)


def _bench(arguments: argparse.Namespace) -> int:
    import asyncssh
    import psutil
    import uvloop

    from evaluation.bench.client import WrongAnswer

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    try:
        uvloop.run(_measure(arguments))
    except asyncssh.PermissionDenied:
        raise OperatorError("the server refuses this login; check --login") from None
    except psutil.Error as error:
        raise OperatorError(f"cannot watch the server ({error}); run as its user") from None
    except (OSError, asyncssh.Error, WrongAnswer) as error:
        raise OperatorError(f"the server failed: {str(error) or 'no answer in time'}") from None
    return 0


async def _measure(arguments: argparse.Namespace) -> None:
    from evaluation.bench.client import Visitors
    from evaluation.bench.measures import Bench
    from evaluation.bench.usage import find_server

    user, _, password = arguments.login.partition(":")
    server = find_server(arguments.port, arguments.pid)
    bench = Bench(Visitors(arguments.port, user, password), server, arguments.settle)
    counts = {name: count for name in MEASURES if (count := getattr(arguments, name))}
    counts = counts or {name: count for name, (count, _) in MEASURES.items() if count}
    for name, count in counts.items():
        figures = await getattr(bench, name)(count)
        if arguments.json:
            print(json.dumps({"measure": name, "count": count, **figures}), flush=True)
        else:
            shown = (f"{key} {_short(value)}" for key, value in figures.items())
            print(f"{name} ({count}): {', '.join(shown)}", flush=True)


def _short(value: object) -> str:
    return f"{value:.2f}" if isinstance(value, float) else str(value)
