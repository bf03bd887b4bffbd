"""`shellgames serve` with its embedded Ray, from its start to each kind of end."""

import asyncio
import contextlib
import ipaddress
import os
import signal
import socket
import sqlite3
import tempfile
from pathlib import Path

import psutil
import pytest

from cluster import cli, data_dir, ray_node, ray_runtime
from tests.support.captures import captured, on_disk
from tests.support.crowd import crowd_at
from tests.support.farm import PATIENCE_S, Farm, free_port, kill, running, shellgames
from tests.support.models import until

BROUGHT = {b"never closed", b"uploaded", b"012345", b"written"}


@pytest.fixture
def refusal(tmp_path, monkeypatch, capfd):
    """Run a command that must end with one line before it starts any process of Ray's."""
    monkeypatch.setattr(ray_node, "_BareNode", lambda *_, **__: pytest.fail("Ray was started"))

    def run(command, *flags):
        if command == "serve":
            usual = ["--model", "none", "--sandbox", "none", "--data-dir", tmp_path]
            listen = [] if "--listen" in flags else ["--listen", f"127.0.0.1:{free_port()}"]
            flags = [*usual, *listen, *flags]
        assert cli.main([command, *map(str, flags)]) == 2
        shown = capfd.readouterr()
        [line] = (shown.out + shown.err).splitlines()
        return line

    return run


@pytest.fixture
def taken():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


@pytest.fixture
def scratch():
    """A TMPDIR whose path is short enough for Ray's sockets."""
    with tempfile.TemporaryDirectory(prefix="t") as directory:
        yield Path(directory)


@pytest.fixture
def farm(tmp_path, scratch):
    config = "[sessions]\nwarm_actors = 1\nmax_actors = 1\n"
    return Farm(tmp_path, config=config, environment={"TMPDIR": str(scratch)})


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--listen", "127.0.0.1:99999"], "--listen"),
        (["--login", "root"], "USER:PASSWORD"),
        (["--model", "gpt"], "[@SERVER]:NAME"),
        (["--model", "openai:any"], "OPENAI_API_KEY"),
        (["--sandbox", "jail"], "bubblewrap"),
        (["--data-dir", "/dev/null/data"], "choose another --data-dir"),
        (["--config", "/nonexistent.toml"], "check --config"),
        (["--ray-address", "127.0.0.1"], "write HOST:PORT"),
    ],
)
def test_a_mistake_is_one_line_before_ray_starts(refusal, flags, words, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    assert words in refusal("serve", *flags)


def test_so_is_what_another_program_holds_or_has_spoilt(refusal, taken, tmp_path):
    assert f"cannot listen on {taken}" in refusal("serve", "--listen", taken)
    with data_dir.claimed(tmp_path):
        assert "another farm is using" in refusal("serve")
    (tmp_path / "store.db").write_text("no database" * 20)
    assert "cannot open the store" in refusal("serve")


def test_a_node_needs_a_token_and_an_address_that_works(refusal, taken, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    closed = f"127.0.0.1:{free_port()}"
    assert "a free port" in refusal("node", "--head", taken)
    assert "other nodes reach" in refusal("node", "--head", "0.0.0.0:6379")
    assert "outside 10000 to 10999" in refusal("node", "--head", "127.0.0.1:10001")
    assert "write HOST:PORT" in refusal("node", "--head", "")
    for command in ("node", "serve"):
        assert "no Ray cluster answers" in refusal(command, "--ray-address", closed)
    for token in ("", " \n", "geheimnis\xe4"):
        monkeypatch.setenv("RAY_AUTH_TOKEN", token)
        assert "RAY_AUTH_TOKEN" in refusal("node", "--head", closed)
        assert "RAY_AUTH_TOKEN" in refusal("serve", "--ray-address", taken)
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", "/nonexistent")
    assert "cannot read /nonexistent" in refusal("node", "--head", closed)


def test_the_token_of_ray_s_own_tools_is_found_under_a_private_home(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})
    (tmp_path / ".ray").mkdir()
    (tmp_path / ".ray/auth_token").write_text("token\n")
    ray_runtime.require_token()
    with ray_runtime.private_home(tmp_path / ".ray"):
        assert Path(os.environ["RAY_AUTH_TOKEN_PATH"]).read_text() == "token\n"


def test_the_program_itself_prints_nothing_but_that_line(tmp_path, taken):
    ended = shellgames("serve", "--listen", taken, "--data-dir", tmp_path)
    assert (ended.returncode, ended.stdout, ended.stderr.count("\n")) == (2, "", 1)


async def test_nothing_is_lost_however_the_farm_ends(farm, scratch):
    """One story, since each start of Ray costs seconds."""
    with farm:
        for address in farm.listeners():
            assert ipaddress.ip_address(address.ip.removeprefix("::ffff:")).is_loopback
        assert farm.descendants("ray::Session")
        processes = farm.descendants()
        async with crowd_at(farm) as stopped, farm.terminal() as busy:
            busy.type("echo midway > note; printf '%s\\n' started; sleep 999")
            await busy.process.stdout.readuntil(b"started\r\n")
            assert await asyncio.to_thread(farm.stop) == 0
    assert not running(processes)
    assert not [*scratch.iterdir()]
    assert "Traceback" not in farm.output

    with farm:
        await stopped.check_nothing_lost()
        assert (await farm.run("cat note; who")).stdout == "midway\n"
        async with crowd_at(farm) as crashed, farm.terminal() as shell, farm.connect() as uploader:
            sftp = await uploader.start_sftp_client()
            await (await sftp.open("open", "w")).write("never closed")
            async with sftp.open("closed", "w") as file:
                await file.write("uploaded")
            for number in range(6):
                await shell.run(f"printf {number} >> appended")
            await shell.run("printf written > x")
            farm.crash()
    assert all(on_disk(farm, each) for each in BROUGHT)

    with farm:
        assert {data for _, data in captured(farm)} >= BROUGHT
        assert (await farm.run("cat open")).stdout == "never closed"
        await crashed.check_nothing_lost()
        processes = farm.descendants()
        async with crowd_at(farm) as orphaned:
            kill(each for each in processes if each.name() == "raylet")
            assert await asyncio.to_thread(farm.process.wait, PATIENCE_S) == 1
    await until(lambda: not running(processes))
    assert farm.output.splitlines()[-1].startswith("shellgames: Ray's raylet ended")
    assert "Traceback" not in farm.output

    with farm:
        await orphaned.check_nothing_lost()
        processes = farm.descendants()
        farm.stop(signal.SIGKILL)
    await until(lambda: not running(processes))
    with contextlib.closing(sqlite3.connect(farm.data_dir / "store.db")) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


async def test_sigterm_undoes_a_start_that_is_under_way(farm, scratch):
    def head_is_starting():
        with contextlib.suppress(psutil.NoSuchProcess):  # a start has short-lived children
            return any(each.name() == "gcs_server" for each in farm.descendants())

    farm.launch()
    try:
        await until(head_is_starting)
        processes = farm.descendants()
    finally:
        status = farm.stop()
    assert status == 0
    assert not running(processes)
    assert not [*scratch.iterdir()]
    assert "Traceback" not in farm.output


async def test_it_starts_beside_a_foreign_package_with_only_the_parts_of_ray_that_it_uses(tmp_path):
    (tmp_path / "actors").mkdir()
    (tmp_path / "actors/__init__.py").write_text("raise ImportError('not ours')")
    with Farm(tmp_path / "data", config="[sessions]\nwarm_actors = 1\n", cwd=tmp_path) as farm:
        assert farm.descendants("ray::Session")
        assert not farm.descendants("ray::Dashboard") + farm.descendants("ray::RuntimeEnv")
        assert (await farm.run("echo here")).stdout == "here\n"
