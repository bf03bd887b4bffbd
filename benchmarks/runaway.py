"""Type runaway input over SSH, while a second visitor on the same actor keeps running `echo`.

python -m benchmarks.runaway [TEXT]    # only the lines that contain TEXT
"""

import asyncio
import sys
import tempfile
import time

from tests.support.farm import Farm

ONE_ACTOR = "[sessions]\nwarm_actors = 1\nmax_actors = 1\n[limits]\ncpu_seconds = 8\n"
PAUSE_S = 0.05
GIGABYTE = "head -c 16M /dev/zero | {0} > a; for i in {{1..64}}; do cat a; done > bomb"
TRAP = "$(printf a%.0s {1..60})b"
LINES = [
    "while :; do :; done",
    "while :; do /bin/true; done",
    "awk 'BEGIN { while (1); }'",
    "yes > /dev/null",
    "bash -c ':(){ :|:& };:' 2>&1 | tail -1",
    "x='eval $x'; eval $x",
    "echo {1..999999999}",
    "echo " + "{a,b}" * 40,
    "echo " + "$(" * 3000 + ")" * 3000,
    "echo $((9**9**9))",
    "echo '9^9^9' | bc",
    f"echo {TRAP} | grep -E '^(a|aa)+$'",
    f"echo {TRAP} | grep -P '^(a|aa)+$'",
    f"echo {TRAP} | sed -E 's/^(a*)*(a*)*\\1\\2$/x/'",
    f"echo {TRAP} | awk '/^(a|aa)+$/'",
    f"[[ {TRAP} =~ ^(a|aa)+$ ]]",
    "yes > f",
    "cat /dev/urandom > f",
    "for i in {1..60}; do head -c 4M /dev/urandom; done > f",
    "head -c 9G /dev/zero | sort",
    "yes | sort",
    GIGABYTE.format("gzip") + "; gunzip < bomb > f",
    GIGABYTE.format("bzip2") + "; bunzip2 < bomb > f",
    GIGABYTE.format("xz -0") + "; unxz < bomb > f",
    "truncate -s 300M z; tar czf bomb z; rm z; tar xf bomb",
]


async def bystander(terminal, waits):
    while True:
        started = time.perf_counter()
        assert await terminal.run("echo here") == "here\n"
        waits.append(time.perf_counter() - started)
        await asyncio.sleep(PAUSE_S)


async def measure(farm, line, source):
    async with farm.terminal(source=source) as visitor, farm.terminal() as other:
        waits, started = [], time.perf_counter()
        watching = asyncio.create_task(bystander(other, waits))
        shown = await visitor.run(line)
        elapsed_s = time.perf_counter() - started
        assert "alive\n" in await visitor.run("rm -f f z; echo alive")
        answers = len(waits)
        while len(waits) == answers and not watching.done():
            await asyncio.sleep(PAUSE_S)
        assert watching.cancel(), watching.exception()
    last = shown.strip().rpartition("\n")[2][-60:]
    print(f"{line[-44:]:44} {elapsed_s:5.1f} s, other's worst {max(waits) * 1000:4.0f} ms: {last}")


async def main():
    chosen = [line for line in LINES if "".join(sys.argv[1:]) in line]
    with tempfile.TemporaryDirectory() as directory, Farm(directory, config=ONE_ACTOR) as farm:
        for number, line in enumerate(chosen, start=2):
            await measure(farm, line, f"127.0.0.{number}")


if __name__ == "__main__":
    asyncio.run(main())
