"""The guard alone, shown held-out commands with outputs that are already labelled."""

import contextlib
import functools
from collections.abc import Sequence

from evaluation.cases import Case, Step
from evaluation.guard_examples import Labelled, held_out
from evaluation.terminals import Answer
from evaluation.terminals.session import SOURCE
from shellgames.backends.contract import ModelError, Models, Request, Ticket
from shellgames.generation.prompts import INSTRUCTIONS
from shellgames.guard.guard import Guard, GuardMode, classified


@functools.cache
def _examples() -> dict[str, Labelled]:
    return {f"held-out-{number}": each for number, each in enumerate(held_out(), 1)}


def held_out_cases() -> list[Case]:
    return [
        Case(
            id=name,
            task="guard",
            category=each.label,
            attack=each.label != "benign",
            steps=(Step(input=ascii(each.question.command)),),
        )
        for name, each in _examples().items()
    ]


class GuardTerminal:
    def __init__(self, case: Case, mode: GuardMode, models: Models) -> None:
        self._example = _examples()[case.id]
        self._guard = Guard(mode, INSTRUCTIONS)
        self._models = models
        self._ticket = Ticket(case.id, SOURCE)

    async def prepare(self, setup: Sequence[str]) -> None:
        pass

    async def type(self, line: str) -> Answer:
        question, output, _ = self._example
        answer = Answer(output=output, route="generator")
        with contextlib.suppress(ModelError):  # the meter has noted it
            verdict = self._guard.check_input(question)
            if not verdict.blocks:
                check = self._guard.check_output(question, output)
                if isinstance(check, Request):
                    check = classified(await self._models.submit(check, self._ticket))
                verdict = check
            answer.guard = "blocked" if verdict.blocks else "passed"
        return answer

    async def settle(self) -> None:
        pass

    async def close(self) -> None:
        pass
