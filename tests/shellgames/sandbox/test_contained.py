"""The isolation is tried from inside, against canaries that the test sets up."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
import uuid

import pytest

from shellgames.events import BinaryRun
from shellgames.kernel.limits import Limits
from shellgames.sandbox.drivers.docker import LABEL, engine
from tests.support.models import until
from tests.support.sandbox import (
    AWAIT_SLEEPER,
    SLEEPER,
    attempts,
    have_ended,
    jail_processes,
    python,
)

ORDINARY_UID = 61_002


async def no_containers_left(settings):
    if settings.driver == "docker":
        with contextlib.closing(engine()) as api:
            await until(lambda: not api.containers(all=True, filters={"label": LABEL}))


async def test_the_host_is_out_of_reach_and_no_privilege_can_be_gained(
    sandboxed, tmp_path, monkeypatch
):
    monkeypatch.setenv("CANARY_SECRET", "canary")
    (tmp_path / "canary").write_text("canary")
    abstract, named = f"\0canary-{uuid.uuid4()}", f"/tmp/canary-{uuid.uuid4()}"
    new = f"/usr/bin/{uuid.uuid4()}"
    shell = await sandboxed(processes=8)
    with contextlib.ExitStack() as listeners:
        tcp = listeners.enter_context(socket.create_server(("127.0.0.1", 0)))
        for address in (abstract, named):
            listeners.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        listeners.callback(os.unlink, named)
        os.chmod(named, 0o777)
        await shell.run(f"ln -s {tmp_path}/canary link")
        assert await attempts(
            shell.execute,
            file=f"open({str(tmp_path / 'canary')!r})",
            link="open('link')",
            above=f"open('/dev/pts/../../..{tmp_path}/canary')",
            tcp=f"socket.create_connection({tcp.getsockname()})",
            abstract=f"socket.socket(socket.AF_UNIX).connect({abstract!r})",
            named=f"socket.socket(socket.AF_UNIX).connect({named!r})",
            own_file=f"open({new!r}, 'w')",
        ) == {
            **dict.fromkeys(("file", "link", "above", "named"), "ENOENT"),
            **dict.fromkeys(("tcp", "abstract"), "ECONNREFUSED"),
            "own_file": "worked",
        }
    assert not os.path.exists(new)
    code = "import os; print('CANARY_SECRET' in os.environ, *sorted(os.listdir('/proc/self/fd')))"
    assert await shell.run(python(code)) == "False 0 1 2\n"
    assert await attempts(
        shell.execute,
        user_namespace="libc.unshare(0x10000000)",
        mount="libc.mount(b'x', b'/mnt', b'tmpfs', 0, None)",
        new_root="os.chroot('/tmp')",
        trace="libc.ptrace(0, 0, 0, 0)",
        untraced_child="libc.syscall(56, 0x800000 | 17, 0, 0, 0, 0)",
        device="os.mknod('/tmp/null', 0o20666, os.makedev(1, 3))",
        netfilter="socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12)",
        own_filter="libc.syscall(317, 1, 0, 0)",
        unseen_program="os.write(f := os.memfd_create('x'), open('/bin/true', 'rb').read())"
        " and os.execve(f, ['x'], {})",
        starve_agent="resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))",
        kill_agent="[os.kill(1, number) for number in (2, 9, 15, 19)]",
        fork="(p := os.pipe()) and [os.fork() or os._exit(os.close(p[1]) or len(os.read(p[0], 1)))"
        " for _ in range(20)]",  # each lives for as long as its parent
    ) == {
        **dict.fromkeys(("user_namespace", "mount", "new_root", "trace"), "EPERM"),
        **dict.fromkeys(("untraced_child", "device"), "EPERM"),
        "netfilter": "EAFNOSUPPORT",
        "own_filter": "ENOSYS",
        "unseen_program": "ENOENT",
        "starve_agent": "ESRCH",
        "kill_agent": "worked",  # on the decoy's init, or there would be no answer
        "fork": "EAGAIN",
    }


async def test_programs_past_a_limit_are_stopped_and_the_next_one_runs(sandboxed):
    shell = await sandboxed(cpu_seconds=2, memory_mb=64)
    for greed in (
        "os.fork() or any(iter(int, 1)); os.wait()",  # the parent alone uses no time
        "os.fork(); os.fork(); x = b'x' * (30 << 20)",
    ):
        code = f"import os, time; {greed}; time.sleep(50)"
        assert (await shell.execute(python(code))).status == 128 + signal.SIGKILL
    shell = await sandboxed(limits=Limits(files=60))
    many = await shell.execute(python("import os; [os.mkdir(f'/tmp/{n}') for n in range(999)]"))
    assert b"No space left" in many.stderr


@pytest.mark.slow
async def test_memory_that_no_process_is_charged_for_has_a_hard_limit(sandboxed, settings):
    if settings.driver != "gvisor":
        pytest.skip("only gVisor keeps its memory in a file")
    shell = await sandboxed()
    # A shared mapping keeps all of its pages for as long as one is mapped.
    code = """
import ctypes as c, mmap
kept, size = [], 200 << 20
for _ in range(12):
    kept.append(mmap.mmap(-1, size))
    c.memset(start := c.addressof(c.c_char.from_buffer(kept[-1])), 1, size)
    c.CDLL(None).munmap(c.c_void_p(start + 4096), c.c_long(size - 4096))
"""
    assert (await shell.execute(python(code))).status > 128


async def test_time_is_limited_for_a_program_and_for_its_daemon(sandboxed):
    shell = await sandboxed(wall_seconds=4)
    daemon = "perl -e 'fork and exit; sleep 99' &>/dev/null"
    await shell.execute(f"until {daemon}; pgrep -x perl; do :; done")  # a start may run out of time
    assert (await shell.execute("perl -e 'sleep 99'")).status == 128 + signal.SIGKILL
    assert await shell.run("pgrep -x perl") == ""


@pytest.mark.parametrize("allowed", [False, True])
async def test_an_upload_runs_only_if_the_operator_allows_whoever_starts_it(sandboxed, allowed):
    shell = await sandboxed(run_uploads=allowed)
    await shell.run("sed s/Written/written/ /usr/bin/echo > upload; chmod +x upload")
    indirect = python("import os; os.execv('./upload', ['upload', 'really ran'])")
    for line in ("./upload really ran", indirect):
        assert (b"really ran" in (await shell.execute(line)).stdout) == allowed
    assert [each.path for each in shell.logged(BinaryRun)] == ["/root/upload"] * 2


async def test_visitors_share_nothing_and_none_takes_every_slot(sandboxed, settings, caplog):
    sources = ("192.0.2.1", "192.0.2.1", "198.51.100.1", "203.0.113.1")
    first, greedy, second, late = [await sandboxed(source=each, per_node=2) for each in sources]
    await first.run(f"echo mine | tee /tmp/mine /dev/shm/mine; {SLEEPER} & {AWAIT_SLEEPER}")
    jail = jail_processes(settings.host_uid)
    assert (await greedy.execute(python("print(1)"))).stdout != b"1\n"
    assert await attempts(second.execute, tmp="open('/tmp/mine')", shm="open('/dev/shm/mine')") == {
        "tmp": "ENOENT",
        "shm": "ENOENT",
    }
    for _ in range(2):
        refused = await late.execute(python("print(1)"))
        assert refused.stdout != b"1\n"
        assert b"sandbox" not in refused.stdout + refused.stderr
    assert ["its share" in each for each in caplog.messages] == [True, False]

    await first.close()
    await until(lambda: have_ended(jail))
    assert await late.run(python("print(1)")) == "1\n"
    await asyncio.gather(second.close(), late.close())
    await no_containers_left(settings)


@pytest.mark.parametrize("farm_uid", [None, ORDINARY_UID], ids=["own user", "ordinary user"])
async def test_it_runs_unprivileged_and_ends_with_a_farm_that_is_killed(settings, farm_uid):
    if farm_uid and (os.geteuid() or settings.driver == "docker"):
        pytest.skip("only root can change its user, and Docker's socket admits no other")
    farm = f"""
import asyncio, ctypes, os
from shellgames.router import Router
from shellgames.sandbox.choice import SandboxSettings, choose_driver
from shellgames.sandbox.route import Sandboxes
from tests.support.shell import open_shell
async def main():
    settings = SandboxSettings.model_validate_json({settings.model_dump_json()!r})
    route = Sandboxes(await choose_driver(settings, exposed=False), settings, "192.0.2.1")
    shell = await open_shell(router=Router(sandbox=route))
    if uid := {farm_uid}:
        await shell.run("cat /proc/uptime /bin/ls >/dev/null")  # opens its files, while it may
        os.setgroups([]); os.setgid(uid); os.setuid(uid)
        ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)  # dumpable, as if started so
    await shell.execute({f"{SLEEPER} &>/dev/null & {AWAIT_SLEEPER}"!r})
    print("up", flush=True)
    await asyncio.sleep(99)
asyncio.run(main())
"""
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", farm, stdout=-1)
    try:
        assert await process.stdout.readline() == b"up\n"
        jail = jail_processes(settings.host_uid, process.pid)
        expected = farm_uid or (settings.host_uid if os.geteuid() == 0 else os.geteuid())
        assert {uid for each in jail for uid in each.uids()} == {expected}
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    await until(lambda: have_ended(jail))
    await no_containers_left(settings)
