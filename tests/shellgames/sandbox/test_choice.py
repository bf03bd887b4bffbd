"""Who gets a sandbox, and what happens when there is none or a broken one."""

import asyncio
import contextlib
import signal

import pytest

from shellgames.errors import OperatorError
from shellgames.events import CommandFinished
from shellgames.router import Router
from shellgames.sandbox.choice import choose_driver, prepare_runtime, sandbox_routes
from shellgames.sandbox.drivers import SandboxError
from shellgames.sandbox.drivers.bubblewrap import Bubblewrap
from shellgames.sandbox.drivers.local import LocalDriver
from shellgames.sandbox.drivers.service import serve
from shellgames.sandbox.route import Sandboxes
from shellgames.sandbox.settings import SandboxSettings
from shellgames.session.visit import Visit
from ssh_gateway.settings import GatewaySettings
from tests.support.generation import staged
from tests.support.models import until
from tests.support.sandbox import AWAIT_SLEEPER, SLEEPER, jail_processes, python
from tests.support.shell import open_shell


async def test_auto_prefers_gvisor_and_is_for_this_machines_own_users(tmp_path):
    auto, named = SandboxSettings(), SandboxSettings(driver="gvisor")
    assert await choose_driver(auto, exposed=True) is None
    driver = await choose_driver(auto, exposed=False)
    assert driver.name == "gvisor"
    for source, is_own in {"127.0.0.9": True, "192.0.2.1": False, "2001:db8::/64": False}.items():
        visit = Visit("id", "127.0.0.1", source)
        assert bool(sandbox_routes(driver, auto)(visit)) == is_own
        assert sandbox_routes(driver, named)(visit)

    assert not GatewaySettings(logins=["root:secret"]).admits_strangers
    for policy in ({"accept_after_tries": 3}, {"userdb": tmp_path}, {"listen": ["0.0.0.0:22"]}):
        assert GatewaySettings(**policy).admits_strangers


async def test_a_named_driver_that_cannot_work_stops_the_start(monkeypatch, tmp_path, caplog):
    def choose(driver, **more):
        return choose_driver(SandboxSettings(driver=driver, rootfs=tmp_path, **more), exposed=False)

    (tmp_path / "precious").touch()
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    assert await choose("auto") is None
    assert "holds other files" in caplog.messages[-1]
    with pytest.raises(OperatorError, match="holds other files"):
        await choose("gvisor")
    with pytest.raises(OperatorError, match="no Docker engine"):
        await choose("docker")
    with pytest.raises(OperatorError, match="shellgames sandbox serve"):
        await choose("gvisor", socket=tmp_path / "none")
    assert [each.name for each in tmp_path.iterdir()] == ["precious"]


async def test_the_model_gets_what_needs_a_device_and_what_a_broken_sandbox_leaves(tmp_path):
    settings = SandboxSettings()
    broken = LocalDriver(Bubblewrap(tmp_path, settings.host_uid, None), settings)
    working = await choose_driver(settings, exposed=False)
    async with staged(guard="off") as stage:
        shell = await stage.visit(sandbox=Sandboxes(broken, settings, "192.0.2.1"))
        assert await shell.run("python3 -c 'print(1)'") == "ran python3 -c 'print(1)'\n"
        shell = await stage.visit(sandbox=Sandboxes(working, settings, "192.0.2.1"))
        await shell.execute("e2fsck -n /dev/sda1; zdump UTC; ps")
        routes = {"e2fsck": "generator", "zdump": "sandbox", "ps": "exact"}
        assert shell.logged(CommandFinished)[-1].routes == routes


async def test_a_service_hands_out_sandboxes_and_says_why_not(tmp_path):
    settings = SandboxSettings(driver="gvisor", per_node=4, host_uid=61_004)
    path = tmp_path / "socket"
    serving = asyncio.create_task(serve(await choose_driver(settings, exposed=True), path))
    await until(path.exists)
    driver = await choose_driver(settings.model_copy(update={"socket": path}), exposed=True)
    shell = await open_shell(router=Router(sandbox=Sandboxes(driver, settings, "192.0.2.1")))
    try:
        assert (await shell.execute(python("print(6 * 7)"))).stdout == b"42\n"
        with pytest.raises(SandboxError, match="its share"):
            await driver.start(1 << 20, "192.0.2.1")
    finally:
        await shell.close()
        serving.cancel()
        await asyncio.wait([serving])
    await until(lambda: not jail_processes(settings.host_uid))


def test_the_runtime_is_renewed_only_on_request(tmp_path):
    settings = SandboxSettings(rootfs=tmp_path / "runtime")
    (mark := prepare_runtime(settings, None) / "mark").touch()
    prepare_runtime(settings, None)
    assert mark.exists()
    prepare_runtime(settings, None, again=True)
    assert not mark.exists()
    assert [each.name for each in tmp_path.iterdir()] == ["runtime"]


async def test_a_sandbox_that_dies_kills_its_program_and_is_replaced(sandboxed, settings, caplog):
    shell = await sandboxed()
    await shell.run(f"echo kept > f; {SLEEPER} & {AWAIT_SLEEPER}")
    for process in jail_processes(settings.host_uid):
        with contextlib.suppress(Exception):
            process.kill()
    assert (await shell.run("wait $! 2>/dev/null; echo $?")).endswith(f"{128 + signal.SIGKILL}\n")
    assert await shell.run(python("print(open('f').read(), end='')")) == "kept\n"
    assert len(caplog.messages) == 1
