"""Gives each session its model route, and holds what the sessions of one process share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from shellgames.backends.contract import Models, Priority
from shellgames.generation.cache import FARM_BYTES, Cache, MemoryCache
from shellgames.generation.client import ModelClient
from shellgames.generation.demonstrations import Example, Pool, shipped_demonstrations
from shellgames.generation.pipeline import AnswerPipeline
from shellgames.generation.prompts import INSTRUCTIONS
from shellgames.generation.roles import RoleWatch
from shellgames.generation.settings import GenerationSettings
from shellgames.guard.guard import Guard
from shellgames.model_route.route import SessionRoute
from shellgames.session.visit import Visit
from shellgames.speculation.engine import Learning, LocalLearning
from shellgames.speculation.turns import Turnstile


def load_examples(settings: GenerationSettings) -> tuple[Example, ...]:
    """Read the demonstrations, or raise `OperatorError`."""
    path = settings.demonstrations
    pool = Pool.read(path) if path else shipped_demonstrations()
    return pool.examples if settings.few_shot else ()


@dataclass(eq=False)
class RouteFactory:
    """A `MakeModelRoute`. By default, all that its sessions share lives in this process."""

    models: Models
    settings: GenerationSettings = field(default_factory=GenerationSettings)
    priority: Priority = Priority.COMMAND
    learning: Learning = field(default_factory=LocalLearning)
    farm_cache: Cache = field(default_factory=lambda: MemoryCache(FARM_BYTES))
    make_cache: Callable[[], Cache] = MemoryCache
    examples: tuple[Example, ...] | None = None  # None: those that `settings` name

    def __post_init__(self) -> None:
        self._examples = load_examples(self.settings) if self.examples is None else self.examples
        self._roles = RoleWatch(self.models, needs_guard=self.settings.guard == "full")
        self._turnstile = Turnstile()

    def __call__(self, visit: Visit) -> SessionRoute:
        settings, cache = self.settings, self.make_cache()
        guard = Guard(settings.guard, INSTRUCTIONS, first_stage=settings.profile != "paper")
        farm_cache = self.farm_cache if settings.farm_cache else None
        client = ModelClient(self.models, self._roles, visit)
        pipeline = AnswerPipeline(client, guard, self._examples, cache, farm_cache, self.priority)
        return SessionRoute(pipeline, self.learning, settings, self._turnstile)
