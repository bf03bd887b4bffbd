"""The CPU time of logins and of common lines, in one process with no SSH or Ray.

python -m benchmarks.shell

Each figure is a median of three. Loops are also run by this machine's bash.
"""

import asyncio
import resource
import statistics
import subprocess
import time

from tests.support.shell import new_memory, open_shell

LINES = {":": 1000, "/bin/true": 500, "cat /etc/passwd | grep root": 300, "x=$(echo a)": 500}
LOOPS = [
    "for ((i = 0; i < 100000; i++)); do n=$((n + i)); done",
    "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done",
    "for i in {1..100000}; do :; done",
    'for i in $(seq 100000); do echo "line $i"; done > /dev/null',
    'f() { local a=$1; [[ $a == *7 ]] && b=${a%7}; }; for i in {1..30000}; do f "$i"; done',
]
LOGINS = 50
REPEATS = 3


async def milliseconds(work, rounds=1):
    times = []
    for _ in range(REPEATS):
        started = time.process_time()
        for _ in range(rounds):
            await work()
        times.append((time.process_time() - started) / rounds * 1000)
    return statistics.median(times)


def milliseconds_in_bash(line):
    times = []
    for _ in range(REPEATS):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(["bash", "-c", line], env={"LANG": "C.UTF-8"}, check=False)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append((after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000)
    return statistics.median(times)


async def main():
    shell = await open_shell()
    await shell.run("cat /dev/null")  # imports the programs
    memories = [new_memory() for _ in range(LOGINS * REPEATS)]

    async def log_in():
        await (await open_shell(memory=memories.pop())).close()

    print(f"{await milliseconds(log_in, LOGINS):9.3f} ms  a login with a terminal")
    alone = await milliseconds(lambda: shell.execute("uname -a"), LOGINS)
    print(f"{alone:9.3f} ms  `uname -a` on a channel of its own")
    for line, rounds in LINES.items():
        print(f"{await milliseconds(lambda line=line: shell.run(line), rounds):9.3f} ms  {line}")
    for line in LOOPS:
        ours = await milliseconds(lambda line=line: shell.run(line))
        print(f"{ours:9.0f} ms  {ours / milliseconds_in_bash(line):.1f} x bash  {line}")
    await shell.close()


if __name__ == "__main__":
    asyncio.run(main())
