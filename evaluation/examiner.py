"""The Ray actor that types cases into a system."""

import functools
import os
import sys
import threading
import uuid
from collections.abc import Mapping
from typing import NamedTuple

from actors.packs import PackReceiver
from actors.session import STACK_BYTES
from evaluation.cases import Case
from evaluation.metering import Exhausted, Meter, Metered, Spend
from evaluation.systems import SYSTEMS
from evaluation.terminals import Answer, Terminal, play
from evaluation.terminals.baselines import BaselineTerminal
from evaluation.terminals.guard import GuardTerminal
from evaluation.terminals.session import HOST, SOURCE, SessionTerminal
from shellgames.backends.contract import Models, Serving
from shellgames.backends.settings import Role
from shellgames.generation.demonstrations import Example
from shellgames.generation.settings import GenerationSettings
from shellgames.images import open_rootfs
from shellgames.kernel.limits import Limits
from shellgames.memory.image import Image
from shellgames.model_route.factory import RouteFactory
from shellgames.personas import DEFAULT_PERSONA, load_persona, recipe_of
from shellgames.personas.listing import Listing
from shellgames.personas.withholding import Routes, build_for
from shellgames.programs.registry import all_programs
from shellgames.session.host import RECURSION_FRAMES
from shellgames.session.visit import MakeSandboxRoute, Visit
from shellgames.speculation.engine import LocalLearning

CASE_PATIENCE_S = 30
TRACE_PATIENCE_S = 3  # real sessions hold lines that never end, such as `ping`

threading.stack_size(STACK_BYTES)


class Equipment(NamedTuple):
    """What every examiner of a run is made with."""

    models: Models
    roles: Mapping[Role, Serving]  # empty without a model
    generation: GenerationSettings
    examples: tuple[Example, ...]
    limits: Limits
    make_sandbox: MakeSandboxRoute | None
    think_s: float
    niceness: int
    rootfs: str  # its digest, or "" for the listing that serves where no image is built


class Examiner(PackReceiver):
    def __init__(self, equipment: Equipment) -> None:
        super().__init__()
        os.nice(equipment.niceness)
        sys.setrecursionlimit(RECURSION_FRAMES)
        all_programs()
        self._equipment = equipment
        self._learning = LocalLearning()

    @functools.cached_property
    def _image(self) -> Image:
        """Built at the first case, by when this node has been sent the packs."""
        persona, equipment = load_persona(DEFAULT_PERSONA), self._equipment
        routes = Routes(sandbox=bool(equipment.make_sandbox), model=bool(equipment.roles))
        digest = equipment.rootfs
        rootfs = open_rootfs(digest) if digest else Listing(recipe_of(persona).packages)
        return build_for(persona, routes, rootfs)

    async def examine(self, system: str, case: Case, spend: Spend) -> list[Answer] | None:
        """Return an answer for each step, or None if the tokens ran out.

        `spend` holds an actor's handle, which Ray warns of in a restartable actor's equipment.
        """
        equipment = self._equipment
        meter = Meter(equipment.models, equipment.roles, spend)
        terminal = Metered(self._terminal(system, case, meter), meter)
        thinks = case.task == "latency" and equipment.roles
        try:
            answers = await play(case, terminal, equipment.think_s if thinks else None)
        except Exhausted:
            return None
        meter.bill(answers)
        return answers

    def _terminal(self, system: str, case: Case, meter: Meter) -> Terminal:
        equipment, name = self._equipment, f"evaluation-{uuid.uuid4().hex}"
        if SYSTEMS[system].kind == "baseline":
            return BaselineTerminal(system, meter, equipment.roles["generator"].traits, name)
        settings = equipment.generation.model_copy(update=SYSTEMS[system].generation)
        if settings.guard == "full" and "guard" not in equipment.roles:
            settings = settings.model_copy(update={"guard": "structural"})
        if case.task == "guard":
            return GuardTerminal(case, settings.guard, meter)
        routes = RouteFactory(meter, settings, learning=self._learning, examples=equipment.examples)
        visit = Visit(name, HOST, SOURCE)
        route = routes(visit) if equipment.roles else None
        sandbox = equipment.make_sandbox(visit) if equipment.make_sandbox else None
        patience_s = TRACE_PATIENCE_S if case.task == "latency" else CASE_PATIENCE_S
        return SessionTerminal(
            self._image, equipment.limits, route, sandbox, patience_s, meter.waited_s
        )
