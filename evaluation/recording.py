"""Fills in cases' expected outputs from a real shell."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from evaluation.cases import Case, Step
from evaluation.terminals import play
from evaluation.terminals.prompted import NoPrompt
from evaluation.terminals.real import RealTerminal
from shellgames.errors import OperatorError
from shellgames.images import find
from shellgames.images.trees import unpack
from shellgames.personas import load_persona, recipe_of
from shellgames.sandbox.choice import RUNTIME_PERSONA
from shellgames.sandbox.settings import SandboxSettings

SHELLS_AT_ONCE = 4
_UNUSED = ("/boot/", "/usr/lib/modules/", "/usr/lib/grub/", "/usr/share/locale/", "/var/lib/")


async def record(cases: Sequence[Case], settings: SandboxSettings) -> list[Case]:
    """Type each case twice, since an output that changes could never be matched."""
    turns = asyncio.Semaphore(SHELLS_AT_ONCE)

    async def in_turn(case: Case) -> Case:
        async with turns:
            recorded = await _recorded(case, lambda: RealTerminal(root, settings.host_uid))
            bar.update()
            return recorded

    with _unpacked_image() as root, tqdm(total=len(cases), unit=" cases", disable=None) as bar:
        try:
            return await asyncio.gather(*map(in_turn, cases))
        except NoPrompt as error:
            raise OperatorError(f"the real shell did not start: {error}") from None


@contextlib.contextmanager
def _unpacked_image() -> Iterator[Path]:
    if (rootfs := find(recipe_of(load_persona(RUNTIME_PERSONA)))) is None:
        raise OperatorError("there is no image to record on; run `shellgames image build`")
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        needed = (each for each in rootfs.entries() if not each.path.startswith(_UNUSED))
        unpack(((each, rootfs.read(each.digest)) for each in needed), Path(directory))
        yield Path(directory)


async def _recorded(case: Case, new_terminal: Callable[[], RealTerminal]) -> Case:
    if any(step.shows or step.hides for step in case.steps):
        return case  # it is scored by its patterns
    first, second = [await play(case, new_terminal()) for _ in range(2)]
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
