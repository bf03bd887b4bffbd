"""What capturing costs, over SSH: python -m benchmarks.evidence"""

import asyncio
import os
import tempfile
import time

from tests.support.captures import captured
from tests.support.farm import Farm


async def append(farm, count):
    async with farm.terminal() as shell:
        for _ in range(count):
            await shell.run(f"echo -n {os.urandom(32).hex()} >> x{count}")


async def upload(farm, megabytes):
    async with farm.connect() as connection, connection.start_sftp_client() as sftp:
        file = await sftp.open("large", "wb")
        await file.write(os.urandom(megabytes << 20))
        await file.close()


WORK = {
    "250 lines that append 64 bytes": lambda farm: append(farm, 250),
    "1,000 such lines": lambda farm: append(farm, 1000),
    "an upload of 64 MiB": lambda farm: upload(farm, 64),
    "`touch` on it": lambda farm: farm.run("touch large"),
    "`cp -r /usr /tmp`": lambda farm: farm.run("cp -r /usr /tmp"),
    "400 MiB from `/dev/zero`": lambda farm: farm.run("dd if=/dev/zero of=z bs=1M count=400"),
}


async def main():
    print("| work | seconds | captures | their KiB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory, Farm(directory) as farm:
        await farm.run("true")
        for name, work in WORK.items():
            before, started = len(captured(farm)), time.perf_counter()
            await work(farm)
            elapsed_s = time.perf_counter() - started
            await asyncio.sleep(2)  # for a growing file's last capture
            sizes = [len(data) for _, data in captured(farm)[before:]]
            print(f"| {name} | {elapsed_s:.2f} | {len(sizes)} | {sum(sizes) >> 10:,} |")


if __name__ == "__main__":
    asyncio.run(main())
