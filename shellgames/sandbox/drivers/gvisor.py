"""Sandboxes on gVisor's kernel, started directly: no Docker, and no root."""

import datetime
import json
import math
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shellgames.sandbox.agent.confinement import ROOT
from shellgames.sandbox.drivers import Connection
from shellgames.sandbox.drivers.process import ProcessConnection
from shellgames.sandbox.runtime import COMMAND

# These count only on gVisor's kernel. The agent gives up those that root's programs do not get.
_CAPABILITIES = """
    SYS_ADMIN SYS_CHROOT SYS_PTRACE SYS_RESOURCE MKNOD SETPCAP
    CHOWN DAC_OVERRIDE FOWNER FSETID KILL SETGID SETUID NET_BIND_SERVICE
"""
# All of a sandbox's memory is one file on the host, so a limit on files' size is a hard limit on
# memory that needs no cgroup. The file grows by this much, apart for small pages and huge ones.
_MEMORY_STEP_BYTES, _BLOCK_BYTES = 1 << 30, 512
_UNLIMITED = 2**64 - 1
# A shell stays, to remove runsc's state even if the farm is killed. gVisor ends with runsc.
_RUN = """
state=$(mktemp -d) || exit
trap 'rm -rf "$state"' EXIT
trap 'kill -9 $!; wait; exit' TERM
printf %s "$2" > "$state/config.json"
ulimit -f "$4" 2>/dev/null
exec 3<&0
"$1" $3 --rootless --network=none --ignore-cgroups --root "$state" \
    run --bundle "$state" $$ <&3 3<&- &
exec <&- >&- 3<&-
wait
"""


@dataclass(frozen=True)
class Gvisor:
    runtime: Path
    host_uid: int
    runsc: Path
    platform_flag: str
    memory_bytes: int
    name = "gvisor"

    async def spawn(self, disk_bytes: int) -> Connection:
        bundle = json.dumps(self._bundle(disk_bytes))
        steps = math.ceil((self.memory_bytes + disk_bytes) / _MEMORY_STEP_BYTES) + 1
        blocks = steps * _MEMORY_STEP_BYTES // _BLOCK_BYTES
        arguments = [str(self.runsc), bundle, self.platform_flag, str(blocks)]
        return ProcessConnection(["sh", "-c", _RUN, "sh", *arguments], self.host_uid)

    def _bundle(self, disk_bytes: int) -> dict[str, Any]:
        capabilities = [f"CAP_{name}" for name in _CAPABILITIES.split()]
        return {
            "ociVersion": "1.0.0",
            "root": {"path": str(self.runtime), "readonly": True},
            "process": {
                "user": {"uid": 0, "gid": 0},
                "cwd": "/",
                "args": COMMAND,
                "rlimits": [{"type": "RLIMIT_FSIZE", "soft": _UNLIMITED, "hard": _UNLIMITED}],
                "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
            },
            "mounts": [
                {"type": "tmpfs", "destination": ROOT, "options": [f"size={disk_bytes}"]},
                {"type": "devpts", "destination": f"{ROOT}/dev/pts"},
            ],
            "linux": {
                "namespaces": [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")]
            },
        }


def platform_flag(runsc: Path) -> str:
    """The default platform spins, which needs spare cores. Later releases may lack the other."""
    is_quicker = len(os.sched_getaffinity(0)) <= 2 and release_date(runsc).year <= 2024
    return "--platform=ptrace" if is_quicker else ""


def release_date(runsc: Path) -> datetime.date:
    """Return the day that a `runsc` is from, or the earliest one if it does not say."""
    try:
        text = subprocess.run([runsc, "--version"], capture_output=True, timeout=30).stdout
        match = re.search(rb"20\d{6}", text.partition(b"\n")[0])
        return datetime.date.fromisoformat(match[0].decode()) if match else datetime.date.min
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return datetime.date.min
