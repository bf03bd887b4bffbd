import contextlib
import shutil
import subprocess

import pytest

from evaluation import recording
from evaluation.cases import Case, Step
from shellgames.errors import OperatorError
from shellgames.sandbox.settings import SandboxSettings


@pytest.fixture(scope="module")
def root():
    with recording._unpacked_image() as unpacked:
        yield unpacked


@pytest.fixture
def record(monkeypatch, root):
    trial = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    if not shutil.which("bwrap") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("needs bubblewrap, and the right to make namespaces")
    monkeypatch.setattr(recording, "_unpacked_image", lambda: contextlib.nullcontext(root))

    async def recorded(*lines):
        draft = Case(id="mine", task="consistency", steps=[Step(input=line) for line in lines])
        (case,) = await recording.record([draft], SandboxSettings())
        return [step.output for step in case.steps]

    return recorded


async def test_outputs_come_from_a_real_login_shell(record):
    outputs = await record(
        "echo $((6 * 7)) > f", "cat f", "printf %s $0", "for x in a\ndo pwd; done"
    )
    assert outputs == ["", "42\n", "-bash", "/tmp/w\n"]


async def test_the_shell_cannot_change_the_image(record):
    assert "Read-only file system" in (await record("touch /usr/recorded"))[0]


async def test_an_output_that_changes_is_refused(record):
    with pytest.raises(OperatorError, match="'mine', step 2: its output differs"):
        await record("true", "date +%N")


async def test_a_missing_image_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(OperatorError, match="shellgames image build"):
        await recording.record([], SandboxSettings())
