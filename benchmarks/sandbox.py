"""What the sandbox adds to `python3 -c pass`, in one process with no SSH or Ray.

python -m benchmarks.sandbox [bubblewrap] [docker] [--rootfs DIR] [--runtime NAME]

Docker gets an engine of its own and the tests' small image, which needs root.
"""

import argparse
import asyncio
import contextlib
import statistics
import subprocess
import time

from shellgames.events import CommandFinished
from shellgames.router import Router
from shellgames.sandbox.choice import choose_driver
from shellgames.sandbox.route import Sandboxes
from shellgames.sandbox.settings import SandboxSettings
from tests.support.docker_engine import IMAGE, docker_engine
from tests.support.shell import open_shell

LINE = "python3 -c pass"
FILE_COUNTS = (10, 10_000)
SESSIONS, ROUNDS = 5, 10


def direct_ms():
    started = time.perf_counter()
    subprocess.run(["/usr/bin/python3", "-c", "pass"], check=True)
    return (time.perf_counter() - started) * 1000


async def added_ms(shell):
    """Each run is paired with a direct one, so that both meet the same load."""
    direct, started = direct_ms(), time.perf_counter()
    shown = await shell.run(LINE)
    elapsed_ms = (time.perf_counter() - started) * 1000
    assert (shown, shell.logged(CommandFinished)[-1].routes) == ("", {"python3": "sandbox"})
    return elapsed_ms - direct


async def measure(settings, files):
    driver = await choose_driver(settings, exposed=False)
    first, later, after_change = [], [], []
    for _ in range(SESSIONS):
        shell = await open_shell(router=Router(sandbox=Sandboxes(driver, settings)))
        assert await shell.run(f"for i in {{1..{files}}}; do echo $i > f$i; done") == ""
        first.append(await added_ms(shell))
        for _ in range(ROUNDS):
            later.append(await added_ms(shell))
            await shell.run("echo more >> f1")
            after_change.append(await added_ms(shell))
        await shell.close()
    medians = "".join(f"{statistics.median(each):14.0f}" for each in (first, later, after_change))
    print(f"{settings.driver:12}{files:8}{medians}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drivers", nargs="*", default=["bubblewrap", "docker"])
    parser.add_argument("--rootfs", default="/nonexistent", help="without it, this machine's /usr")
    parser.add_argument("--runtime")
    arguments = parser.parse_args()
    print(f"A direct run takes {statistics.median(direct_ms() for _ in range(20)):.0f} ms.")
    print("Median milliseconds added:")
    print(f"{'driver':12}{'files':>8}{'first run':>14}{'later':>14}{'after a write':>14}")
    for name in arguments.drivers:
        settings = SandboxSettings(
            driver=name, rootfs=arguments.rootfs, image=IMAGE, runtime=arguments.runtime
        )
        with docker_engine() if name == "docker" else contextlib.nullcontext():
            for files in FILE_COUNTS:
                asyncio.run(measure(settings, files))


if __name__ == "__main__":
    main()
