"""Run `shellgames bench` on a fresh farm, a fresh Cowrie and a real sshd, turn by turn.

    python -m benchmarks.against_cowrie VENV [--sshd PORT USER:PASSWORD] [FLAG OF BENCH...]

See `benchmarks.cowrie` for VENV and what this needs. The sshd must be running, and disposable.
Each figure is the median of the rounds.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict

import psutil

from benchmarks import cowrie
from evaluation.bench.usage import usage_of
from tests.support.farm import PASSWORD, Farm

REST_S = 5


def report_start(name, process, began):
    started = time.monotonic() - began
    time.sleep(REST_S)
    memory = usage_of(psutil.Process(process.pid)).memory_mb
    print(f"{name}: listens after {started:.1f} s, {memory:.0f} MB at rest", flush=True)


def bench(port, login, flags):
    command = [sys.executable, "-m", "cluster", "bench", "--json", "--port", str(port)]
    output = subprocess.check_output([*command, "--login", login, *flags])
    for figures in map(json.loads, output.splitlines()):
        measure = f"{figures.pop('measure')} ({figures.pop('count')})"
        yield from ((f"{measure} {key}", value) for key, value in figures.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv")
    parser.add_argument("--sshd", nargs=2, metavar=("PORT", "USER:PASSWORD"))
    parser.add_argument("--rounds", type=int, default=3)
    arguments, flags = parser.parse_known_args()
    results = defaultdict(lambda: defaultdict(list))
    with contextlib.ExitStack() as running:
        began = time.monotonic()
        farm = running.enter_context(Farm(running.enter_context(tempfile.TemporaryDirectory())))
        report_start("ShellGames", farm.process, began)
        began = time.monotonic()
        report_start("Cowrie", running.enter_context(cowrie.running_cowrie(arguments.venv)), began)
        servers = {
            "ShellGames": (farm.port, f"root:{PASSWORD}", flags),
            "Cowrie": (cowrie.PORT, f"root:{cowrie.PASSWORD}", flags),
        }
        if arguments.sshd:
            servers["sshd"] = (*arguments.sshd, ["--round-trip", "500"])
        for _ in range(arguments.rounds):
            for name, server in servers.items():
                for figure, value in bench(*server):
                    results[figure][name].append(value)
    for figure, by_server in results.items():
        medians = (f"{name} {statistics.median(each):.2f}" for name, each in by_server.items())
        print(f"{figure}: {', '.join(medians)}")


if __name__ == "__main__":
    main()
