"""How long open shells wait when a part of a farm dies: python -m benchmarks.recovery"""

import asyncio
import contextlib
import os
import secrets
import tempfile
from pathlib import Path

from tests.support.crowd import crowd_at
from tests.support.farm import Farm, Service, free_port, kill
from tests.support.models import until
from tests.support.postgresql import PostgreSQLServer

SHELLS = 20
ACTORS = 2


async def measure(farm, name, fault):
    async with crowd_at(farm, SHELLS) as crowd:
        for typist in crowd.typists:
            typist.longest_wait_s = 0
        with fault:
            await crowd.progress(20)
            await crowd.stop()
        await crowd.check_nothing_lost()
    wait = max(each.longest_wait_s for each in crowd.typists)
    killed = sum(each.killed for each in crowd.typists)
    print(f"{name:<28} longest wait {wait:5.2f} s, {killed} lines killed, none lost", flush=True)


@contextlib.contextmanager
def outage(begin, end=lambda: None):
    begin()
    yield
    end()


async def main(home, database):
    address = f"127.0.0.1:{free_port()}"
    config = f"""sessions = {{ warm_actors = {ACTORS}, max_actors = {ACTORS} }}
        store.postgresql = "{database.new_database()}" """
    with (
        Service(home / "head", "is ready", "node", "--head", address) as head,
        Service(home / "worker", "is ready", "node", "--ray-address", address) as worker,
        Farm(home / "gateway", "--ray-address", address, config=config) as farm,
    ):

        def actors():
            return head.descendants("ray::Session") + worker.descendants("ray::Session")

        for name, *steps in (
            ("no fault", lambda: None),
            ("PostgreSQL killed", database.kill, database.start),
            ("PostgreSQL frozen", database.freeze, database.thaw),
            ("a node killed", worker.crash, worker.start),
            ("every Session actor killed", lambda: kill(actors())),
        ):
            await until(lambda: len(actors()) == ACTORS, pause=0.5)
            await measure(farm, name, outage(*steps))


if __name__ == "__main__":
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    with tempfile.TemporaryDirectory(prefix="t") as home, PostgreSQLServer() as database:
        os.environ["TMPDIR"] = home
        asyncio.run(main(Path(home), database))
