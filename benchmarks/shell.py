"""The CPU time of logins and of common lines, in one process with no SSH or Ray.

python -m benchmarks.shell
"""

import asyncio
import time

from tests.support.shell import new_memory, open_shell

LINES = {
    ":": 2000,
    "/bin/true": 1000,
    "cat /etc/passwd | grep root": 500,
    "x=$(echo a)": 1000,
    "for ((i = 0; i < 100000; i++)); do n=$((n + i)); done": 1,
    "i=0; while [ $i -lt 10000 ]; do i=$((i + 1)); done": 1,
    "for i in {1..100000}; do :; done": 1,
}
LOGINS = 100


async def measure(name, rounds, work):
    started = time.process_time()
    for _ in range(rounds):
        await work()
    print(f"{(time.process_time() - started) / rounds * 1000:9.3f} ms  {name}")


async def main():
    shell = await open_shell()
    await shell.run("cat /dev/null")  # imports the programs

    async def log_in():
        await (await open_shell(memory=memories.pop())).close()

    memories = [new_memory() for _ in range(LOGINS)]
    await measure("a login with a terminal", LOGINS, log_in)
    await measure("`:` on a channel of its own", LOGINS, lambda: shell.execute(":"))
    for line, rounds in LINES.items():
        await measure(line, rounds, lambda line=line: shell.run(line))
    await shell.close()


if __name__ == "__main__":
    asyncio.run(main())
