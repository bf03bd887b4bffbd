"""Sandboxes in Linux's own namespaces. Docker runs the same jail inside a container."""

from dataclasses import dataclass
from pathlib import Path

from shellgames.sandbox.agent.confinement import ROOT
from shellgames.sandbox.drivers import Connection
from shellgames.sandbox.drivers.process import ProcessConnection
from shellgames.sandbox.runtime import COMMAND

_LOADER = "ld-linux-x86-64.so.2"
# The agent finishes the jail with these, and then gives them up.
_CAPABILITIES = ("CAP_SYS_ADMIN", "CAP_SETFCAP", "CAP_DAC_OVERRIDE")


def options(runtime: Path, disk_bytes: int) -> list[str]:
    """Return bubblewrap's arguments, but for those that choose the namespaces."""
    words: list[object] = [
        *("--as-pid-1", "--new-session", "--die-with-parent", "--clearenv", "--chdir", "/"),
        *("--ro-bind", runtime / "usr", "/usr", "--proc", "/proc", "--dev", "/dev"),
        *("--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64"),
        *("--size", disk_bytes, "--tmpfs", ROOT),
        *(word for capability in _CAPABILITIES for word in ("--cap-add", capability)),
    ]
    return [*map(str, words), *COMMAND]


@dataclass(frozen=True)
class Bubblewrap:
    runtime: Path
    host_uid: int
    installed: Path | None  # a distribution may let only its own bwrap make user namespaces
    name = "bubblewrap"

    async def spawn(self, disk_bytes: int) -> Connection:
        libraries = self.runtime / "usr/lib/x86_64-linux-gnu"
        fetched = (libraries / _LOADER, "--library-path", libraries, self.runtime / "usr/bin/bwrap")
        program = map(str, [self.installed] if self.installed else fetched)
        namespaces = ("--unshare-all", "--unshare-user", "--uid", "0", "--gid", "0")
        command = [*program, *namespaces, *options(self.runtime, disk_bytes)]
        return ProcessConnection(command, self.host_uid)
