"""How the rules for script, person and agent judge recorded sessions.

    python -m benchmarks.visitors TRACE.jsonl...

A trace has lines but neither times, keys nor outputs. So each session is judged three times, with
made-up pauses from a fixed seed, and as if it had no terminal, which is the harder case.
"""

import argparse
import json
import random
from collections import Counter
from pathlib import Path

from shellgames import events
from shellgames.analysis.behaviour import Behaviour

PAUSES = {
    "at once": lambda chance: chance.uniform(0.02, 0.6),
    "2 s apart": lambda chance: chance.uniform(2, 2.6),
    "uneven, about 8 s apart": lambda chance: chance.lognormvariate(2, 1),
}


def judge(lines, pause, chance):
    behaviour, now = Behaviour(), 0.0
    for line in lines:
        behaviour.observe(now := now + pause(chance), events.CommandInput, {"input": line})
        behaviour.observe(now, events.CommandFinished, {})
    return behaviour.visitor


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="+", type=Path)
    for trace in parser.parse_args().traces:
        sessions = [json.loads(line)["commands"] for line in trace.read_text().splitlines()]
        for name, pause in PAUSES.items():
            chance = random.Random(1)
            verdicts = Counter(judge(lines, pause, chance) for lines in sessions)
            print(f"{trace.name}, {name}: {dict(verdicts.most_common())}")
