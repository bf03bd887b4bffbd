"""A session's life at one gateway: unloading, coming back, limits and faults of our own."""

import asyncio
from pathlib import Path

import pytest

from actors import session_pool
from actors.session import ActorLost
from actors.session_settings import SessionSettings
from ssh_gateway.sessions import manager
from ssh_gateway.store import retention
from tests.support.gateway import local_farm
from tests.support.models import until
from tests.support.namespaces import run_isolated
from tests.support.sessions import LocalHost

STATE = "pwd; echo $kept ${list[1]} $OLDPWD $$; greet; hi; umask; tty; who; ps -o pid,comm -p $$"


@pytest.fixture
def farm_with(tmp_path, monkeypatch):
    monkeypatch.setattr(manager, "SWEEP_S", manager.CROWDED_SWEEP_S)

    def start(host=LocalHost, **settings):
        sessions = SessionSettings(warm_actors=1, max_actors=1, **settings)
        return local_farm(tmp_path, behind={"settings": sessions, "host": host})

    return start


def loaded(farm):
    return farm.sessions.stats()["sessions_in_actors"]


async def test_a_view_outlasts_a_reconnect_and_a_restart_and_is_its_source_s_own(farm_with):
    look = "cat /tmp/kept; stat -c '%a %U %Y %i' /tmp/kept; id -u mallory; ls /etc/motd"
    async with farm_with() as farm:
        await farm.run("echo x > /tmp/kept; chmod 640 /tmp/kept; useradd mallory; rm /etc/motd")
        before = (await farm.run(look)).stdout
    async with farm_with() as farm:
        assert (await farm.run(look)).stdout == before
        assert before.startswith("x\n640 root ")
        assert (await farm.run(look, source="127.0.0.2")).stdout == "/etc/motd\n"


async def test_a_visitor_cannot_tell_that_an_idle_shell_was_unloaded(farm_with):
    async with farm_with(idle_seconds=0.1) as farm, farm.terminal() as terminal:
        await terminal.run("cd /etc; kept=yes; list=(a b); greet() { echo hello; }; umask 077")
        await terminal.run("alias hi='echo hi'")
        before = await terminal.run(f"{STATE}; false")
        await until(lambda: not loaded(farm))
        assert await terminal.run("echo $?") == "1\n"
        assert await terminal.run(STATE) == before


@pytest.mark.parametrize(
    ("setup", "check", "expected"),
    [
        ("exec 3>/tmp/f", "echo written >&3; cat /tmp/f", "written\n"),
        ("big=$(printf %0400000d 0)", "echo ${#big}", "400000\n"),
    ],
)
async def test_an_idle_shell_stays_loaded_if_a_snapshot_would_lose_something(
    farm_with, setup, check, expected
):
    async with farm_with(idle_seconds=0.1) as farm, farm.terminal() as terminal:
        await terminal.run(setup)
        async with farm.terminal(source="127.0.0.2") as later:
            await later.run("true")
            await until(lambda: loaded(farm) <= 1)
        assert await terminal.run(check) == expected


async def test_a_shell_that_is_unloaded_when_its_visitor_leaves_still_logs_out(farm_with):
    async with farm_with(idle_seconds=0.1) as farm:
        async with farm.terminal() as terminal:
            await terminal.run("echo remember me")
            await until(lambda: not loaded(farm))
        await farm.event("cowrie.session.closed")
        assert (await farm.run("tail -n 1 .bash_history; who")).stdout == "echo remember me\n"


async def test_background_work_goes_on_for_a_while_and_then_all_is_let_go(farm_with, monkeypatch):
    monkeypatch.setattr(manager, "VACANT_S", 0)
    async with farm_with(linger_seconds=1) as farm:
        await farm.run("sh -c 'sleep 0.1; echo done > late; sleep 999' >/dev/null 2>&1 &")
        await until(lambda: not farm.sessions.stats()["sessions"])
        assert await farm.sessions.pool.members[0].host.count() == 0
        assert (await farm.run("cat late")).stdout == "done\n"


async def test_a_fault_of_ours_ends_one_session_and_is_reported(farm_with, caplog):
    class Faulty(LocalHost):
        async def exchange(self, exchange):
            if exchange.start and exchange.start.visit.source == "127.0.0.2":
                raise KeyError("a bug")
            return await super().exchange(exchange)

    async with farm_with(Faulty) as farm:
        ended, served = await asyncio.gather(
            farm.run("echo hi", source="127.0.0.2"), farm.run("echo hi")
        )
    assert (ended.stdout, ended.stderr, ended.exit_signal[0]) == ("", "", "KILL")
    assert served.stdout == "hi\n"
    assert caplog.text.count("A fault ended the session of 127.0.0.2") == 1


async def test_a_view_past_its_age_is_dropped_unless_its_visitor_is_here(farm_with, monkeypatch):
    monkeypatch.setattr(manager, "VACANT_S", 0)
    monkeypatch.setattr(manager, "PRUNE_S", 0.05)
    async with farm_with() as farm, farm.terminal() as present:
        await present.run("echo kept > note")
        await farm.run("echo dropped > note", source="127.0.0.2")
        monkeypatch.setattr(retention, "DAY_S", 0)

        def views(transaction):
            return transaction.execute("SELECT source FROM views").fetchall()

        async def only_one_is_left():
            return await farm.sessions.store.database.transact(views) == [("127.0.0.1",)]

        await until(only_one_is_left)
        assert (await farm.run("cat note", source="127.0.0.2")).exit_status == 1
        assert await present.run("cat note") == "kept\n"


async def test_an_actor_that_hangs_is_replaced(farm_with, monkeypatch, caplog):
    class Hanging(LocalHost):
        hangs = False

        async def forget(self, visits):
            await (asyncio.Future() if self.hangs else super().forget(visits))

    monkeypatch.setattr(session_pool, "STUCK_S", 0.1)
    async with farm_with(Hanging) as farm, farm.terminal() as terminal:
        await terminal.run("kept=yes")
        farm.sessions.pool.members[0].host.hangs = True
        await until(lambda: farm.sessions.pool.restarts)
        assert await terminal.run("echo $kept") == "yes\n"
    assert "Replacing a session actor: it got stuck" in caplog.text


async def test_a_gateway_that_stops_waits_for_no_actor_that_cannot_start(
    farm_with, monkeypatch, caplog
):
    class Doomed(LocalHost):
        lost = asyncio.Event()

        async def news(self):
            news, loss = map(asyncio.create_task, (super().news(), self.lost.wait()))
            try:
                await asyncio.wait([news, loss], return_when=asyncio.FIRST_COMPLETED)
            finally:
                news.cancel(), loss.cancel()
            if self.lost.is_set():
                raise ActorLost
            return news.result()

        async def load_image(self, dumped):
            await (asyncio.Future() if self.lost.is_set() else super().load_image(dumped))

    monkeypatch.setattr("ssh_gateway.gateway.CLOSE_TIMEOUT_S", 0.1)
    async with farm_with(Doomed) as farm, farm.terminal() as terminal:
        await terminal.run("echo kept > note")
        Doomed.lost.set()
        await until(lambda: farm.sessions.pool.restarts)
        terminal.type("echo never > note")
        await until(lambda: farm.sessions.pool.waiting)
    assert "Could not save" not in caplog.text
    assert "Traceback" not in caplog.text, "its channel ended after the gateway had closed"
    async with farm_with() as farm:
        assert (await farm.run("cat note")).stdout == "kept\n"


@pytest.mark.slow
def test_a_full_disk_is_reported_and_corrupts_nothing():
    run_isolated(Path(__file__).with_name("full_disk.py"), "mount")
