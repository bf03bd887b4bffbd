"""How the kernel and the shell reach the layers above them, which they do not import."""

from typing import TYPE_CHECKING, Any, Protocol

from shellgames.kernel.streams import Stream

if TYPE_CHECKING:
    from shellgames.kernel.process import Process


class ProgramHandler(Protocol):
    """Runs programs and typed lines. The router is the implementation.

    A `shell` is a `shellgames.shell.Shell`, which the kernel only passes along.
    """

    async def execute(self, process: "Process", path: str) -> int:
        """Run the file at `path` as `process`. An `OSError` means that it could not start."""

    async def run_program(self, process: "Process", name: str) -> int:
        """Run an installed program by name, as `process`."""

    async def invent(self, process: "Process", path: str) -> None:
        """Give content to a listed file that is about to be read."""

    async def run_line(self, shell: Any, line: str) -> int:
        """Run what a visitor entered, and log how it went."""

    def first_prompt(self, shell: Any) -> None:
        """Note that an interactive login shell is about to read its first line."""


class SocketHandler(Protocol):
    async def __call__(self, process: "Process", path: str, shell_name: str) -> Stream:
        """Open bash's /dev/tcp/HOST/PORT or /dev/udp/HOST/PORT, or fail with `OSError`."""
