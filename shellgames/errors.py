"""The error that every command reports in one line."""


class OperatorError(Exception):
    """A mistake that the operator can mend. Its message is one line: the cause, then the fix."""

    status = 2  # with which the command exits
