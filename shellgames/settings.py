"""What every configuration section has in common."""

import os
from pathlib import Path
from typing import Annotated, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict


def _as_meant(value: object) -> object:
    """`Path` takes "" for the working directory, and `~` for a directory of that name."""
    if not isinstance(value, str):
        return value
    if not value.strip():
        raise ValueError("is empty; give a path, or leave it out")
    return os.path.expanduser(value)


PathSetting: TypeAlias = Annotated[Path, BeforeValidator(_as_meant)]


class Settings(BaseModel):
    """A section of the configuration. An unknown key is an error, since it is usually a typo."""

    model_config = ConfigDict(frozen=True, extra="forbid")
