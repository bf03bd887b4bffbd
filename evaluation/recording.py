"""Fills in cases' expected outputs from a real shell."""

import asyncio
from collections.abc import Sequence

from tqdm import tqdm

from evaluation.cases import Case, Step
from evaluation.terminals import play
from evaluation.terminals.prompted import NoPrompt
from evaluation.terminals.real import RealTerminal
from shellgames.sandbox.rootfs import is_built
from shellgames.sandbox.settings import SandboxSettings
from shellgames.settings import OperatorError

SHELLS_AT_ONCE = 4


async def record(cases: Sequence[Case], settings: SandboxSettings) -> list[Case]:
    """Type each case twice, since an output that changes could never be matched."""
    if not is_built(settings.rootfs):
        raise OperatorError(
            f"there is no image in {settings.rootfs}; run `shellgames sandbox build`"
        )
    turns = asyncio.Semaphore(SHELLS_AT_ONCE)

    async def in_turn(case: Case) -> Case:
        async with turns:
            recorded = await _recorded(case, settings)
            bar.update()
            return recorded

    with tqdm(total=len(cases), unit=" cases", disable=None) as bar:
        try:
            return await asyncio.gather(*map(in_turn, cases))
        except NoPrompt as error:
            raise OperatorError(f"the sandbox's shell did not start: {error}") from None


async def _recorded(case: Case, settings: SandboxSettings) -> Case:
    if any(step.shows or step.hides for step in case.steps):
        return case  # it is scored by its patterns
    first, second = [await play(case, RealTerminal(settings)) for _ in range(2)]
    steps = (
        Step(input=step.input, output=answer.output)
        for step, answer in zip(case.steps, first, strict=True)
    )
    case = case.model_copy(update={"steps": tuple(steps)})
    for index, answer in enumerate(first):
        place = f"case {case.id!r}, step {index + 1}"
        if answer.error:
            raise OperatorError(f"{place}: {answer.error}; change that line")
        if case.unmet(index, [each.output for each in second]) is not None:
            raise OperatorError(f"{place}: its output differs from run to run; change that line")
    return case
