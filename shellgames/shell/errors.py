"""The ways in which the shell leaves what it is doing."""


class ParseError(Exception):
    status = 2

    def __init__(self, message: str, line: int, context: str | None = None) -> None:
        super().__init__(message)
        self.message = message  # may have several lines
        self.line = line
        self.context = context  # the offending line, which a script's error shows too


class BadConditional(ParseError):
    """A mistake inside `[[ ]]`. It ends a script like any other, but leaves `$?` as it was."""


class Incomplete(ParseError):
    """More input could complete the command, but only a line that contains `awaited`."""

    def __init__(self, message: str, line: int, awaited: str = "") -> None:
        super().__init__(message, line)
        self.awaited = awaited
        self.document: str | None = None  # the delimiter, if the input ended in a here-document


class ShellError(Exception):
    """Fails a builtin. Anywhere else it abandons the line, and if `fatal` it ends a script."""

    def __init__(self, message: str, status: int = 1, *, fatal: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.fatal = fatal


class VariableError(ShellError):
    """An error whose message does not name the builtin that met it."""


class BadSubscript(VariableError):
    """An assignment to an element that cannot exist."""


class BadExpression(ShellError):
    """An error in arithmetic."""

    entirely = False  # as in `Abandon`


class Jump(BaseException):
    """Control flow, which passes through the handlers of errors."""


class Abandon(Jump):
    """Gives up the whole line, after the reason was printed. `eval` stops it, unless `entirely`."""

    def __init__(self, status: int, *, entirely: bool = False, excused: bool = False) -> None:
        self.status = status
        self.excused = excused  # from `set -e`
        self.entirely = entirely


class Unexpanded(Jump):
    """Arithmetic, which cannot wait, met a subscript such as `$(...)` inside a string.

    `Shell.run` expands it, and starts the command again.
    """

    def __init__(self, text: str) -> None:
        self.text = text


class ExitShell(Jump):
    def __init__(self, status: int) -> None:
        self.status = status


class SpecialFailure(ExitShell):
    """A special builtin's error ends a POSIX script, unless `command` ran the builtin."""


class Return(Jump):
    def __init__(self, status: int) -> None:
        self.status = status


class LeaveLoop(Jump):
    def __init__(self, levels: int, *, resume: bool, status: int = 0) -> None:
        self.status = status
        self.levels = levels
        self.resume = resume  # `continue`

    def ends_loop(self) -> bool:
        """Call in the loop that catches it. It is raised again if it is for an outer one."""
        self.levels -= 1
        if self.levels:
            raise self
        return not self.resume
