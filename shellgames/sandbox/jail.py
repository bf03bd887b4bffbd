"""The bubblewrap command that builds a sandbox. Docker runs the same one inside a container."""

import functools
from collections.abc import Callable
from importlib import resources
from pathlib import Path

from shellgames.sandbox import agent
from shellgames.sandbox.agent.layout import LINKS, SOFTWARE, STAGE

PYTHON = "/usr/bin/python3"
SHARED_MEMORY_BYTES = 16 << 20
# The agent finishes the jail with these, and then gives them up.
_CAPABILITIES = ("CAP_SYS_ADMIN", "CAP_SETFCAP", "CAP_DAC_OVERRIDE")
_BOOT = f"import sys; sys.path.append('{STAGE}'); from agent.main import main; main()"

ON_HOST = ("bwrap", "--unshare-all", "--unshare-user", "--uid", "0", "--gid", "0")
# A container has no network already. gVisor lets bubblewrap make neither a network namespace,
# nor a user namespace in the same step as the others.
IN_CONTAINER = (
    *("unshare", "--map-root-user", "bwrap"),
    *("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
)


def options(
    base: Path, disk_bytes: int, descriptor_for: Callable[[bytes], int], *, configured: bool
) -> list[str]:
    """Return what follows `ON_HOST` or `IN_CONTAINER`.

    `base` holds the /usr to use. If it is `configured`, its /etc is Debian's own and holds no
    secrets. `descriptor_for` makes content readable by the command.
    """
    configuration = "etc" if configured else "etc/alternatives"
    words: list[object] = [
        *("--as-pid-1", "--new-session", "--die-with-parent", "--clearenv"),
        *("--size", disk_bytes, "--tmpfs", "/", "--proc", "/proc", "--dir", "/sys"),
        *("--dev", "/dev", "--size", SHARED_MEMORY_BYTES, "--tmpfs", "/dev/shm"),
        *("--remount-ro", "/dev", "--tmpfs", STAGE, "--dir", f"{STAGE}/agent", "--chdir", "/"),
        *("--ro-bind-try", base / configuration, f"{STAGE}/{configuration}"),
    ]
    for capability in _CAPABILITIES:
        words += ["--cap-add", capability]
    for path in SOFTWARE:
        words += ["--ro-bind-try", base / path[1:], path]
    for path in LINKS:
        words += ["--symlink", f"usr{path}", path]
    for name, source in _agent_sources().items():
        words += ["--file", descriptor_for(source), f"{STAGE}/agent/{name}"]
    return [*map(str, words), PYTHON, "-ISB", "-Xutf8", "-c", _BOOT]


@functools.cache
def _agent_sources() -> dict[str, bytes]:
    files = resources.files(agent).iterdir()
    return {file.name: file.read_bytes() for file in files if file.name.endswith(".py")}
