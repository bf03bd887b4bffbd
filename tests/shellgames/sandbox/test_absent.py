"""What happens when there is no sandbox, or a broken one."""

import signal
import uuid

import pytest

from shellgames.sandbox.choice import choose_driver
from shellgames.sandbox.drivers.bubblewrap import Bubblewrap
from shellgames.sandbox.route import Sandboxes
from shellgames.sandbox.settings import SandboxSettings
from shellgames.settings import OperatorError
from tests.support.generation import staged
from tests.support.models import until
from tests.support.sandbox import jail_around, processes_with, python, sleeper


async def test_a_named_driver_that_cannot_work_stops_the_start(monkeypatch, tmp_path, caplog):
    def choose(driver, exposed=False):
        return choose_driver(SandboxSettings(driver=driver, rootfs=tmp_path), exposed=exposed)

    assert await choose("auto", exposed=True) is None
    with pytest.raises(OperatorError, match="sandbox build"):
        await choose("bubblewrap", exposed=True)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    assert await choose("auto") is None
    assert "install bubblewrap" in caplog.messages[-1]
    with pytest.raises(OperatorError, match="install bubblewrap"):
        await choose("bubblewrap")
    with pytest.raises(OperatorError, match="no Docker engine"):
        await choose("docker")


@pytest.mark.parametrize("broken", [False, True])
async def test_the_model_answers_a_script_but_plays_no_editor(broken, tmp_path, caplog):
    settings = SandboxSettings()
    sandbox = Sandboxes(Bubblewrap(settings, tmp_path), settings) if broken else None
    async with staged(guard="off") as stage:
        shell = await stage.visit(sandbox=sandbox)
        assert await shell.run("python3 -c 'print(1)'") == "ran python3 -c 'print(1)'\n"
        for line in ("nano note", "vim note", "vi"):
            assert (await shell.run(f"{line}; echo $?")).splitlines()[-1] != "0"
        assert len(stage.questions) == 1
    assert len(caplog.messages) == broken


async def test_a_sandbox_that_dies_kills_its_program_and_is_replaced(sandboxed, caplog):
    shell, mark = await sandboxed(), str(uuid.uuid4())
    await shell.run(f"echo kept > f; {sleeper(mark)} &")
    await until(lambda: processes_with(mark))
    jail_around(processes_with(mark)[0])[1].kill()
    assert (await shell.run("wait $! 2>/dev/null; echo $?")).endswith(f"{128 + signal.SIGKILL}\n")
    assert await shell.run(python("print(open('f').read(), end='')")) == "kept\n"
    assert len(caplog.messages) == 1
