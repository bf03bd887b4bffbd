"""The `[sandbox]` section of the configuration."""

from typing import Literal

from pydantic import Field

from shellgames.settings import Settings


class SandboxSettings(Settings):
    driver: Literal["auto", "none", "bubblewrap", "docker"] = Field(
        "auto", description="What contains real programs; `auto` takes the best that it finds."
    )
