import asyncio
import gc

import pytest

from shellgames.kernel.limits import Limits
from shellgames.memory.memory import Memory
from shellgames.session import host as host_module
from shellgames.session.exchange import Exchange, Leave, Start
from shellgames.session.host import SessionHost, Wiring
from shellgames.session.protocol import Open
from shellgames.session.visit import Visit
from tests.support.sessions import decoys_of
from tests.support.shell import new_memory


@pytest.fixture
def no_automatic_collection():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def memories():
    return sum(type(each) is Memory for each in gc.get_objects())


@pytest.mark.usefixtures("no_automatic_collection")
@pytest.mark.parametrize("leave", [Leave.NO, Leave.NOW])
async def test_sessions_that_have_left_are_freed(leave, monkeypatch):
    monkeypatch.setattr(host_module, "COLLECT_S", 0)
    host = SessionHost(Wiring(Limits()))
    [(image, dumped)] = decoys_of("web").images.items()
    await host.load_image(dumped)
    before = memories()

    for number in range(60):
        visit = Visit(str(number), "192.0.2.1", f"198.51.100.{number}")
        opening = Open(1, "root", (visit.source, 4000), command="uname -a")
        await host.exchange(
            Exchange(
                visit.id, [opening], Start(visit, image, {}, new_memory().machine.decoy), leave
            )
        )
        await host.forget([visit.id])
        await asyncio.sleep(0)
        if number >= 5:  # on a slow machine, a line that was cut short leaves timers for a while
            if memories() - before <= 2:
                return
            await asyncio.sleep(0.1)

    pytest.fail(f"{memories() - before} sessions are still in memory")
