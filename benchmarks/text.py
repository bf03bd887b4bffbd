"""The text programs on a million lines, beside this machine's own: python -m benchmarks.text

Times are CPU seconds, as medians of three. Each output must equal the real program's. A stall is
the longest that the event loop stood still. The whole run takes about three minutes.
"""

import argparse
import asyncio
import gc
import random
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from actors.session import YOUNG_OBJECTS
from shellgames.kernel.limits import Limits
from tests.support.shell import Visitor, open_shell

# `numbers` counts from 1, and `log` has lines such as "10.4.17.9 user512 GET /a/9f3c.html 200 734".
LINES = {
    "loop": ["n=0; for ((i = 0; i < 100000; i++)); do n=$((n + i)); done; echo $n"],
    "grep": [
        "grep -c 7 numbers",
        "grep user512 log",
        "grep -v ' 200 ' log",
        "grep -ci 'post.*HTML' log",
        "grep -nE '^10\\.1[0-9]\\.' log",
        "grep -oE 'user[0-9]+' log",
    ],
    "sort": ["sort -n numbers", "sort log", "sort -k6,6nr log", "sort -u -t. -k2,2 log"],
    "awk": [
        "awk '{s += $1} END {print s}' numbers",
        "awk '{print $2, $6}' log",
        "awk '$5 == 404 {n[$2]++} END {for (k in n) print k, n[k]}' log",
        "awk -F. '/POST/ && NR % 2 {printf \"%-5s %d\\n\", $2, $3}' log",
        "awk '{for (i = 1; i <= NF; i++) n += length($i)} END {print n}' log",
        "awk '{gsub(/user/, \"u\"); $3 = toupper($4)} 1' log",
    ],
    "sed": [
        "sed s/1/x/ numbers",
        "sed 's/[0-9]/#/g' log",
        "sed -E 's/^([^ ]+) ([^ ]+)/\\2 \\1/' log",
        "sed -n '/ 404 /p' log",
        "sed '1d; $d; /POST/d' log",
        "sed '$!N; s/\\n/,/' numbers",
    ],
    "others": [
        "cut -d' ' -f2 log",
        "cut -c1-8 log",
        "tr a-z A-Z < log",
        "tr -s ' .' '\\n' < log",
        "uniq -c numbers",
        "wc log",
        "tac log",
        "rev log",
        "head -n 900000 log",
        "tail -n 100000 log",
        "nl numbers",
        "paste numbers log",
        "seq 1000000",
        "seq 3000000 | sort -n | tail -1",
    ],
}
TARGETED = ("loop", "grep", "sort", "awk", "sed")


def _inputs(count: int) -> dict[str, bytes]:
    pick = random.Random(0).randrange
    log = (
        f"10.{pick(256)}.{pick(256)}.{pick(9)} user{pick(999)} {'GET' if pick(5) else 'POST'} "
        f"/a/{pick(1 << 16):x}.html {200 if pick(10) else 404} {pick(9999)}\n"
        for _ in range(count)
    )
    numbers = (f"{each + 1}\n" for each in range(count))
    return {"numbers": "".join(numbers).encode(), "log": "".join(log).encode()}


def _real(line: str, directory: str) -> tuple[float, bytes]:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, environment = spent(), {"LANG": "C.UTF-8", "PATH": "/usr/bin:/bin"}
    done = subprocess.run(
        ["bash", "-c", line], cwd=directory, env=environment, stdout=-1, check=True
    )
    return spent() - before, done.stdout


async def _ours(shell: Visitor, line: str) -> tuple[float, float, str]:
    stall, running = 0.0, True

    def watch(before: float) -> None:
        nonlocal stall
        stall = max(stall, (now := time.thread_time()) - before)
        if running:
            asyncio.get_running_loop().call_soon(watch, now)

    watch(started := time.thread_time())
    output = await shell.run(line)
    running = False
    return time.thread_time() - started, stall, output


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=[*LINES], help=", ".join(LINES))
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    shell, means = await open_shell(limits=Limits()), {}
    gc.set_threshold(YOUNG_OBJECTS)  # as in a Session actor
    gc.freeze()
    with tempfile.TemporaryDirectory() as directory:
        for name, content in _inputs(arguments.lines).items():
            path = Path(directory, name)
            path.write_bytes(content)
            for start in range(0, len(content), 1 << 20):
                await shell.execute(f"cat >> {name}", content[start : start + (1 << 20)])
        print("| line | ours | real | ratio | stall |\n|---|---|---|---|---|")
        for group in arguments.groups:
            ratios = []
            for line in LINES[group]:
                # Both write to a pipe, since GNU grep stops at once if its output is /dev/null.
                ours = [await _ours(shell, f"{{ {line}; }} | wc -c") for _ in range(arguments.runs)]
                real = [_real(f"{{ {line}; }} | wc -c", directory) for _ in range(arguments.runs)]
                checked = f"{{ {line}; }} | md5sum"
                if (await shell.run(checked)).encode() != _real(checked, directory)[1]:
                    raise SystemExit(f"wrong output: {line}")
                mine, theirs = (statistics.median(run[0] for run in each) for each in (ours, real))
                ratios.append(mine / theirs)
                stall = max(run[1] for run in ours) * 1000
                figures = f"{mine:.2f} | {theirs:.2f} | {ratios[-1]:.1f} | {stall:.0f} ms"
                print(f"| `{line.replace('|', chr(92) + '|')}` | {figures} |", flush=True)
            means[group] = statistics.geometric_mean(ratios)
    await shell.close()
    print("\ngeometric means:", ", ".join(f"{name} {mean:.1f}" for name, mean in means.items()))
    if targeted := [means[each] for each in TARGETED if each in means]:
        print(f"all but the others: {statistics.geometric_mean(targeted):.1f} (the target is 5)")


if __name__ == "__main__":
    asyncio.run(main())
