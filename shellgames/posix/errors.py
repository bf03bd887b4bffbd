"""The ways in which a program stops early."""

import signal


class Killed(BaseException):
    """Ends the running process as a fatal signal would. No `except Exception` stops it."""

    def __init__(self, number: int = signal.SIGKILL) -> None:
        self.number = number


class Failure(Exception):
    """Prints `name: message` and ends the program. The status defaults to its usual failure."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.status = status


class UsageError(Failure):
    """A `Failure` that is followed by the program's hint on where to find help."""


class Unsupported(Exception):
    """The real program can do this and ours cannot, so the sandbox or the model takes over.

    Raise it before reading or writing anything. `complaint` is shown if neither is there.
    """

    def __init__(self, complaint: str = "invalid argument") -> None:
        super().__init__(complaint)
        self.complaint = complaint
