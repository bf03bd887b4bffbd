"""Each wall is tried from inside, against canaries that the test sets up."""

import asyncio
import contextlib
import json
import shlex
import socket
import sys
import uuid

import psutil
import pytest

from shellgames.sandbox.choice import choose_driver
from shellgames.sandbox.drivers.docker import LABEL, engine
from shellgames.sandbox.settings import SandboxSettings
from shellgames.settings import OperatorError

ATTEMPT = """
import ctypes, errno, json, os, socket
libc = ctypes.CDLL(None, use_errno=True)
def attempt(action):
    try:
        if action() == -1:
            raise OSError(ctypes.get_errno(), "")
    except OSError as error:
        return errno.errorcode[error.errno]
    return "worked"
"""


async def inside(shell, code):
    return await shell.execute(f"python3 -c {shlex.quote(code)}")


async def attempts(shell, **actions):
    calls = ", ".join(f"{name}=attempt(lambda: {action})" for name, action in actions.items())
    result = await inside(shell, f"{ATTEMPT}print(json.dumps(dict({calls})))")
    assert result.stderr == b""
    return json.loads(result.stdout)


def processes_with(mark):
    return [
        each for each in psutil.process_iter(["cmdline"]) if mark in (each.info["cmdline"] or ())
    ]


async def eventually(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.05)


async def test_the_hosts_files_listeners_and_environment_are_out_of_reach(
    sandboxed, tmp_path, monkeypatch
):
    monkeypatch.setenv("CANARY_SECRET", "canary")
    (tmp_path / "canary").write_text("canary")
    abstract = f"\0canary-{uuid.uuid4()}"
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(abstract)
        unix.listen()
        shell = await sandboxed()
        assert await attempts(
            shell,
            file=f"open({str(tmp_path / 'canary')!r})",
            tcp=f"socket.create_connection({tcp.getsockname()})",
            unix=f"socket.socket(socket.AF_UNIX).connect({abstract!r})",
            software="open('/usr/bin/env', 'a')",
            agent="open('/proc/1/environ').read()",
            own_file="open('/tmp/x', 'w')",
        ) == {
            "file": "ENOENT",
            "tcp": "ECONNREFUSED",
            "unix": "ECONNREFUSED",
            "software": "EROFS",
            "agent": "ENOENT",
            "own_file": "worked",
        }
    code = "import os; print(os.environ, open('/proc/net/dev').read().count(':'))"
    seen = (await inside(shell, code)).stdout
    assert b"canary" not in seen
    assert seen.endswith(b" 1\n")  # loopback is its one interface


async def test_a_program_has_no_privileges_and_can_gain_none(sandboxed):
    shell = await sandboxed()
    lines = (await inside(shell, "print(open('/proc/self/status').read())")).stdout.decode()
    status = dict(line.split(":\t") for line in lines.splitlines() if line)
    assert {int(status[f"Cap{name}"], 16) for name in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert await attempts(
        shell,
        user_namespace="libc.unshare(0x10000000)",
        mount="libc.mount(b'x', b'/mnt', b'tmpfs', 0, None)",
        trace="libc.ptrace(0, 0, 0, 0)",
        netlink="socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)",
    ) == {"user_namespace": "EPERM", "mount": "EPERM", "trace": "EPERM", "netlink": "EAFNOSUPPORT"}
    assert (
        await inside(shell, "import os; os.kill(1, 9); os.kill(1, 2); print(1)")
    ).stdout == b"1\n"


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"cpu_seconds": 1}, "import os; os.fork(); os.fork()\nwhile 1: pass"),
        ({"wall_seconds": 0.5}, "import time; time.sleep(60)"),
        (
            {"memory_mb": 64},
            "import os, time; os.fork(); os.fork(); x = b'x' * (30 << 20); time.sleep(60)",
        ),
    ],
    ids=["cpu", "time", "memory"],
)
async def test_a_program_past_a_limit_is_killed_and_the_next_one_runs(sandboxed, changes, code):
    shell = await sandboxed(**changes)
    assert (await inside(shell, code)).status == 137
    assert (await inside(shell, "print(1)")).stdout == b"1\n"


async def test_processes_are_limited(sandboxed):
    shell = await sandboxed(processes=8)
    code = "[os.fork() or (time.sleep(60), os._exit(0)) for _ in range(20)]"
    assert await attempts(shell, fork=code.replace("time.", "__import__('time').")) == {
        "fork": "EAGAIN"
    }


async def test_visitors_share_nothing_and_a_full_machine_refuses_believably(sandboxed, caplog):
    few = {"per_node": 2, "host_uid": 61_001}
    first, second, third = [await sandboxed(**few) for _ in range(3)]
    await inside(first, "open('/tmp/mine', 'w'); open('/dev/shm/mine', 'w')")
    assert await attempts(second, tmp="open('/tmp/mine')", shm="open('/dev/shm/mine')") == {
        "tmp": "ENOENT",
        "shm": "ENOENT",
    }
    refused = await inside(third, "import os; print(os.getpid())")
    assert refused.status != 0
    assert b"sandbox" not in refused.stdout + refused.stderr
    await first.close()
    assert (await inside(third, "print(1)")).stdout == b"1\n"


async def test_it_runs_unprivileged_and_ends_with_a_farm_that_is_killed(settings):
    mark = str(uuid.uuid4())
    farm = f"""
import asyncio
from shellgames.router import Router
from shellgames.sandbox.choice import Sandboxes, SandboxSettings, choose_driver
from tests.support.shell import open_shell
async def main():
    settings = SandboxSettings.model_validate_json({settings.model_dump_json()!r})
    route = Sandboxes(await choose_driver(settings, exposed=False), settings)
    shell = await open_shell(router=Router(sandbox=route))
    await shell.execute("python3 -c 'import time; time.sleep(99)' {mark}")
asyncio.run(main())
"""
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", farm)
    try:
        await eventually(lambda: processes_with(mark))
        assert 0 not in processes_with(mark)[0].uids()
    finally:
        process.kill()
        await process.wait()
    await eventually(lambda: not processes_with(mark))
    if settings.driver == "docker":
        with contextlib.closing(engine()) as api:
            await eventually(lambda: not api.containers(all=True, filters={"label": LABEL}))


async def test_a_named_driver_that_cannot_work_stops_the_start(monkeypatch, tmp_path):
    def choose(driver, exposed=False):
        return choose_driver(SandboxSettings(driver=driver, rootfs=tmp_path), exposed=exposed)

    assert await choose("auto", exposed=True) is None
    with pytest.raises(OperatorError, match="sandbox build"):
        await choose("bubblewrap", exposed=True)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    assert await choose("auto") is None
    with pytest.raises(OperatorError, match="install bubblewrap"):
        await choose("bubblewrap")
    with pytest.raises(OperatorError, match="no Docker engine"):
        await choose("docker")
