"""What the database servers cost: processor time for each line, and the growth of the process.

Run from the repository's root: python -m benchmarks.databases
"""

import asyncio
import time

import psutil

from tests.support.shell import open_shell

LINES = [
    "ls -l /var/backups/shop /var/lib/mysql/shop",
    "mysql -e 'select 1'",
    "mysql shop -e 'select * from customers'",
    "mysqldump shop",
    "zcat /var/backups/shop/shop-latest.sql.gz | mysql shop",
    "curl -s localhost",
]


async def main() -> None:
    shell, process = await open_shell(), psutil.Process()
    await shell.run("ls")
    for line in LINES:
        started, resident = time.process_time(), process.memory_info().rss
        assert (await shell.execute(line)).status == 0
        spent_ms, grown = (
            (time.process_time() - started) * 1000,
            process.memory_info().rss - resident,
        )
        print(f"{line:56} {spent_ms:4.0f} CPU-ms {grown / 2**20:+5.1f} MiB")
    await shell.close()


if __name__ == "__main__":
    asyncio.run(main())
