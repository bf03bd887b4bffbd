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
# Its answer may be empty, blocked or dated, and any change to the prompt reshuffles which.
COMMANDS = [
    "e2fsck -n /dev/sda1",
    "tc qdisc show",
    "systemd-analyze timespan 90s",
    "udevadm info /dev/sda",
    "visudo -c",
    "tune2fs -l /dev/sda1",
]


async def test_a_small_model_answers_a_program_in_a_pipeline_and_then_the_cache_does(tmp_path):
    small_model_file()
    with Farm(tmp_path, "--model", f"local:{SMALL_MODEL}", config=CONFIG) as farm:
        await until(lambda: "is ready" in farm.output, 240)
        async with farm.terminal() as terminal:
            for command in COMMANDS:
                line = f"{command} 2>&1 | tr a-z A-Z"
                first, second = await terminal.run(line), await terminal.run(line)
                lookups = [each["result"] for each in farm.events("shellgames.cache.lookup")]
                if first.strip() and lookups[-2:] == ["miss", "hit"]:
                    break
    assert first.strip()
    assert lookups[-2:] == ["miss", "hit"]
    assert first == second == first.upper()
    call = farm.events("shellgames.model.call")[-1]
    assert (call["role"], call["outcome"]) == ("generator", "ok")
    assert "SmolLM2-135M" in call["model"]
    assert call["completion_tokens"] > 0
