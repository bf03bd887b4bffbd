"""The sandbox in a whole farm."""

import signal

from tests.support.farm import Farm
from tests.support.models import until
from tests.support.sandbox import (
    AWAIT_SLEEPER,
    SLEEPER,
    attempts,
    have_ended,
    jail_processes,
    python,
)

CONFIG = """
sandbox = { per_node = 1, host_uid = 61003 }
sessions = { warm_actors = 1, max_actors = 1 }
"""


async def test_a_program_reaches_nothing_of_its_farm_and_dies_with_it(tmp_path):
    with Farm(tmp_path, "--sandbox", "auto", config=CONFIG) as farm:
        async with farm.terminal() as terminal:
            ports = {each.port for each in farm.listeners()}
            assert len(ports) > 2, "the gateway's and Ray's"
            connects = {
                f"p{each}": f"socket.create_connection(('127.0.0.1', {each}))" for each in ports
            }
            assert await attempts(farm.run, data=f"os.stat({str(tmp_path)!r})", **connects) == {
                "data": "ENOENT",
                **dict.fromkeys(connects, "ECONNREFUSED"),
            }
            assert "RAY" not in await terminal.run(python("import os; print(os.environ)"))
            await terminal.run(f"{SLEEPER} & {AWAIT_SLEEPER}")
            jail = jail_processes(61_003, farm.process.pid)
            assert any("runsc-sandbox" in each.cmdline() for each in jail)

            assert (await farm.run(python("print(42)"), source="127.0.0.2")).stdout != "42\n"
            await until(lambda: "sandbox.per_node" in farm.output)
            farm.stop(signal.SIGKILL)
        await until(lambda: have_ended(jail))
