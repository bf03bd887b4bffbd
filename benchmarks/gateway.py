"""What the SSH side costs: starting on a /16, a visit, a hop, a shell, an upload and a flood.

    python -m benchmarks.gateway [start] [visits] [hops] [idle] [upload] [flood]

All but `start` drive a real `shellgames serve`. The upload needs OpenSSH's scp.
"""

import argparse
import asyncio
import contextlib
import multiprocessing
import os
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from asyncssh.packet import String

from ssh_gateway.gateway import Gateway
from ssh_gateway.settings import GatewaySettings
from tests.support.farm import Farm, free_port
from tests.support.gateway import openssh
from tests.support.sessions import in_process_sessions

STARTS, VISITS, IDLE_SHELLS = 20, 200, 200
HOPS = 50
UPLOAD_BYTES = 100_000_000
FLOODERS = 500
NOTICED_MS = 100
HANDSHAKE_BYTES = 1300  # past our banner and offer, into the answer to the key exchange


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


async def measure_start(directory):
    async with in_process_sessions(directory) as sessions:
        for hosts in ("127.0.0.1", "127.1.0.0/16"):
            times = []
            for _ in range(STARTS):
                settings = GatewaySettings(listen=[f"{hosts}:{free_port()}"])
                began = time.perf_counter()
                Gateway.check(settings)
                gateway = Gateway(settings, directory, sessions)
                await gateway.start()
                times.append(time.perf_counter() - began)
                await gateway.close()
            print(f"start on {hosts}: median {statistics.median(times) * 1000:.1f} ms")


async def measure_visits(farm):
    serve = psutil.Process(farm.process.pid)
    groups = [[serve], serve.children(recursive=True)]

    async def log_in(**options):
        async with farm.connect(**options):
            pass

    for name, visit in ("login", log_in), ("visit", lambda **more: farm.run("uname -a", **more)):
        for key in ("ssh-ed25519", "rsa-sha2-512"):
            await visit(server_host_key_algs=[key])
            before = [*map(cpu_seconds, groups)]
            for _ in range(VISITS):
                await visit(server_host_key_algs=[key])
            own, rays = (
                (cpu_seconds(group) - start) / VISITS * 1000
                for group, start in zip(groups, before, strict=True)
            )
            print(f"{name} with {key}: {own:.1f} ms of CPU in serve, {rays:.1f} ms in Ray")


async def measure_hops(farm):
    async def median_ms(terminal, line):
        times = []
        for _ in range(HOPS):
            began = time.perf_counter()
            assert await terminal.run(line) == "hi\n"
            times.append(time.perf_counter() - began)
        return f"{statistics.median(times) * 1000:.1f} ms"

    async with farm.terminal(user="deploy") as terminal:
        await terminal.run("db=$(awk '$1 == \"Host\" { print $2; exit }' .ssh/config)")
        print(f"echo hi: {await median_ms(terminal, 'echo hi')}")
        print(f"ssh db echo hi: {await median_ms(terminal, 'ssh -n $db echo hi')}")
        await terminal.run("ssh $db")
        print(f"echo hi in a shell on db: {await median_ms(terminal, 'echo hi')}")


async def measure_idle(farm):
    serve = psutil.Process(farm.process.pid)
    async with contextlib.AsyncExitStack() as shells:
        sizes = []
        for source in range(1, 6):  # the first ones fill what the start-up has freed
            for _ in range(IDLE_SHELLS):
                await shells.enter_async_context(farm.terminal(source=f"127.0.1.{source}"))
            sizes.append(serve.memory_info().rss)
    print(f"idle shell: {(sizes[-1] - sizes[-3]) / (2 * IDLE_SHELLS) / 1000:.0f} KB in serve")


async def round_trips(terminal, until):
    times = []
    while not until.done():
        began = time.perf_counter()
        await terminal.run("echo hi")
        times.append((time.perf_counter() - began) * 1000)
        await asyncio.sleep(0.01)
    slow = sum(each > NOTICED_MS for each in times)
    return (
        f"median {statistics.median(times):.1f} ms, worst {max(times):.0f} ms, "
        f"{slow} of {len(times)} over {NOTICED_MS} ms"
    )


async def measure_upload(farm):
    async with farm.terminal(source="127.0.0.2") as bystander:
        await bystander.run("true")
        print(
            "a shell at rest:", await round_trips(bystander, asyncio.create_task(asyncio.sleep(2)))
        )
        for name, flags in ("SFTP", "-q"), ("classic scp", "-qO"):
            (path := farm.data_dir / "upload").write_bytes(os.urandom(UPLOAD_BYTES))
            began = time.perf_counter()
            upload = asyncio.create_task(openssh(farm, "scp", flags, path, "decoy:/tmp"))
            meanwhile = await round_trips(bystander, upload)
            assert upload.result() == (0, b"", b""), upload.result()
            print(f"100 MB by {name}: {time.perf_counter() - began:.1f} s; a shell: {meanwhile}")
            await farm.run("rm /tmp/upload")


async def flood(port):
    """Start key exchanges and hang up, from one address, over many connections at a time."""
    lists = ["curve25519-sha256", "ssh-ed25519", *["aes128-ctr"] * 2, *["hmac-sha1"] * 2]
    offer = b"\x14" + bytes(16) + b"".join(map(String, [*lists, "none", "none", "", ""])) + bytes(5)
    opening = b"SSH-2.0-flood\r\n"
    for payload in (offer, b"\x1e" + String(os.urandom(32))):
        padding = 4 + -(len(payload) + 9) % 8
        opening += String(bytes([padding]) + payload + bytes(padding))

    async def repeat():
        while True:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(opening)
            await reader.readexactly(HANDSHAKE_BYTES)
            writer.close()

    await asyncio.gather(*(repeat() for _ in range(FLOODERS)))


async def measure_flood(farm):
    async with farm.terminal(source="127.0.0.2") as bystander:
        flooder = multiprocessing.Process(target=lambda: asyncio.run(flood(farm.port)), daemon=True)
        flooder.start()
        meanwhile = await round_trips(bystander, asyncio.create_task(asyncio.sleep(5)))
        assert flooder.is_alive()
        flooder.kill()
    print(f"a shell during {FLOODERS} handshakes at a time from another address: {meanwhile}")


ON_A_FARM = {
    "visits": measure_visits,
    "hops": measure_hops,
    "idle": measure_idle,
    "upload": measure_upload,
    "flood": measure_flood,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["start", *ON_A_FARM])
    parts = parser.parse_args().parts
    with tempfile.TemporaryDirectory() as scratch:
        if "start" in parts:
            asyncio.run(measure_start(Path(scratch, "start")))
        if measures := [ON_A_FARM[part] for part in parts if part != "start"]:
            with Farm(Path(scratch, "farm")) as running:
                for measure in measures:
                    asyncio.run(measure(running))
