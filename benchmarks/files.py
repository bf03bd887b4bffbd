"""Time the file programs on the default persona's whole tree: python -m benchmarks.files"""

import asyncio
import time

from tests.support.shell import open_shell

LINES = (
    "find / | wc -l",
    "find / -perm -4000 -type f | wc -l",
    "find / -iname '*.conf' -o -regex '.*/id_[a-z]*' | wc -l",
    "ls -lR /usr | wc -l",
    "du -s /usr",
    "cp -r /usr /tmp/usr; ls /tmp/usr | wc -l",
    "rm -r /tmp/usr",
    "tar czf - /etc 2>/dev/null | wc -c",
)


async def main() -> None:
    shell = await open_shell()
    print("| line | wall s | CPU s | output |\n|---|---|---|---|")
    for line in LINES:
        wall, cpu = time.perf_counter(), time.process_time()
        output = " ".join((await shell.run(line)).split())[-60:]
        times = f"{time.perf_counter() - wall:.2f} | {time.process_time() - cpu:.2f}"
        print(f"| `{line}` | {times} | {output} |")
    await shell.close()


if __name__ == "__main__":
    asyncio.run(main())
