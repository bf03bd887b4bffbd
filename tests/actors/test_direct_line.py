import asyncio
import os
import stat

import pytest

from actors.direct_line import RemoteFault, open_line, pick_up


class Target:
    def __init__(self):
        self.go = asyncio.Event()

    async def echo(self, value):
        return value

    async def wait(self):
        await self.go.wait()
        return "late"

    async def fail(self):
        raise ValueError("a fault of ours")

    async def invite(self, path):
        self.path, self.mode = path, stat.S_IMODE(os.stat(os.path.dirname(path)).st_mode)
        self.answering = asyncio.create_task(await pick_up(path, self))
        return True


@pytest.fixture
async def ends():
    line = await open_line((target := Target()).invite)
    yield line, target
    line.close()
    await asyncio.wait([target.answering])


async def test_only_this_user_could_connect_and_nobody_can_now(ends):
    _, target = ends
    assert target.mode == 0o700
    assert not os.path.exists(target.path)


async def test_a_slow_or_abandoned_call_holds_up_no_other(ends):
    line, target = ends
    slow, abandoned = (asyncio.create_task(line.call("wait")) for _ in range(2))
    assert await line.call("echo", large := os.urandom(5 << 20)) == large
    abandoned.cancel()
    target.go.set()
    assert await slow == "late"
    assert await line.call("echo", None) is None


async def test_a_fault_reaches_the_caller_and_leaves_the_line_open(ends):
    line, _ = ends
    with pytest.raises(RemoteFault, match="ValueError: a fault of ours"):
        await line.call("fail")
    assert await line.call("echo", 1) == 1


async def test_calls_fail_once_the_other_end_has_gone(ends):
    line, target = ends
    waiting = asyncio.create_task(line.call("wait"))
    await line.call("echo", 1)
    target.answering.cancel()
    for call in (waiting, line.call("echo", 1)):
        with pytest.raises(ConnectionError):
            await call


async def test_a_declined_invitation_gives_no_line():
    assert await open_line(lambda _: asyncio.sleep(0, False)) is None
