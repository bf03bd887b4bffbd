"""What the timeline costs: a login, a review of the jobs, and reading the logs.

python -m benchmarks.timeline
"""

import asyncio
import time

from tests.support.shell import open_shell

LINES = (
    "true",
    "touch /tmp/a",
    "tail /var/log/auth.log",
    "systemctl status nginx",
    "journalctl -n 20",
    "ls -l /var/log /var/log/nginx",
    "journalctl | wc -l",
)


async def main() -> None:
    warm = await open_shell(host="192.0.2.9")  # the image's units are read once for all decoys
    await warm.run("systemctl; touch /tmp/a")
    await warm.close()
    shell = await open_shell()
    stored = sum(len(key) + len(record.fields) for key, record in shell.snapshot.items())
    print(f"{'line':32} first ms  again ms (of processor time)")
    for line in LINES:
        times = []
        for _ in range(2):
            started = time.process_time()
            await shell.run(line)
            times.append((time.process_time() - started) * 1000)
        print(f"{line:32} {times[0]:8.1f}  {times[1]:8.1f}")
        stored = stored or sum(len(k) + len(record.fields) for k, record in shell.snapshot.items())
    print(f"A login stores {stored} bytes.")
    await shell.close()


if __name__ == "__main__":
    asyncio.run(main())
