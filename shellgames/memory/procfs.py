"""The live file systems."""

import stat
from typing import TYPE_CHECKING

from shellgames.memory.inode import LiveInode

if TYPE_CHECKING:
    from shellgames.kernel.process import Process


def mount(name: str, process: "Process") -> LiveInode:
    """Return the root of "proc", "sysfs" or "devpts", as one process sees it."""
    return LiveInode(1, stat.S_IFDIR | 0o555, children=dict)
