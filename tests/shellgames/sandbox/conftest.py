"""Every test of the sandbox runs with both drivers."""

import functools
import shutil
from pathlib import Path

import pytest

from shellgames.router import Router
from shellgames.sandbox import route
from shellgames.sandbox.drivers.bubblewrap import Bubblewrap
from shellgames.sandbox.drivers.docker import Docker
from shellgames.sandbox.settings import SandboxSettings
from tests.support.docker_engine import IMAGE, docker_engine
from tests.support.shell import open_shell


@pytest.fixture(autouse=True)
def _nothing_told_yet():
    route._tell_once.cache_clear()


@pytest.fixture(scope="session")
def docker():
    with docker_engine():
        yield


@pytest.fixture(params=["bubblewrap", "docker"])
def settings(request):
    if request.param == "docker":
        request.getfixturevalue("docker")
    elif not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    return SandboxSettings(driver=request.param, image=IMAGE, rootfs="/nonexistent")


async def run_to_prompt(shell, line):
    """A sandboxed program that takes a while asks for keys, which would end a plain `run`."""
    shell.send(line.encode() + b"\n")
    await shell.until(lambda: shell.terminal.want and shell.terminal.want.resume)
    return await shell.read()


@pytest.fixture
async def sandboxed(settings):
    """Opens shells that have a sandbox. Further arguments change its settings."""
    shells = []

    async def open_one(user="root", limits=None, **changes):
        changed = settings.model_copy(update=changes)
        driver = Docker(changed) if changed.driver == "docker" else Bubblewrap(changed, Path("/"))
        router = Router(sandbox=route.Sandboxes(driver, changed))
        shells.append(await open_shell(user, router=router, limits=limits, columns=100))
        shells[-1].run = functools.partial(run_to_prompt, shells[-1])
        return shells[-1]

    yield open_one
    for shell in shells:
        await shell.close()
