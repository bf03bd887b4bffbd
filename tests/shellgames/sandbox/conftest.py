"""Every test of the sandbox runs with each driver."""

import functools
import os

import pytest

from shellgames.router import Router
from shellgames.sandbox import route
from shellgames.sandbox.choice import prepare_jail
from shellgames.sandbox.drivers.local import LocalDriver
from shellgames.sandbox.settings import SandboxSettings
from tests.support.docker_engine import docker_engine
from tests.support.shell import SOURCE, open_shell

HOST_UID = 62_000 + os.getpid() % 1000  # apart from any farm's, and from another run's


@pytest.fixture(autouse=True)
def _nothing_told_yet():
    route._tell_once.cache_clear()


@pytest.fixture(scope="session")
def docker():
    with docker_engine():
        yield


@pytest.fixture(params=["gvisor", "bubblewrap", pytest.param("docker", marks=pytest.mark.slow)])
def settings(request):
    if request.param == "docker":
        request.getfixturevalue("docker")
    return SandboxSettings(driver=request.param, host_uid=HOST_UID)


async def run_to_prompt(shell, line):
    """A sandboxed program that takes a while asks for keys, which would end a plain `run`."""
    shell.send(line.encode() + b"\n")
    await shell.until(lambda: shell.terminal.want and shell.terminal.want.resume)
    return await shell.read()


@pytest.fixture
async def sandboxed(settings):
    """Opens shells that have a sandbox. Further arguments change its settings."""
    shells = []

    async def open_one(user="root", limits=None, source=SOURCE[0], snapshot=None, **changes):
        changed = settings.model_copy(update=changes)
        driver = LocalDriver(prepare_jail(changed.driver, changed, None), changed)
        router = Router(sandbox=route.Sandboxes(driver, changed, source))
        options = {"router": router, "limits": limits, "snapshot": snapshot}
        shells.append(await open_shell(user, columns=100, **options))
        shells[-1].run = functools.partial(run_to_prompt, shells[-1])
        return shells[-1]

    yield open_one
    for shell in shells:
        await shell.close()
