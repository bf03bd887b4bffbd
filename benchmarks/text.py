"""How long the text programs take on 10 MB, and how long they keep the event loop waiting.

Run from the repository's root: python -m benchmarks.text
"""

import asyncio
import random
import time

from tests.support.shell import open_shell

INPUT_BYTES = 10_000_000
LINES = [
    "sort words | uniq -c | wc -l",
    "sort -k2n words | tail -1",
    "grep -c 'a.*7$' words",
    "sed 's/a/b/' words | wc -l",
    "awk '{sum += $2} END {print sum}' words",
    "head -c 9G /dev/zero | sort",
]


async def _watch(gaps: list[float]) -> None:
    while True:
        before = time.thread_time()
        await asyncio.sleep(0)
        gaps[0] = max(gaps[0], time.thread_time() - before)


async def main() -> None:
    generator = random.Random(0)
    rows = (
        f"{generator.getrandbits(96):024x} {generator.randrange(10**6):06}\n"
        for _ in range(INPUT_BYTES // 32)
    )
    shell = await open_shell()
    await shell.execute("cat > words", "".join(rows).encode())
    for line in LINES:
        gaps, started = [0.0], time.thread_time()
        watcher = asyncio.create_task(_watch(gaps))
        last = (await shell.run(line)).strip()[-34:]
        watcher.cancel()
        spent = time.thread_time() - started
        print(f"{line:42} {spent:5.2f} CPU-s, longest stall {gaps[0] * 1000:3.0f} ms: {last}")
    await shell.close()


if __name__ == "__main__":
    asyncio.run(main())
