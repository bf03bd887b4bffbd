"""A real model, through real SSH and real Ray."""

from tests.support.farm import Farm
from tests.support.models import SMALL_MODEL, small_model_file, until

# So small a model cannot tell a program from a chatbot, so it is not asked to.
CONFIG = """
[model]
guard = "none"
[model.local]
guesses = 0
threads = 1
deadline_seconds = 240
"""


async def test_a_small_model_answers_a_program_in_a_pipeline_and_then_the_cache_does(tmp_path):
    small_model_file()
    with Farm(tmp_path, "--model", f"local:{SMALL_MODEL}", config=CONFIG) as farm:
        await until(lambda: "is ready" in farm.output, 240)
        async with farm.terminal() as terminal:
            line = "systemd-analyze time 2>&1 | tr a-z A-Z"
            first, second = await terminal.run(line), await terminal.run(line)
    assert first.strip()
    assert first == second == first.upper()
    [call] = farm.events("shellgames.model.call")
    assert (call["role"], call["outcome"]) == ("generator", "ok")
    assert "SmolLM2-135M" in call["model"]
    assert call["completion_tokens"] > 0
    assert [each["result"] for each in farm.events("shellgames.cache.lookup")] == ["miss", "hit"]
