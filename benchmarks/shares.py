"""What one source can cost a bystander in its own /24, over SSH against a real farm.

python -m benchmarks.shares [--seconds N] [LOAD ...]    # by default, every load
python -m benchmarks.shares --long-jobs                 # how long big jobs take, beside the loads

One load starts every N seconds, and goes on beside the later ones.
The room for captures, recordings and views is made small, so that the loads overfill it. Time,
memory and the log have their defaults. The farm listens on a block, so run this in a network
namespace with only loopback.
"""

import argparse
import asyncio
import contextlib
import hashlib
import itertools
import json
import multiprocessing
import sqlite3
import statistics
import tempfile
import time

import asyncssh
import psutil

from shellgames.log_format import log_files
from ssh_gateway.store.planted import lookup_of
from tests.support.farm import Farm, free_port

CONFIG = """
[gateway]
captures_mb = 256
recordings_mb = 16
[store]
max_size_mb = 200
"""
HOG, BYSTANDER, EARLIER = "127.0.0.66", "127.0.0.2", "127.0.0.3"
DECOYS = [f"127.1.0.{number}" for number in range(1, 43)]
CHEAP = {"server_host_key_algs": ["ssh-ed25519"], "preferred_auth": "password"}
NOISE = "for i in {1..25}; do head -c 4M /dev/urandom; done"
STORED_VIEWS = 100_000
PAUSE_S = 0.05
LINES = ["echo here", "cat /etc/passwd | grep root", "date >> /tmp/notes", "ls -l /etc | wc -l"]
LONG_JOBS = {
    "seq 1000000 | sed s/1/x/ | tail -1": "x000000\n",
    "seq 3000000 | sort -n | tail -1": "3000000\n",
}


def hog(farm, decoy=DECOYS[0]):
    return farm.terminal(source=HOG, host=decoy, **CHEAP)


async def type_for_ever(farm, decoy, *lines, again=True):
    """A shell that the farm has ended is opened anew."""
    while True:
        with contextlib.suppress(EOFError, TimeoutError, OSError, asyncssh.Error):
            async with hog(farm, decoy) as terminal:
                for line in itertools.cycle(lines) if again else lines:
                    await terminal.run(line)
                await asyncio.Future()


def files(farm):
    flood = "yes > /tmp/f; sleep 999 &"
    unique = f"{NOISE} > /tmp/g; sleep 999 &"
    return [type_for_ever(farm, decoy, flood, unique, again=False) for decoy in DECOYS[10:]]


def programs(farm):
    fill = "yes $(printf %0999d 0) | head -c 50M > /tmp/n"
    jobs = "for i in {1..12}; do tac /tmp/n | sleep 999 & done"
    return [type_for_ever(farm, DECOYS[1], fill, jobs, again=False)]


def spinners(farm):
    lines = ["(while :; do :; done) &"] * 15
    return [type_for_ever(farm, DECOYS[2], *lines, again=False) for _ in range(8)]


def copies(farm):
    line = "seq 1000000 > /tmp/0; for i in {1..34}; do cp /tmp/0 /tmp/$i; done"
    return [farm.run(line, source=HOG, host=f"127.1.0.{100 + n}", **CHEAP) for n in range(42)]


def captures(farm):
    return [type_for_ever(farm, DECOYS[3], f"{NOISE} > /tmp/x; rm /tmp/x")]


def log(farm):
    line = 'a=$(printf %0100000d 0); while :; do wall "$a"; nosuch "$a"; done >/dev/null 2>&1'
    return [type_for_ever(farm, DECOYS[4], line)]


def recordings(farm):
    async def flood():
        while True:
            async with farm.connect(source=HOG, host=DECOYS[5], **CHEAP) as connection:
                await connection.run("seq 400000", term_type="xterm", encoding=None)

    return [flood()]


def passwords(farm):
    async def guess():
        while True:
            with contextlib.suppress(asyncssh.PermissionDenied):
                await farm.connect(password="wrong", source=HOG, host=DECOYS[0], **CHEAP)

    return [guess() for _ in range(100)]


LOADS = {
    load.__name__: load
    for load in (programs, files, copies, captures, log, recordings, passwords, spinners)
}


def add_views(farm, numbers):
    """As many bots as have each set root's password on the first decoy."""
    host = DECOYS[0]
    sources = [f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}" for n in numbers]
    with contextlib.closing(sqlite3.connect(farm.data_dir / "store.db", 60)) as store, store:
        [image] = store.execute("SELECT image FROM views").fetchone()
        store.executemany(
            "INSERT INTO views (id, host, source, image, fence, used) VALUES (?, ?, ?, ?, 1, ?)",
            [(f"{host} {source}", host, source, image, time.time()) for source in sources],
        )
        lookup = lookup_of(host, "root", "password", "")
        store.executemany(
            "INSERT INTO planted VALUES (?, ?, 'root', 'password', ?, ?, ?)",
            [
                (f"{host} {each}", host, f"$1${each[-8:]}$x", lookup, time.time())
                for each in sources
            ],
        )


async def wrong_password_ms(farm):
    """Each has a connection of its own, and counts the processor time of the gateway."""
    gateway = psutil.Process(farm.process.pid)
    before = sum(gateway.cpu_times()[:2])
    await asyncio.gather(
        *(farm.connect(password="x", host=DECOYS[0], **CHEAP) for _ in range(40)),
        return_exceptions=True,
    )
    return (sum(gateway.cpu_times()[:2]) - before) / 40 * 1000


def memory_mb(farm):
    total = 0
    for process in [psutil.Process(farm.process.pid), *farm.descendants()]:
        with contextlib.suppress(psutil.Error):
            info = process.memory_info()
            total += info.rss - info.shared
    return total / (1 << 20)


async def bystander(farm, waits, logins, refusals, memory):
    async def type_lines():
        async with farm.terminal(source=BYSTANDER, **CHEAP) as terminal:
            for line in itertools.cycle(LINES):
                started = time.perf_counter()
                assert "Killed" not in await terminal.run(line)
                waits.append(time.perf_counter() - started)
                await asyncio.sleep(PAUSE_S)

    async def log_in():
        for number in itertools.count():
            started = time.perf_counter()
            try:
                await farm.run("id", source=f"127.0.{number % 2}.{number % 50 + 100}", **CHEAP)
                logins.append(time.perf_counter() - started)
            except (asyncssh.Error, OSError) as error:
                refusals.append(error)
            memory.append(await asyncio.to_thread(memory_mb, farm))
            await asyncio.sleep(0.5)

    await asyncio.gather(type_lines(), log_in())


async def leave_traces(farm, source):
    async with farm.terminal(source=source, **CHEAP) as terminal:
        await terminal.run(f"echo payload of {source} > /tmp/payload")


async def dropped(farm):
    """Name what is missing of the earlier visitor's, of a later one's, and of the stored views."""
    await leave_traces(farm, later := "127.0.0.4")
    await asyncio.sleep(3)
    lines = (line for path in log_files(farm.data_dir) for line in path.open())
    events = [json.loads(line) for line in lines if HOG not in line[:300]]
    found = {}
    for source in (EARLIER, later):
        payload = f"payload of {source}\n"
        own = [each for each in events if each["src_ip"] == source]
        casts = [farm.data_dir / each["ttylog"] for each in own if "ttylog" in each]
        capture = farm.data_dir / "captures" / hashlib.sha256(payload.encode()).hexdigest()
        shown = await farm.run("cat /tmp/payload", source=source, **CHEAP)
        found[f"events of {source}"] = any("payload" in each.get("input", "") for each in own)
        found[f"recording of {source}"] = casts and casts[0].exists()
        found[f"capture of {source}"] = capture.exists()
        found[f"view of {source}"] = shown.stdout == payload
    found["others' events"] = all(each["eventid"] != "shellgames.events.dropped" for each in events)
    with contextlib.closing(sqlite3.connect(farm.data_dir / "store.db", 60)) as store:
        [count] = store.execute("SELECT count(*) FROM views WHERE source LIKE '10.%'").fetchone()
    found["stored views"] = count == STORED_VIEWS
    return [name for name, is_there in found.items() if not is_there]


async def long_jobs(farm):
    async with farm.connect(source="127.0.0.5", **CHEAP) as connection:
        for line, expected in LONG_JOBS.items():
            started = time.perf_counter()
            result = await connection.run(line, stdin=asyncssh.DEVNULL)
            verdict = "right" if result.stdout == expected else f"WRONG {result.stdout!r}"
            print(f"{line}: {time.perf_counter() - started:.1f} s, {verdict}")


def spread(seconds):
    ordered = sorted(each * 1000 for each in seconds)
    median, p99 = statistics.median(ordered), ordered[len(ordered) * 99 // 100]
    return f"{len(ordered)}, median {median:.0f} ms, p99 {p99:.0f} ms, worst {ordered[-1]:.0f} ms"


def run_loads(farm, names, seconds):
    """This has a process of its own, or its SSH clients would delay the bystander's."""

    async def run():
        started = []
        for name in names:
            started.append(asyncio.gather(*LOADS[name](farm), return_exceptions=True))
            await asyncio.sleep(seconds)
        await asyncio.Future()

    asyncio.run(run())


async def measure(farm, arguments):
    await leave_traces(farm, EARLIER)
    add_views(farm, range(100))
    few_ms = await wrong_password_ms(farm)
    add_views(farm, range(100, STORED_VIEWS))
    many_ms = await wrong_password_ms(farm)
    print(f"A wrong password: {few_ms:.1f} ms with 100 views, {many_ms:.1f} with {STORED_VIEWS:,}")
    waits, logins, refusals, memory = [], [], [], [memory_mb(farm)]
    names = arguments.loads or [*LOADS]
    loads = multiprocessing.get_context("fork").Process(
        target=run_loads, args=(farm, names, arguments.seconds)
    )
    loads.start()
    try:
        watching = asyncio.create_task(bystander(farm, waits, logins, refusals, memory))
        for name in names:
            before = len(waits)
            await asyncio.sleep(arguments.seconds)
            print(f"+ {name:10} {memory[-1] - memory[0]:5.0f} MB; lines: {spread(waits[before:])}")
        if arguments.long_jobs:
            await long_jobs(farm)
        assert watching.cancel(), watching.exception()
        missing = await dropped(farm)
    finally:
        loads.kill()
    print(f"The bystander's lines: {spread(waits)}")
    print(f"Other visits: {spread(logins)}; refused: {len(refusals)}")
    print(f"Memory grew by {max(memory) - memory[0]:.0f} MB at most, from {memory[0]:.0f} MB")
    print(f"Dropped of others': {', '.join(missing) or 'nothing'}")
    for pattern in ("events*.jsonl", "captures/*", "recordings/*", "store.db"):
        size = sum(each.stat().st_size for each in farm.data_dir.glob(pattern))
        print(f"{pattern}: {size >> 20} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", metavar="LOAD", help=", ".join(LOADS))
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--long-jobs", action="store_true")
    arguments, port = parser.parse_args(), free_port()
    with (
        tempfile.TemporaryDirectory() as directory,
        Farm(directory, "--listen", f"127.1.0.0/24:{port}", config=CONFIG, port=port) as farm,
    ):
        asyncio.run(measure(farm, arguments))
        print(farm.output.partition("stops the farm.\n")[2], end="")


if __name__ == "__main__":
    main()
