"""Real Session actors on two Ray nodes, behind a real gateway."""

import asyncio

import psutil
import pytest
import ray

from actors.session import RemoteHost
from actors.session_pool import SessionPool
from actors.session_settings import SessionSettings
from shellgames.errors import OperatorError
from shellgames.kernel.limits import Limits
from shellgames.session.host import Wiring
from tests.support.cluster import add_node
from tests.support.crowd import crowd_at
from tests.support.farm import kill
from tests.support.gateway import local_farm
from tests.support.models import until

pytestmark = pytest.mark.usefixtures("ray_cluster")


def farm_of(data_dir, actors, **settings):
    settings = SessionSettings(warm_actors=actors, max_actors=actors, **settings)
    return local_farm(data_dir, behind={"host": RemoteHost, "settings": settings})


def session_actors():
    rows = ray._private.state.actors().values()
    return [r for r in rows if r["ActorClassName"] == "SessionActor" and r["State"] == "ALIVE"]


async def kill_all(farm):
    """Return once the gateway has noticed."""
    pool = farm.sessions.pool
    expected = pool.restarts + len(pool.members)
    kill([psutil.Process(actor["Pid"]) for actor in session_actors()])
    await until(lambda: pool.restarts >= expected)


async def test_shells_on_two_nodes_outlast_the_death_of_every_actor(tmp_path):
    async with farm_of(tmp_path, 2) as farm, crowd_at(farm, 8) as crowd, farm.terminal() as idle:
        assert len({actor["Address"]["NodeID"] for actor in session_actors()}) == 2
        assert all(member.sessions for member in farm.sessions.pool.members)
        direct = sorted(bool(member.host._local) for member in farm.sessions.pool.members)
        assert direct == [False, True], "both ways of calling an actor are to be tested"
        await idle.run("cd /var; kept=yes")
        async with farm.connect() as uploader:
            sftp = await uploader.start_sftp_client()
            await (await sftp.open("/tmp/open", "w")).write("acknowledged")
            await kill_all(farm)
        assert await idle.run("cat /tmp/open; echo") == "acknowledged\n"
        upload = await farm.event("cowrie.session.file_upload")
        assert (tmp_path / upload["outfile"]).read_text() == "acknowledged"
        await crowd.progress()
        await crowd.check_nothing_lost()
        assert await idle.run("pwd; echo $kept") == "/var\nyes\n"
        assert all(each.killed <= 1 for each in crowd.typists)


async def test_a_running_line_is_repeated_only_if_unseen_and_only_once(tmp_path):
    async def running(count):
        handles = farm.sessions._handles.values()
        await until(lambda: sum(bool(each.lease and not each.busy) for each in handles) == count)

    async with (
        farm_of(tmp_path, 1) as farm,
        farm.terminal(source="127.0.0.2") as unseen,
        farm.terminal(source="127.0.0.3") as seen,
        farm.connect(source="127.0.0.4") as connection,
    ):
        for terminal in (seen, unseen):
            await terminal.run("kept=yes")
        command = await connection.create_process("echo started; sleep 999")
        await command.stdout.readline()
        seen.type("printf '%s\\n' started; sleep 999")
        await seen.process.stdout.readuntil(b"started\r\n")
        unseen.type("sleep 999")
        prompt = asyncio.create_task(unseen.read())
        await until(lambda: farm.events("cowrie.command.input")[-1]["input"] == "sleep 999")
        await running(3)

        await kill_all(farm)
        assert (await command.wait()).exit_signal[0] == "KILL"
        assert await seen.read() == "Killed\n"
        await running(2)
        assert not prompt.done()

        await kill_all(farm)
        assert await prompt == "sleep 999\nKilled\n"
        assert [await each.run("echo $kept") for each in (seen, unseen)] == ["yes\n"] * 2


async def test_with_one_session_an_actor_the_others_queue_and_take_turns(tmp_path):
    async with farm_of(tmp_path, 1, sessions_per_actor=1) as farm:
        [member] = farm.sessions.pool.members
        async with crowd_at(farm, 3) as crowd:
            for _ in range(20):
                assert await member.host.count() <= 1
            await crowd.check_nothing_lost()
            assert not any(each.killed for each in crowd.typists)
        async with farm.terminal() as holder:
            holder.type("read line")
            await holder.process.stdout.readuntil(b"\n")
            newcomer = asyncio.create_task(farm.run("echo my turn", source="127.0.0.2"))
            await until(lambda: farm.sessions.pool.waiting)
            assert not (await asyncio.wait([newcomer], timeout=0.3))[0]
            await holder.run("still mine")
            assert (await newcomer).stdout == "my turn\n"
            assert await holder.run("echo $line") == "still mine\n"


async def test_an_actor_waits_for_a_node_with_its_resource(ray_cluster):
    host = RemoteHost(Wiring(Limits()), "session")
    counted = asyncio.create_task(host.count())
    assert not (await asyncio.wait([counted], timeout=0.3))[0]
    node = add_node(ray_cluster, resources={"session": 1})
    try:
        assert await counted == 0
        await until(lambda: "session" not in ray.available_resources())
        assert node.node_id in {actor["Address"]["NodeID"] for actor in session_actors()}
    finally:
        host.stop()
        ray_cluster.remove_node(node)


async def test_actors_that_cannot_start_are_one_line_for_the_operator():
    settings, wiring = SessionSettings(warm_actors=1), Wiring(Limits())
    pool = SessionPool(settings, lambda: RemoteHost(wiring), {"digest": b"no image"})
    with pytest.raises(OperatorError, match=r"^Session actors fail to start \(.+\); check .*$"):
        await pool.start()
    await pool.close()
