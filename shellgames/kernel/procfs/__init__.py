"""The live file systems: /proc, /sys and /dev/pts, computed from the machine's state."""

from typing import TYPE_CHECKING

from shellgames.kernel.procfs.nodes import Directory, inode_of
from shellgames.kernel.procfs.proc import proc_entries
from shellgames.kernel.procfs.sysfs import sysfs_entries, terminal_entries
from shellgames.memory.inode import LiveInode

if TYPE_CHECKING:
    from shellgames.kernel.process import Process

_ROOTS = {"proc": proc_entries, "sysfs": sysfs_entries, "devpts": terminal_entries}


def mount(name: str, process: "Process") -> LiveInode:
    """Return the root of "proc", "sysfs" or "devpts", as one process sees it."""
    root = Directory(lambda: _ROOTS[name](process), mode=0o755 if name == "devpts" else 0o555)
    return inode_of(root, name, process.memory.machine.boot_time)
