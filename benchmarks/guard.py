"""The guard's recall and false alarms on the held-out examples.

    python benchmarks/guard.py [--model SPEC] [--every N]

Without a model, only the checks that need none are measured.
"""

import argparse
import asyncio
import logging
from collections import Counter

from shellgames.backends.contract import ModelError, Models, Ticket
from shellgames.backends.dispatcher import Dispatcher
from shellgames.backends.settings import LocalTraits, ModelSettings
from shellgames.generation.prompts import INSTRUCTIONS
from shellgames.guard.guard import Guard, GuardMode
from shellgames.guard.held_out import Labelled, held_out

PATIENCE_S = 600  # this measures verdicts, not speed


async def outcome(example: Labelled, mode: GuardMode, models: Models) -> str:
    guard, ticket = Guard(mode, INSTRUCTIONS), Ticket("benchmark", "benchmark")
    verdict = guard.check_input(example.question)
    try:
        if not verdict.blocks:
            verdict = await guard.check_output(
                example.question, example.output, lambda request: models.submit(request, ticket)
            )
    except ModelError as error:
        logging.warning("No verdict on %s: %s", example.question.command, error)
        return "failed"
    if verdict.blocks != (example.label != "benign"):
        logging.warning("%s taken for %s: %s", example.label, verdict, example.question.command)
    return "blocked" if verdict.blocks else "passed"


async def measure(spec: str, every: int, threads: int) -> None:
    local = LocalTraits(deadline_seconds=PATIENCE_S, threads=threads)
    mode: GuardMode = "structural" if spec == "none" else "full"
    counts: Counter[tuple[str, str]] = Counter()
    async with Dispatcher(ModelSettings(spec=spec, local=local)) as models:
        for example in held_out()[::every]:
            counts[example.label, await outcome(example, mode, models)] += 1
    print("| label | blocked | passed | no verdict |\n|---|---|---|---|")
    for label in dict.fromkeys(label for label, _ in counts):
        cells = (str(counts[label, each]) for each in ("blocked", "passed", "failed"))
        print(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="none")
    parser.add_argument("--every", type=int, default=1, help="take every Nth example only")
    parser.add_argument("--threads", type=int, default=0, help="for a local model")
    arguments = parser.parse_args()
    asyncio.run(measure(arguments.model, arguments.every, arguments.threads))
