"""The bubblewrap command that builds a sandbox. Docker runs the same one inside a container."""

import functools
from collections.abc import Callable, Mapping
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from shellgames.sandbox import agent

PYTHON = "/usr/bin/python3"
SHARED_MEMORY_BYTES = 16 << 20
# Real software, read-only. The rest of the tree, /usr/local too, is the session's.
SOFTWARE = (
    *("/usr/bin", "/usr/sbin", "/usr/libexec", "/usr/share", "/usr/include"),
    *("/usr/lib", "/usr/lib32", "/usr/lib64", "/usr/libx32"),
)
_LINKS = ("/bin", "/sbin", "/lib", "/lib64")
PROVIDED = (*SOFTWARE, *_LINKS, "/proc", "/sys", "/dev")
_AGENT_HOME = "/dev/shm"
_BOOT = (
    f"import sys, os; sys.path.append('{_AGENT_HOME}'); from agent.main import main;"
    f"home = '{_AGENT_HOME}/agent/'; [os.unlink(home + each) for each in os.listdir(home)];"
    "os.rmdir(home); main()"
)


class Jail(NamedTuple):
    uid: int
    gid: int
    hostname: str
    disk_bytes: int
    masks: Mapping[str, bytes]  # files of /proc, and what they are to show


def command(jail: Jail, base: Path, descriptor_for: Callable[[bytes], int]) -> list[str]:
    """`base` holds the /usr to use. `descriptor_for` makes content readable by the command."""
    words: list[object] = [
        *("bwrap", "--unshare-all", "--unshare-user", "--as-pid-1", "--new-session"),
        *("--die-with-parent", "--clearenv", "--uid", jail.uid, "--gid", jail.gid),
        *("--hostname", jail.hostname, "--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_SETPCAP"),
        *("--size", jail.disk_bytes, "--tmpfs", "/", "--proc", "/proc", "--dir", "/sys"),
        *("--dev", "/dev", "--size", SHARED_MEMORY_BYTES, "--tmpfs", "/dev/shm"),
        *("--remount-ro", "/dev", "--dir", f"{_AGENT_HOME}/agent", "--chdir", "/"),
    ]
    for path in SOFTWARE:
        words += ["--ro-bind-try", base / path[1:], path]
    for path in _LINKS:
        words += ["--symlink", f"usr{path}", path]
    for path, content in jail.masks.items():
        words += ["--perms", "0444", "--ro-bind-data", descriptor_for(content), path]
    for name, source in _agent_sources().items():
        words += ["--file", descriptor_for(source), f"{_AGENT_HOME}/agent/{name}"]
    return [*map(str, words), PYTHON, "-ISB", "-Xutf8", "-c", _BOOT]


@functools.cache
def _agent_sources() -> dict[str, bytes]:
    files = resources.files(agent).iterdir()
    return {file.name: file.read_bytes() for file in files if file.name.endswith(".py")}
