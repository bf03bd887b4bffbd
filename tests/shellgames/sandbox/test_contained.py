"""Each wall is tried from inside, against canaries that the test sets up."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
import uuid

import pytest

from shellgames.kernel.limits import Limits
from shellgames.sandbox import box
from shellgames.sandbox.drivers.docker import LABEL, engine
from tests.support.models import until
from tests.support.sandbox import (
    attempts,
    have_ended,
    jail_around,
    processes_with,
    python,
    really,
    sleeper,
)

ORDINARY_UID = 61_002


async def no_containers_left(settings):
    if settings.driver == "docker":
        with contextlib.closing(engine()) as api:
            await until(lambda: not api.containers(all=True, filters={"label": LABEL}))


async def test_the_hosts_files_listeners_and_environment_are_out_of_reach(
    sandboxed, tmp_path, monkeypatch
):
    monkeypatch.setenv("CANARY_SECRET", "canary")
    (tmp_path / "canary").write_text("canary")
    abstract, named = f"\0canary-{uuid.uuid4()}", f"/tmp/canary-{uuid.uuid4()}"
    with contextlib.ExitStack() as listeners:
        tcp = listeners.enter_context(socket.create_server(("127.0.0.1", 0)))
        for address in (abstract, named):
            listeners.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        listeners.callback(os.unlink, named)
        os.chmod(named, 0o777)
        shell = await sandboxed()
        await shell.run(f"ln -s {tmp_path}/canary link")
        assert await attempts(
            shell.execute,
            file=f"open({str(tmp_path / 'canary')!r})",
            link="open('link')",
            tcp=f"socket.create_connection({tcp.getsockname()})",
            abstract=f"socket.socket(socket.AF_UNIX).connect({abstract!r})",
            named=f"socket.socket(socket.AF_UNIX).connect({named!r})",
            software="os.utime('/usr/bin/env')",
            agent="open('/proc/1/environ')",
            own_file="open('/tmp/x', 'w')",
        ) == {
            "file": "ENOENT",
            "link": "ENOENT",
            "tcp": "ECONNREFUSED",
            "abstract": "ECONNREFUSED",
            "named": "ENOENT",
            "software": "EROFS",
            "agent": "ENOENT",
            "own_file": "worked",
        }
    assert "canary" not in await shell.run(really("env"))
    assert await shell.run(really("tail -n +3 /proc/net/dev | cut -d: -f1")) == "    lo\n"
    descriptors = await shell.run(python("import os; print(*os.listdir('/proc/self/fd'))"))
    assert descriptors == "0 1 2 3\n"  # the last is the listing's own

    # Where a program may add files to the software, it still cannot change what is there.
    new = f"/usr/bin/{uuid.uuid4()}"
    assert await attempts(
        shell.execute,
        add=f"open({new!r}, 'w')",
        change="os.utime('/usr/bin/env')",
        remove="os.unlink('/usr/bin/env')",
    ) == {"add": "worked", "change": "EROFS", "remove": "EBUSY"}
    assert not os.path.exists(new)


async def test_a_program_has_no_privileges_and_can_gain_none(sandboxed):
    shell = await sandboxed(processes=8)
    lines = await shell.run(really("cat /proc/self/status"))
    status = dict(line.split(":\t") for line in lines.splitlines())
    assert {int(status[f"Cap{name}"], 16) for name in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert await attempts(
        shell.execute,
        user_namespace="libc.unshare(0x10000000)",
        mount="libc.mount(b'x', b'/mnt', b'tmpfs', 0, None)",
        unmask="libc.umount2(b'/proc/cpuinfo', 2)",
        trace="libc.ptrace(0, 0, 0, 0)",
        netlink="socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)",
        starve_agent="resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))",
        kill_agent="[os.kill(1, number) for number in (2, 9, 15, 19)]",
        fork="[os.fork() or (time.sleep(60), os._exit(0)) for _ in range(20)]",
    ) == {
        **dict.fromkeys(("user_namespace", "mount", "unmask", "trace", "starve_agent"), "EPERM"),
        "netlink": "EAFNOSUPPORT",
        "kill_agent": "worked",  # to no effect, or there would be no answer
        "fork": "EAGAIN",
    }


async def test_programs_past_a_limit_together_are_killed_and_the_next_one_runs(
    sandboxed, monkeypatch
):
    monkeypatch.setattr(box, "PERSONA_FILES", 4000)
    shell = await sandboxed(cpu_seconds=1, memory_mb=64, limits=Limits(files=50))
    for greed in (
        "os.fork() or any(iter(int, 1)); os.wait()",  # the parent alone uses no time
        "os.fork(); os.fork(); x = b'x' * (30 << 20)",
        "[os.mkdir(f'/dev/shm/{n}') for n in range(4100)]",
    ):
        assert (await shell.execute(python("print(1)"))).stdout == b"1\n"
        code = f"import os, time; {greed}; time.sleep(50)"
        assert (await shell.execute(python(code))).status == 128 + signal.SIGKILL


async def test_time_is_limited_and_a_daemon_ends_with_its_program(sandboxed):
    shell, mark = await sandboxed(wall_seconds=2), str(uuid.uuid4())
    daemon = "import os, time; os.fork() or (os.setsid(), time.sleep(99))"
    assert (await shell.execute(f"{python(daemon)} {mark}")).status == 0
    await until(lambda: not processes_with(mark))
    assert (await shell.execute(sleeper(mark))).status == 128 + signal.SIGKILL
    await until(lambda: not processes_with(mark))


async def test_visitors_share_nothing_and_leave_nothing(sandboxed, settings, caplog):
    few, mark = {"per_node": 2, "host_uid": 61_001}, str(uuid.uuid4())
    first, second, third = [await sandboxed(**few) for _ in range(3)]
    await first.run(really("touch /tmp/mine /dev/shm/mine") + f"; {sleeper(mark)} &")
    await until(lambda: processes_with(mark))
    jail = jail_around(processes_with(mark)[0])
    assert await attempts(second.execute, tmp="open('/tmp/mine')", shm="open('/dev/shm/mine')") == {
        "tmp": "ENOENT",
        "shm": "ENOENT",
    }
    assert mark not in await second.run(really("cat /proc/[0-9]*/cmdline"))

    for _ in range(2):
        refused = await third.execute(python("print(1)"))
        assert refused.status != 0
        assert b"sandbox" not in refused.stdout + refused.stderr
    [warning] = caplog.messages
    assert "sandbox.per_node" in warning

    await first.close()
    await until(lambda: have_ended(jail))
    assert await third.run(really("ls /tmp/mine /dev/shm/mine 2>/dev/null; echo ran")) == "ran\n"
    await asyncio.gather(second.close(), third.close())
    await no_containers_left(settings)


@pytest.mark.parametrize("farm_uid", [None, ORDINARY_UID], ids=["own user", "ordinary user"])
async def test_it_runs_unprivileged_and_ends_with_a_farm_that_is_killed(settings, farm_uid):
    if farm_uid and (os.geteuid() or settings.driver == "docker"):
        pytest.skip("only root can change its user, and Docker's socket admits no other")
    mark = str(uuid.uuid4())
    farm = f"""
import asyncio, ctypes, os
from shellgames.router import Router
from shellgames.sandbox.choice import Sandboxes, SandboxSettings, choose_driver
from tests.support.shell import open_shell
async def main():
    settings = SandboxSettings.model_validate_json({settings.model_dump_json()!r})
    route = Sandboxes(await choose_driver(settings, exposed=False), settings)
    shell = await open_shell(router=Router(sandbox=route))
    if uid := {farm_uid}:
        await shell.run("cat /proc/uptime")  # imports the programs, while it still may
        os.setgroups([]); os.setgid(uid); os.setuid(uid)
        ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)  # dumpable, as if started so
    await shell.execute({sleeper(mark)!r})
asyncio.run(main())
"""
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", farm)
    try:
        await until(lambda: processes_with(mark) or process.returncode is not None)
        jail = jail_around(processes_with(mark)[0])
        expected = farm_uid or (settings.host_uid if os.geteuid() == 0 else os.geteuid())
        assert {uid for each in jail for uid in each.uids()} == {expected}
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    await until(lambda: have_ended(jail))
    await no_containers_left(settings)
