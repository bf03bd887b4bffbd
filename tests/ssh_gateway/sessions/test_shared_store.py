"""Two gateways in front of one PostgreSQL server."""

import asyncio

import pytest

from actors.session_settings import SessionSettings
from ssh_gateway.sessions.handle import SessionHandle
from ssh_gateway.store.postgresql import PostgreSQL
from tests.support.crowd import crowd_at
from tests.support.gateway import local_farm
from tests.support.models import until


@pytest.fixture
def gateway(postgresql, tmp_path):
    address = postgresql.new_database()

    def start(name, **settings):
        sessions = SessionSettings(warm_actors=1, max_actors=1, **settings)
        behind = {"database": PostgreSQL(address), "settings": sessions}
        return local_farm(tmp_path / name, behind=behind)

    return start


@pytest.fixture
async def gateways(gateway):
    async with gateway("east") as east, gateway("west") as west:
        yield east, west


async def test_a_visitor_finds_the_same_host_and_files_through_either(gateways):
    east, west = gateways
    await east.run("echo planted > note; echo root:hunter2 | chpasswd")
    for question in ("cat note", "hostname; cat /etc/machine-id"):
        assert (await west.run(question)).stdout == (await east.run(question)).stdout != ""
    elsewhere = await west.run("cat note", password="hunter2", source="127.0.0.9")
    assert elsewhere.stdout == "planted\n"
    async with east.connect() as one, west.connect() as other:
        assert one.get_server_host_key() == other.get_server_host_key()


async def test_a_shell_at_each_sees_what_the_other_wrote_and_keeps_its_own_state(gateways):
    async with gateways[0].terminal() as east, gateways[1].terminal() as west:
        await east.run("cd /tmp; side=east; echo 1 > file")
        await west.run("cd /tmp; side=west; echo 2 >> file")
        assert await east.run("cat file; echo $side") == "1\n2\neast\n"
        assert await west.run("cat file; echo $side") == "1\n2\nwest\n"


async def test_slow_lines_through_both_at_once_each_take_effect_once(gateways):
    async def append(farm, side):
        async with farm.terminal() as terminal:
            for number in range(4):
                assert await terminal.run(f"sleep 0.1; echo {side}{number} >> /tmp/file") == ""

    await asyncio.gather(*map(append, gateways, "ab"))
    lines = (await gateways[0].run("sort /tmp/file")).stdout.split()
    assert lines == [f"{side}{number}" for side in "ab" for number in range(4)]


async def test_a_line_that_has_shown_output_cannot_write_after_a_takeover(gateways):
    east, west = gateways
    async with east.terminal() as terminal:
        terminal.type("printf '%s\\n' started; read; echo east > file")
        await terminal.process.stdout.readuntil(b"started\r\n")
        await west.run("echo west > file")
        assert (await terminal.run("")).endswith("Killed\n")
        assert await terminal.run("cat file") == "west\n"


@pytest.mark.parametrize(("fault", "cure"), [("kill", "start"), ("freeze", "thaw")])
async def test_shells_go_on_while_the_database_is_away_and_lose_nothing(
    gateway, postgresql, caplog, fault, cure
):
    async with gateway("east") as east, gateway("west") as west, crowd_at(east) as crowd:
        getattr(postgresql, fault)()
        try:
            await crowd.progress()
            await crowd.stop()
            newcomer = asyncio.create_task(west.run("echo waited"))
            await until(lambda: west.sessions.store_error)
        finally:
            getattr(postgresql, cure)()
        assert (await newcomer).stdout == "waited\n"
        await until(lambda: not (east.sessions.store_error or west.sessions.store_error))
        await until(lambda: not east.sessions.stats()["sessions_unsaved"])
        await crowd.check_nothing_lost(west)
        assert not any(each.killed for each in crowd.typists)
    assert caplog.text.count("Cannot use the store") == caplog.text.count("works again") == 2


async def test_what_is_held_in_an_outage_never_overwrites_another_gateway_s_work(
    gateways, postgresql, caplog, monkeypatch
):
    east, west = gateways
    monkeypatch.setattr(
        SessionHandle, "save_again", lambda handle: None
    )  # so that the west is first
    async with east.terminal() as terminal:
        postgresql.kill()
        try:
            await terminal.run("echo east > note")
        finally:
            postgresql.start()
        await west.run("echo west > note")

        async def shows_the_west_s():
            return await terminal.run("cat note") == "west\n"

        await until(shows_the_west_s)
    assert caplog.text.count("Dropped what 127.0.0.1 changed") == 1


async def test_a_gateway_that_stops_in_an_outage_waits_to_save(gateway, postgresql):
    async with gateway("east") as east, east.terminal() as terminal:
        postgresql.kill()
        try:
            await terminal.run("echo late > note")
        finally:
            restart = asyncio.create_task(asyncio.to_thread(postgresql.start))
    await restart
    async with gateway("west") as west:
        assert (await west.run("cat note")).stdout == "late\n"
