"""The system calls that name a file: fetch it before the call, and tell the session afterwards."""

import contextlib
import errno
import functools
import os
import stat
import struct
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from .confinement import Condition, equal
from .loop import Link, error
from .nodes import DESCRIBED, FILLED, Node, Nodes
from .paths import AT_FDCWD, Paths, Place
from .tracee import Handler, SystemCall, as_int
from .writes import Writes

_NOFOLLOW, _FOLLOW, _EMPTY_PATH, _EXCHANGE = 0x100, 0x400, 0x1000, 2
_MODE_AT, _SIZE_AT = 24, 48  # in `struct stat`
# Interpreters look at these dozens of times as they start, which a correction would slow down.
_LIBRARIES = ("/usr/lib", "/usr/local/lib")
_CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


class Form(NamedTuple):
    """Where a call has its path, and whether that follows a last link."""

    path: int | None  # None if the file is named by a descriptor alone
    directory: int | None = None
    follow: bool = True
    flags: int | None = None  # of the `AT_` kind

    @property
    def next(self) -> int:
        return 1 if self.path is None else self.path + 1


PLAIN, AT, DESCRIPTOR = Form(0), Form(1, 0), Form(None, 0)
_LINK, _LINK_AT = Form(0, follow=False), Form(1, 0, follow=False)


class FileCalls:
    files_left = 0

    def __init__(
        self, link: Link, nodes: Nodes, paths: Paths, writes: Writes, *, owners: bool
    ) -> None:
        self._link, self._nodes, self._paths, self._writes = link, nodes, paths, writes
        self._owners = owners

    def handlers(self) -> dict[str, Handler]:
        forms: dict[Callable[..., Awaitable[int | None]], dict[str, Any]] = {
            self._open: {"open": PLAIN, "openat": AT, "creat": PLAIN},
            self._stat: {"stat": PLAIN, "lstat": _LINK, "newfstatat": Form(1, 0, flags=3)},
            self._look: {
                **dict.fromkeys(("access", "chdir", "getxattr", "listxattr"), PLAIN),
                **dict.fromkeys(("lgetxattr", "llistxattr", "lsetxattr"), _LINK),
                "setxattr": PLAIN,
                "faccessat": AT,
                "faccessat2": Form(1, 0, flags=3),
                "statx": Form(1, 0, flags=2),
                "inotify_add_watch": Form(1),
            },
            self._read_link: {"readlink": _LINK, "readlinkat": _LINK_AT},
            self._in_memory: {"memfd_create": PLAIN},
            self._truncate: {"truncate": PLAIN},
            self._create: {
                **dict.fromkeys(("mkdir", "mknod"), _LINK),
                **dict.fromkeys(("mkdirat", "mknodat"), _LINK_AT),
                "symlink": Form(1, follow=False),
                "symlinkat": Form(2, 1, follow=False),
            },
            self._remove: {"unlink": _LINK, "rmdir": _LINK, "unlinkat": _LINK_AT},
            self._rename: {"rename": _LINK, "renameat": _LINK_AT, "renameat2": _LINK_AT},
            self._add_name: {"link": _LINK, "linkat": _LINK_AT},
            self._chmod: {"chmod": PLAIN, "fchmodat": AT, "fchmod": DESCRIPTOR},
            self._chown: {
                "chown": PLAIN,
                "lchown": _LINK,
                "fchownat": Form(1, 0, flags=4),
                "fchown": DESCRIPTOR,
            },
            self._set_time: {
                "utime": PLAIN,
                "utimes": PLAIN,
                "futimesat": AT,
                "utimensat": Form(1, 0, flags=3),
            },
        }
        return {
            name: functools.partial(handler, name, form)
            for handler, calls in forms.items()
            for name, form in calls.items()
        }

    @staticmethod
    def conditions() -> dict[str, list[Condition]]:
        """The C library makes `fstat` of these two, which needs no help."""
        return {
            "newfstatat": [equal(3, 0, _EMPTY_PATH)],
            "statx": [equal(2, 0, _EMPTY_PATH)],
        }

    async def find(self, call: SystemCall, form: Form) -> Place:
        arguments = call.arguments
        start = AT_FDCWD if form.directory is None else as_int(arguments[form.directory])
        follow = form.follow and not (form.flags and arguments[form.flags] & _NOFOLLOW)
        path = ""
        if form.path is not None and arguments[form.path]:
            path = call.thread.string(arguments[form.path])
        if not path and start != AT_FDCWD:
            path, follow = call.process.link(f"fd/{start}"), False
            if not path.startswith("/"):
                raise error(errno.EBADF)
        place = await self._paths.resolve(call.process, start, path, follow=follow)
        if place.rerouted and form.path is not None:
            call.replace(form.path, os.fsencode(place.path) + b"\0")
        return place

    async def created(self, call: SystemCall, place: Place) -> None:
        """Run a call that makes a file at `place`."""
        if place.node:
            self._nodes.describe(place.node)
        elif await call.run() >= 0:
            self._adopt(call, place)

    async def _open(self, name: str, form: Form, call: SystemCall) -> int | None:
        flags = _CREATE_FLAGS if name == "creat" else as_int(call.arguments[form.next])
        exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        place = await self.find(
            call, form._replace(follow=not (flags & os.O_NOFOLLOW or exclusive))
        )
        if flags & os.O_TMPFILE == os.O_TMPFILE:  # it would get its name unseen
            return -errno.EOPNOTSUPP
        if place.link and place.name.isdigit():
            call.substitute("dup", int(place.name))
            return None
        if (node := place.node) is None:
            if flags & os.O_CREAT and self.files_left <= 0:
                return -errno.ENOSPC
            if flags & os.O_CREAT and await call.run() >= 0:
                self._writes.watch(self._adopt(call, place), call.process.id, emptied=True)
            return None
        writing = flags & os.O_ACCMODE != os.O_RDONLY and stat.S_ISREG(node.mode)
        emptied = writing and bool(flags & os.O_TRUNC)
        if emptied:
            self._writes.flush([node])
        elif not (flags & os.O_PATH or exclusive):
            try:
                await self._paths.open(call.process, node)
            except OSError as refusal:
                return -(refusal.errno or errno.EIO)
        self._show(node)
        if writing and await call.run() >= 0:
            node.stage = FILLED
            self._writes.watch(node, call.process.id, emptied=emptied)
        return None

    async def _look(self, _name: str, form: Form, call: SystemCall) -> None:
        if node := (await self.find(call, form)).node:
            self._show(node)

    async def _stat(self, name: str, form: Form, call: SystemCall) -> None:
        place = await self.find(call, form)
        follows = name == "stat" or (form.flags and not call.arguments[form.flags] & _NOFOLLOW)
        if place.link and place.name.isdigit() and follows:
            call.substitute("fstat", int(place.name), call.arguments[form.next])
        elif node := place.node:
            self._show(node)
            await self._correct_status(call, node, call.arguments[form.next])

    async def _correct_status(self, call: SystemCall, node: Node, address: int) -> None:
        """Tell what the root cannot hold: devices, ext4's directories, and at times owners."""
        if node.is_own:
            return
        is_device = stat.S_ISBLK(node.mode) or stat.S_ISCHR(node.mode)
        differs = not self._owners and (node.uid, node.gid) != _own_ids()
        has_size = node.is_directory and node.size and not node.path.startswith(_LIBRARIES)
        if not (is_device or differs or has_size) or await call.run() != 0:
            return
        if is_device or differs:
            (mode,) = (node.mode,) if is_device else call.thread.unpack("I", address + _MODE_AT)
            fields = struct.pack("3I4xQ", mode, node.uid, node.gid, node.size * is_device)
            call.thread.write(address + _MODE_AT, fields)
        if has_size:
            call.thread.write(
                address + _SIZE_AT, struct.pack("3q", node.size, 4096, node.size // 512)
            )

    async def _read_link(self, _name: str, form: Form, call: SystemCall) -> int | None:
        place = await self.find(call, form)
        if place.link and place.path != "/dev/tty":
            target = os.fsencode(place.link)[: as_int(call.arguments[form.next + 1])]
            call.thread.write(call.arguments[form.next], target)
            return len(target)
        if place.node:
            self._nodes.describe(place.node)
        return None

    async def _in_memory(self, _name: str, _form: Form, call: SystemCall) -> int:
        """A removed file counts towards the disk's limit, and /proc shows it just the same."""
        path = f"/memfd:{call.thread.string(call.arguments[0])[:200].replace('/', '_')}"
        try:
            os.mknod(path, stat.S_IFREG | 0o777)
        except OSError:
            return -errno.ENOMEM
        self._nodes.root.has_its_time = False
        try:
            flags = os.O_RDWR | os.O_CLOEXEC * (call.arguments[1] & os.MFD_CLOEXEC)
            return await call.go_on("open", os.fsencode(path) + b"\0", flags)
        finally:
            os.unlink(path)

    async def _truncate(self, _name: str, form: Form, call: SystemCall) -> None:
        if (node := (await self.find(call, form)).node) and stat.S_ISREG(node.mode):
            await self._nodes.fill(node, call.process.id)
            self._writes.flush([node])
            self._writes.watch(node, call.process.id, emptied=False)
            await call.run()
            self._writes.flush([node])

    async def _create(self, _name: str, form: Form, call: SystemCall) -> int | None:
        if self.files_left <= 0:
            return -errno.ENOSPC
        await self.created(call, await self.find(call, form))
        return None

    async def _remove(self, _name: str, form: Form, call: SystemCall) -> int | None:
        place = await self.find(call, form)
        if (node := place.node) and node.is_own:
            return -errno.EBUSY
        if node:
            await self._prepare_to_lose(call, node)
            if await call.run() == 0:
                self._tell("remove", call, node)
                _leave(node)
                self.files_left += 1
        return None

    async def _rename(self, name: str, form: Form, call: SystemCall) -> int | None:
        if name == "renameat2" and call.arguments[4] & _EXCHANGE:
            return -errno.EINVAL
        old, new = await self.find(call, form), await self.find(call, _second(form))
        if new.node:
            await self._prepare_to_lose(call, new.node)
        if node := old.node:
            self._nodes.describe(node)
            if await call.run() == 0 and node is not new.node:
                self._tell("rename", call, node, to=new.path)
                _leave(node)
                _enter(node, new)
        return None

    async def _add_name(self, name: str, form: Form, call: SystemCall) -> None:
        follow = name == "linkat" and bool(call.arguments[4] & _FOLLOW)
        old = await self.find(call, form._replace(follow=follow))
        new = await self.find(call, _second(form))
        if new.node:
            self._nodes.describe(new.node)
        if node := old.node:
            await self._nodes.fill(node, call.process.id)
            self._nodes.describe(node)
            self._writes.flush([node])
            if await call.run() == 0:
                self._tell("link", call, node, to=new.path)
                self._node_at(new)

    async def _chmod(self, _name: str, form: Form, call: SystemCall) -> None:
        if (node := await self._changed(call, form)) is not None:
            node.mode = stat.S_IFMT(node.mode) | stat.S_IMODE(call.arguments[form.next] & 0o7777)
            self._tell("chmod", call, node, mode=stat.S_IMODE(node.mode))

    async def _chown(self, _name: str, form: Form, call: SystemCall) -> int | None:
        uid, gid = map(as_int, call.arguments[form.next : form.next + 2])
        if not self._owners:
            if _own_ids()[0] and uid not in (-1, _own_ids()[0]):
                return -errno.EPERM
            call.replace(form.next, -1)
            call.replace(form.next + 1, -1)
        if (node := await self._changed(call, form)) is not None:
            node.uid, node.gid = node.uid if uid < 0 else uid, node.gid if gid < 0 else gid
            self._tell("chown", call, node, uid=node.uid, gid=node.gid)
        return None

    async def _set_time(self, _name: str, form: Form, call: SystemCall) -> None:
        if (node := await self._changed(call, form)) is not None:
            node.mtime, node.has_its_time = os.lstat(node.path).st_mtime, True
            self._tell("touch", call, node, mtime=node.mtime)

    async def _changed(self, call: SystemCall, form: Form) -> Node | None:
        """Run a call that changes a file's attributes, and return the file if it did."""
        node = (await self.find(call, form)).node
        if node is None or node.is_own:
            return None
        self._show(node)
        self._writes.flush([node])
        return node if await call.run() == 0 else None

    async def _prepare_to_lose(self, call: SystemCall, node: Node) -> None:
        self._nodes.describe(node)
        self._writes.flush([node])  # it may be a payload
        if node.is_directory:
            with contextlib.suppress(PermissionError):
                await self._nodes.complete(node, call.process.id)

    def _show(self, node: Node) -> None:
        self._nodes.describe(node)
        if node not in self._nodes.in_use:
            self._nodes.settle_time(node)

    def _adopt(self, call: SystemCall, place: Place) -> Node:
        node = self._node_at(place)
        fields = {"mode": node.mode, "uid": node.uid, "gid": node.gid, "target": node.target}
        self._tell("create", call, node, **fields)
        return node

    def _node_at(self, place: Place) -> Node:
        info = os.lstat(place.path)
        target = os.readlink(place.path) if stat.S_ISLNK(info.st_mode) else ""
        description = [info.st_mode, info.st_uid, info.st_gid, info.st_size, info.st_mtime, target]
        node = Node(place.directory, place.name, description)
        node.stage, node.has_its_time = FILLED if stat.S_ISREG(node.mode) else DESCRIBED, True
        if node.is_directory:
            node.children, node.is_complete, node.size = {}, True, place.directory.size and 4096
        _enter(node, place)
        self.files_left -= 1
        return node

    def _tell(self, kind: str, call: SystemCall, node: Node, **fields: object) -> None:
        self._link.tell(kind, id=call.process.id, path=node.path, **fields)


@functools.cache
def _own_ids() -> tuple[int, int]:
    return os.getuid(), os.getgid()


def _second(form: Form) -> Form:
    return Form(1, follow=False) if form.directory is None else Form(3, 2, follow=False)


def _leave(node: Node) -> None:
    (node.parent.children or {}).pop(node.name, None)


def _enter(node: Node, place: Place) -> None:
    node.parent, node.name = place.directory, place.name
    if place.directory.children is not None:
        place.directory.children[place.name] = node
