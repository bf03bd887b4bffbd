import asyncio
import os
import stat

import pytest

from actors.local_rpc import PIECE_BYTES, THREAD_BYTES, RemoteFault, connect_back, open_client


class Target:
    def __init__(self):
        self.go = asyncio.Event()

    async def echo(self, value):
        return value

    async def wait(self):
        await self.go.wait()
        return "late"

    async def flood(self):
        self.go.set()
        return bytes(2 * THREAD_BYTES)

    async def fail(self):
        raise ValueError("a fault of ours")

    async def invite(self, path):
        self.path, self.mode = path, stat.S_IMODE(os.stat(os.path.dirname(path)).st_mode)
        self.answering = asyncio.create_task(await connect_back(path, self))
        return True


@pytest.fixture
async def ends():
    client = await open_client((target := Target()).invite)
    yield client, target
    client.close()
    await asyncio.wait([target.answering])


async def test_only_this_user_could_connect_and_nobody_can_now(ends):
    _, target = ends
    assert target.mode == 0o700
    assert not os.path.exists(target.path)


async def test_a_slow_or_abandoned_call_holds_up_no_other(ends):
    client, target = ends
    slow, abandoned = (asyncio.create_task(client.call("wait")) for _ in range(2))
    assert await client.call("echo", large := os.urandom(5 << 20)) == large
    abandoned.cancel()
    target.go.set()
    assert await slow == "late"
    assert await client.call("echo", None) is None


async def test_large_messages_that_share_the_line_arrive_whole(ends):
    client, _ = ends
    values = [os.urandom(size) for size in (PIECE_BYTES, PIECE_BYTES + 1, THREAD_BYTES + 1)]
    values.append([os.urandom(1000) for _ in range(THREAD_BYTES // 900)])
    assert await asyncio.gather(*(client.call("echo", each) for each in values)) == values


async def test_a_small_call_overtakes_a_large_reply(ends, monkeypatch):
    monkeypatch.setattr("actors.local_rpc.THREAD_BYTES", 1 << 40)  # a thread would hide the order
    client, target = ends
    large = asyncio.create_task(client.call("flood"))
    await target.go.wait()
    await client.call("echo", 1)
    assert not large.done()
    assert await large == bytes(2 * THREAD_BYTES)


async def test_a_large_call_that_is_abandoned_halfway_is_still_sent_whole(ends):
    client, target = ends
    target.take = lambda _: asyncio.sleep(0, target.go.set())
    abandoned = asyncio.create_task(client.call("take", bytes(THREAD_BYTES)))
    await client.call("echo", 1)
    assert not target.go.is_set()
    abandoned.cancel()
    await asyncio.wait_for(target.go.wait(), 30)


async def test_a_fault_reaches_the_caller_and_leaves_the_line_open(ends):
    client, _ = ends
    with pytest.raises(RemoteFault, match="ValueError: a fault of ours"):
        await client.call("fail")
    assert await client.call("echo", 1) == 1


async def test_calls_fail_once_the_other_end_has_gone(ends):
    client, target = ends
    waiting = asyncio.create_task(client.call("wait"))
    halfway = asyncio.create_task(client.call("echo", bytes(2 * THREAD_BYTES)))
    await client.call("echo", 1)
    target.answering.cancel()
    for call in (waiting, halfway, client.call("echo", 1)):
        with pytest.raises(ConnectionError):
            await call


async def test_a_declined_invitation_gives_no_line():
    assert await open_client(lambda _: asyncio.sleep(0, False)) is None
