"""Following a program's path through the view, and through what differs for each process."""

import errno
import re
import stat
from collections.abc import Callable
from typing import NamedTuple

from .loop import error
from .nodes import FILLED, Node, Nodes, own_node
from .tracee import Process

AT_FDCWD = -100
SYMLINK_HOPS = 40
_OF_PROCESS = re.compile(r"/proc/(\d+)(?:/task/\d+)?/(cwd|maps|fd|fd/\d+)")
_DEVICE_OF_MAPPING = re.compile(rb" 00:\w+ (?=\d+ +/)")
_PSEUDO_FILE = re.compile(r"[^/].*|.* \(deleted\)")


class Place(NamedTuple):
    directory: Node
    name: str
    node: Node | None
    rerouted: bool  # it lies behind a link that the kernel would follow elsewhere
    link: str | None = None  # the target, if it is such a link itself

    @property
    def path(self) -> str:
        return self.node.path if self.node else f"{self.directory.path.rstrip('/')}/{self.name}"


class Paths:
    def __init__(self, nodes: Nodes, find: Callable[[Process, int], Process | None]) -> None:
        """`find` returns the sandbox's process that a caller means by a pid of the decoy."""
        self._nodes = nodes
        self._find = find

    async def resolve(self, caller: Process, start: int, path: str, *, follow: bool) -> Place:
        """Put all that the path leads through in the root. Its last component may be missing."""
        if not path.startswith("/"):
            path = f"{caller.link('cwd' if start == AT_FDCWD else f'fd/{start}')}/{path}"
        follow |= path.endswith("/") and path != "/"
        pending = _components(path)
        directory, hops, rerouted = self._nodes.root, 0, False
        self._nodes.describe(directory)
        while pending:
            name = pending.pop()
            if not directory.is_directory:
                raise error(errno.ENOTDIR)
            if name == "..":
                directory = directory.parent
                continue
            node = await self._child(caller, directory, name)
            own = self._own_link(caller, node) if node else None
            if node is None and pending:
                raise error(errno.ENOENT)
            if node is None or not (pending or (follow and (own or node.target))):
                return Place(directory, name, node, rerouted, own)
            if own and _PSEUDO_FILE.fullmatch(own) and directory.name == "fd":
                return Place(directory, name, node, rerouted, own)
            self._nodes.describe(node)
            if target := own or node.target:
                if (hops := hops + 1) > SYMLINK_HOPS:
                    raise error(errno.ELOOP)
                pending += _components(target)
                rerouted |= bool(own)
                directory = self._nodes.root if target.startswith("/") else directory
            else:
                directory = node
        return Place(directory.parent, directory.name, directory, rerouted)

    async def open(self, caller: Process, node: Node) -> None:
        """Give a file its content, or a directory its names."""
        process, name = self._subject(caller, node)
        if process and name == "maps":  # runtimes find their own stack in it
            content = re.sub(rb".*\[usertrap\]\n", b"", process.read("maps"))  # gVisor's own
            content = _DEVICE_OF_MAPPING.sub(b" 08:01 ", content)
            self._nodes.discard(node)
            self._nodes.store(node, 0, content, len(content))
            node.stage = FILLED
        elif not node.is_directory:
            await self._nodes.fill(node, caller.id)
        elif not node.is_own:
            await self._children(caller, node)
            await self._nodes.complete(node, caller.id)

    async def _child(self, caller: Process, directory: Node, name: str) -> Node | None:
        if directory.is_own:
            return own_node(directory, name, stat.S_IFCHR)
        return (await self._children(caller, directory)).get(name)

    async def _children(self, caller: Process, directory: Node) -> dict[str, Node]:
        process, name = self._subject(caller, directory)
        if process and name == "fd":
            link = [stat.S_IFLNK | 0o700, directory.uid, directory.gid, 64, directory.mtime, ""]
            self._nodes.take_listing(directory, {str(n): link for n in process.descriptors()})
        return await self._nodes.children(directory, caller.id)

    def _own_link(self, caller: Process, node: Node) -> str | None:
        if node.name == "tty" and node.path == "/dev/tty":
            return caller.terminal or None
        if node.is_live and node.path in ("/proc/self", "/proc/thread-self"):
            return str(caller.pid)
        process, name = self._subject(caller, node)
        return process.link(name) if process and name not in ("fd", "maps") else None

    def _subject(self, caller: Process, node: Node) -> tuple[Process | None, str]:
        """Return the process that a file of /proc is about, if only this kernel can tell of it."""
        match = _OF_PROCESS.fullmatch(node.path) if node.is_live else None
        return (self._find(caller, int(match[1])), match[2]) if match else (None, "")


def _components(path: str) -> list[str]:
    """Split a path into a stack: its first component is on top."""
    return [name for name in reversed(path.split("/")) if name not in ("", ".")]
