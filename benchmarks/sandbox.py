"""What the sandbox adds to `python3 -c pass`, in one process with no SSH or Ray.

python -m benchmarks.sandbox [gvisor] [bubblewrap] [docker]

A spare sandbox is ready, as in a farm. Docker gets an engine of its own, which needs root.
"""

import argparse
import asyncio
import contextlib
import os
import statistics
import time

import psutil

from shellgames.events import CommandFinished
from shellgames.memory.tree import Quota
from shellgames.router import Router
from shellgames.sandbox.choice import choose_driver
from shellgames.sandbox.route import Sandboxes, disk_bytes_for
from shellgames.sandbox.settings import SandboxSettings
from tests.support.docker_engine import docker_engine
from tests.support.shell import open_shell

LINE = "python3 -c pass"
FILE_COUNTS = (10, 10_000)
SESSIONS, ROUNDS = 3, 10
SPARE_S = 3
HOST_UID = 61_010  # apart from any farm's


def direct_ms():
    """Return the elapsed time and the CPU time."""
    started = time.perf_counter()
    pid = os.posix_spawn("/usr/bin/python3", LINE.split(), {"LANG": "C.UTF-8"})
    usage = os.wait4(pid, 0)[2]
    return (time.perf_counter() - started) * 1000, (usage.ru_utime + usage.ru_stime) * 1000


def jail_cpu_s():
    """By process, with its ended children, in ticks. Docker's own daemons are left out."""
    if os.geteuid():
        jail = psutil.Process().children(recursive=True)
    else:
        everything = psutil.process_iter(["uids"])
        jail = [each for each in everything if each.info["uids"].real == HOST_UID]
    found = {}
    for process in jail:
        with contextlib.suppress(psutil.NoSuchProcess):  # an earlier session's
            found[process.pid] = sum(process.cpu_times()[:4])
    return found


async def added_ms(shell):
    """Each run is paired with a direct one, so that both meet the same load."""
    (direct, direct_cpu), jail_before = direct_ms(), jail_cpu_s()
    started, cpu_before = time.perf_counter(), time.process_time()
    shown = (await shell.execute(LINE)).stdout
    elapsed, cpu = time.perf_counter() - started, time.process_time() - cpu_before
    assert (shown, shell.logged(CommandFinished)[-1].routes) == (b"", {"python3": "sandbox"})
    cpu += sum(spent - jail_before.get(pid, 0) for pid, spent in jail_cpu_s().items())
    return elapsed * 1000 - direct, cpu * 1000 - direct_cpu


def summary(runs):
    elapsed, cpu = zip(*runs, strict=True)
    return f"{statistics.median(elapsed):.0f} ({statistics.mean(cpu):.0f})"


async def measure(settings, files):
    driver = await choose_driver(settings, exposed=False)
    first, later, after_change = [], [], []
    for _ in range(SESSIONS):
        driver.keep_spare(disk_bytes_for(Quota()))
        shell = await open_shell(router=Router(sandbox=Sandboxes(driver, settings, "127.0.0.1")))
        assert await shell.run(f"for i in {{1..{files}}}; do echo $i > f$i; done") == ""
        await asyncio.sleep(SPARE_S)
        first.append(await added_ms(shell))
        await asyncio.sleep(SPARE_S)
        for _ in range(ROUNDS):
            later.append(await added_ms(shell))
            await shell.run("echo more >> f1")
            after_change.append(await added_ms(shell))
        await shell.close()
    cells = "".join(f"{summary(each):>14}" for each in (first, later, after_change))
    print(f"{settings.driver:12}{files:8}{cells}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drivers", nargs="*", default=["gvisor", "bubblewrap", "docker"])
    arguments = parser.parse_args()
    print("Milliseconds: the median elapsed (and the mean CPU time, which load disturbs less).")
    print(f"A direct run takes {summary([direct_ms() for _ in range(20)])}. The sandbox adds:")
    print(f"{'driver':12}{'files':>8}{'first run':>14}{'later':>14}{'after a write':>14}")
    for name in arguments.drivers:
        settings = SandboxSettings(driver=name, host_uid=HOST_UID)
        with (
            docker_engine() if name == "docker" else contextlib.nullcontext(),
            asyncio.Runner() as loop,
        ):
            for files in FILE_COUNTS:
                loop.run(measure(settings, files))


if __name__ == "__main__":
    main()
