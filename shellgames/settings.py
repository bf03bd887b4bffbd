"""What every configuration section has in common."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """A section of the configuration. An unknown key is an error, since it is usually a typo."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class OperatorError(Exception):
    """A mistake that the operator can mend. Its message is one line: the cause, then the fix."""

    status = 2  # with which the command exits
