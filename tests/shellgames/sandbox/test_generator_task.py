import pytest

from evaluation.cases import load_cases, packaged_files

CASES = [each for each in load_cases(packaged_files()) if each.task == "generator"]


@pytest.mark.parametrize("settings", ["bubblewrap"], indirect=True)
async def test_the_real_programs_meet_what_the_generator_task_asks_of_a_model(sandboxed):
    shell, unmet = await sandboxed(), {}
    for case in CASES:
        await shell.run("cd; rm -rf /tmp/w; mkdir /tmp/w; cd /tmp/w; " + "; ".join(case.setup))
        outputs = [await shell.run(step.input) for step in case.steps]
        if any(case.unmet(index, outputs) for index in range(len(outputs))):
            unmet[case.id] = outputs
    assert not unmet, "\n".join(map(str, unmet.items()))
