"""`shellgames model set` on a real farm, with a visitor logged in throughout."""

import asyncio

from cluster.cli import main
from tests.support.farm import Farm, shellgames
from tests.support.scripted import API_KEY, ScriptedEndpoint


def name_the_model(seen):
    return {"stdout": f"{seen.model}\n"}


async def test_a_visitor_stays_through_changes_and_faults_of_the_model(tmp_path):
    async def set_model(spec):
        return await asyncio.to_thread(shellgames, "model", "set", spec, "--data-dir", tmp_path)

    with (
        ScriptedEndpoint(name_the_model) as endpoint,
        Farm(tmp_path, environment=endpoint.environment) as farm,
    ):
        async with farm.terminal() as terminal:
            await terminal.run("kept=yes")
            assert not farm.descendants("ray::Generator")

            for name in ("first", "second"):
                assert (await set_model(f"openai:{name}")).returncode == 0
                assert await terminal.run("udevadm info 1") == f"{name}\n"

            endpoint.fault = lambda seen: 404 if seen.model == "absent" else None
            for spec, cause in (("openai:absent", "HTTP 404"), ("vllm:some/model", "GPU")):
                refusal = await set_model(spec)
                assert refusal.returncode != 0
                [line] = refusal.stderr.splitlines()
                assert cause in line
            assert await terminal.run("udevadm info 2") == "second\n"

            endpoint.fault = 503
            shown = await terminal.run("tc 3; echo $kept")
            assert shown.endswith("\nyes\n")
            assert "503" not in shown
            endpoint.fault = None
            assert await terminal.run("tc 3") == "second\n"
    assert "openai:second gave no generator answer: unreachable: HTTP 503" in farm.output
    assert API_KEY not in farm.output


def test_without_a_farm_the_command_says_so(tmp_path):
    refusal = shellgames("model", "set", "none", "--data-dir", tmp_path)
    assert refusal.returncode != 0
    assert "no farm answers" in refusal.stderr


def test_the_data_directory_may_come_from_the_environment(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SHELLGAMES_DATA_DIR", str(tmp_path))
    assert main(["model", "set", "none"]) == 2
    assert f"no farm answers in {tmp_path} " in capsys.readouterr().err
