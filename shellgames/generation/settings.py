"""The `[generation]` section of the configuration."""

from typing import Literal

from pydantic import Field

from shellgames.guard.guard import GuardMode
from shellgames.settings import PathSetting, Settings


class GenerationSettings(Settings):
    profile: Literal["hybrid", "paper"] = Field(
        default="hybrid", description="`paper` has the model answer whole lines, not programs."
    )
    few_shot: bool = Field(default=True, description="Whether prompts hold demonstrations.")
    demonstrations: PathSetting | None = Field(
        default=None, description="A file from `shellgames demonstrations`, for the shipped set."
    )
    memory_manager: bool = Field(
        default=True, description="Whether prompts hold the machine's state and pruned history."
    )
    guard: GuardMode = Field(
        default="full", description="`structural` leaves out the classifier, `off` every check."
    )
    speculation: bool = Field(default=True, description="Whether to answer likely lines ahead.")
    refiner: bool = Field(default=True, description="Whether a model guesses arguments too.")
    learning: bool = Field(default=True, description="Whether the predictor learns from visitors.")
    farm_cache: bool = Field(default=True, description="Whether all sessions share their answers.")
