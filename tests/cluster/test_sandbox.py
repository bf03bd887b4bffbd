"""The sandbox in a whole farm, and the command that builds its image."""

import signal
import uuid

import psutil

from cluster.commands.sandbox import packages_for
from cluster.config import Config
from tests.support.farm import Farm
from tests.support.models import until
from tests.support.sandbox import (
    attempts,
    have_ended,
    jail_around,
    needs_bubblewrap,
    processes_with,
    python,
    sleeper,
)

CONFIG = """
sandbox = { rootfs = "/nonexistent", per_node = 1, host_uid = 61003 }
sessions = { warm_actors = 1, max_actors = 1 }
"""


def listeners_of(farm):
    everything = [psutil.Process(farm.process.pid), *farm.descendants()]
    sockets = [each for process in everything for each in process.net_connections("tcp")]
    return {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}


@needs_bubblewrap
async def test_a_program_reaches_nothing_of_its_farm_and_dies_with_it(tmp_path):
    mark = str(uuid.uuid4())
    with Farm(tmp_path, "--sandbox", "bubblewrap", config=CONFIG) as farm:
        async with farm.terminal() as terminal:
            ports = listeners_of(farm)
            assert len(ports) > 2, "the gateway's and Ray's"
            connects = {
                f"p{each}": f"socket.create_connection(('127.0.0.1', {each}))" for each in ports
            }
            assert await attempts(farm.run, data=f"os.stat({str(tmp_path)!r})", **connects) == {
                "data": "ENOENT",
                **dict.fromkeys(connects, "ECONNREFUSED"),
            }
            assert "RAY" not in await terminal.run(python("import os; print(os.environ)"))
            await terminal.run(f"{sleeper(mark)} &")
            await until(lambda: processes_with(mark))
            jail = jail_around(processes_with(mark)[0])

            assert (await farm.run(python("pass"), source="127.0.0.2")).exit_status != 0
            await until(lambda: "sandbox.per_node" in farm.output)
            farm.stop(signal.SIGKILL)
        await until(lambda: have_ended(jail))


def test_the_image_has_the_packages_of_the_personas_sandboxed_programs():
    more = Config(sandbox={"programs": ["rsync", "sudo"]})
    assert {"python3-minimal", "nano", "git"} <= packages_for(Config())
    assert "sudo" in packages_for(more) - packages_for(Config())
