"""`exec`: the session says who answers each program, as it does for a typed command.

If that is the session, the process executes a stub instead, which only waits. It is made to hand
its descriptors to the agent, and at last to end with the status that the session gives.
"""

import contextlib
import errno
import functools
import os
import re
import socket
import stat
import struct
import termios

from .file_calls import PLAIN, FileCalls, Form
from .frames import FRAME_BYTES
from .loop import Link, spawn
from .nodes import Node, Nodes, own_node
from .paths import AT_FDCWD, Paths
from .streams import Streams
from .tracee import CONTINUE, INTERRUPT, STOP_EVENT, Handler, Process, SystemCall
from .tracer import Diverted
from .writes import Writes

PASSED_DESCRIPTORS = 16
INTERPRETER_DEPTH = 4
STUB = "/proc/kcore"  # where Linux has an ELF file that nobody uses
_BASE, _HEADER_BYTES = 0x400000, 120
# push the number of `pause`; pop rax; syscall; jump back. gVisor would rewrite the usual `mov`.
_CODE = bytes.fromhex("6a22 58 0f05 ebf9")
_SYSCALL_AT = _BASE + _HEADER_BYTES + 3
_STUB_FILE = (
    struct.pack(
        "<4s3B9xHHIQQQI6H",
        b"\x7fELF",
        2,
        1,
        1,
        2,
        62,
        1,
        _BASE + _HEADER_BYTES,
        64,
        *(0, 0, 64, 56, 1, 64, 0, 0),
    )
    + struct.pack("<II6Q", 1, 5, 0, _BASE, _BASE, *[_HEADER_BYTES + len(_CODE)] * 2, 0x1000)
    + _CODE
)
_INTERPRETER = re.compile(rb"#![ \t]*(\S+)|\x7fELF.*?(/lib[\w/-]*/ld[\w.-]*\.so[.\d]*)\0", re.S)
_IDS = re.compile(rb"^[UG]id:\t\d+\t(\d+)", re.MULTILINE)


class ExecCalls:
    def __init__(
        self,
        link: Link,
        files: FileCalls,
        nodes: Nodes,
        paths: Paths,
        writes: Writes,
        streams: Streams,
    ) -> None:
        self._link, self._files, self._nodes = link, files, nodes
        self._paths, self._writes, self._streams = paths, writes, streams
        self._inbox = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._inbox.bind(f"\0{os.urandom(4).hex()}")
        self._inbox.setblocking(False)
        self._received: dict[bytes, list[int]] = {}
        self._has_stub = False

    def handlers(self) -> dict[str, Handler]:
        return {
            "execve": functools.partial(self._exec, PLAIN),
            "execveat": functools.partial(self._exec, Form(1, 0, flags=4)),
        }

    async def _exec(self, form: Form, call: SystemCall) -> int | None:
        process, node = call.process, (await self._files.find(call, form)).node
        if node is None:  # by its descriptor, a removed file would run without the session's word
            return -errno.ENOENT
        if not (stat.S_ISREG(node.mode) and node.mode & 0o111):
            self._nodes.describe(node)
            return None
        path, here = node.path, process.is_new
        # Which program a file is can depend on the name that it is called by.
        name = call.thread.string(call.arguments[0]) if form is PLAIN and not here else path
        name = name if name.startswith("/") else f"{process.link('cwd')}/{name}"
        if not here:
            self._writes.flush()
            try:
                here = (await self._link.ask("route", id=process.id, path=name))[0]["here"]
            except OSError as refusal:
                return -(refusal.errno or errno.EACCES)
        if here:
            await self._fetch_with_interpreters(process, node)
        else:
            await self._place_stub(process)
            argv, environ = call.arguments[form.next : form.next + 2]
            call.substitute("execve", STUB.encode() + b"\0", argv, environ)
        if await call.run() != 0:
            return None
        call.start_anew()
        process.handles_stop = False
        self._nodes.expire_live()
        if not here:
            await self._hand_over(call, name)
        words = b"" if process.is_new else process.read("cmdline")[:FRAME_BYTES] or b"\0"
        self._link.tell("started", words, id=process.id, path=path)
        process.is_new = False
        return None

    async def _fetch_with_interpreters(self, process: Process, node: Node | None) -> None:
        """The kernel opens a script's interpreter, and a binary's loader, by itself."""
        for _ in range(INTERPRETER_DEPTH + 2):
            if node is None or not stat.S_ISREG(node.mode):
                return
            await self._nodes.fill(node, process.id)
            descriptor = os.open(node.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            match = _INTERPRETER.match(os.read(descriptor, 4096))
            os.close(descriptor)
            if not match:
                return
            path = os.fsdecode(match[1] or match[2])
            node = (await self._paths.resolve(process, AT_FDCWD, path, follow=True)).node

    async def _place_stub(self, process: Process) -> None:
        if not self._has_stub:
            place = await self._paths.resolve(process, AT_FDCWD, STUB, follow=False)
            assert place.directory.children is not None
            if place.node:
                self._nodes.discard(place.node)
            place.directory.children[place.name] = own_node(place.directory, place.name, 0o100511)
            descriptor = os.open(STUB, os.O_WRONLY | os.O_CREAT, 0o555)
            os.write(descriptor, _STUB_FILE)
            os.close(descriptor)
            self._has_stub = True

    async def _hand_over(self, call: SystemCall, path: str) -> None:
        process, thread = call.process, call.thread
        status: list[int] = []
        try:
            request = await self._describe(call)
        except OSError:
            call.divert(_SYSCALL_AT, "exit_group", 126)
            raise Diverted from None
        spawn(self._await_status(call, {"id": process.id, "path": path, **request}, status))
        call.divert(_SYSCALL_AT, "pause")
        while True:
            stop = await thread.next_stop()
            if status:
                break
            if stop >> 16 != STOP_EVENT:
                self._link.tell("signalled", id=process.id, number=os.WSTOPSIG(stop))
            thread.request(CONTINUE)
        if status[0] < 0:
            os.kill(process.real_pid, -status[0])
        code = status[0] if status[0] >= 0 else 128 - status[0]
        SystemCall(thread).divert(_SYSCALL_AT, "exit_group", code)
        raise Diverted

    async def _await_status(
        self, call: SystemCall, request: dict[str, object], status: list[int]
    ) -> None:
        words = request.pop("words")
        assert isinstance(words, bytes)
        try:
            status.append((await self._link.ask("call", words, **request))[0]["status"])
        except OSError:
            status.append(126)
        call.thread.request(INTERRUPT)

    async def _describe(self, call: SystemCall) -> dict[str, object]:
        process = call.process
        argv, environ = process.read("cmdline"), process.read("environ")
        if len(argv + environ) > FRAME_BYTES:
            raise OSError(errno.E2BIG, "too long to pass on")
        uid, gid = map(int, _IDS.findall(process.read("status")))
        request = {
            "words": argv + environ,
            "count": argv.count(b"\0"),
            "cwd": process.link("cwd"),
            "uid": uid,
            "gid": gid,
            "umask": await call.inject("umask", 0, at=_SYSCALL_AT),
        }
        numbers = process.descriptors()[:PASSED_DESCRIPTORS]
        streams, terminal = [], None
        for number, descriptor in zip(numbers, await self._take(call, numbers), strict=False):
            if not os.isatty(descriptor):
                stream = self._streams.add(descriptor, shared=True)
                streams.append({"descriptor": number, "stream": stream})
                continue
            if terminal:
                os.close(descriptor)
            else:
                rows, columns = termios.tcgetwinsize(descriptor)
                terminal = {
                    "stream": self._streams.add(descriptor, shared=True),
                    "index": os.minor(os.fstat(descriptor).st_rdev),
                    "rows": rows,
                    "columns": columns,
                }
            streams.append({"descriptor": number, "stream": terminal["stream"]})
        return {**request, "streams": streams, "terminal": terminal}

    async def _take(self, call: SystemCall, numbers: list[int]) -> list[int]:
        """Have the stub send us its descriptors."""
        if not numbers:
            return []
        address = struct.pack("H", socket.AF_UNIX) + self._inbox.getsockname()
        tag, rights = b"%d" % call.process.id, struct.pack(f"{len(numbers)}i", *numbers)
        control = (
            struct.pack("Qii", 16 + len(rights), socket.SOL_SOCKET, socket.SCM_RIGHTS) + rights
        )
        vector = call.put(struct.pack("QQ", call.put(tag), len(tag)))
        name = call.put(address), len(address)
        header = struct.pack("QIQQQQi4x", *name, vector, 1, call.put(control), len(control), 0)
        sender = await call.inject("socket", socket.AF_UNIX, socket.SOCK_DGRAM, 0, at=_SYSCALL_AT)
        await call.inject("sendmsg", sender, header, 0, at=_SYSCALL_AT)
        with contextlib.suppress(BlockingIOError):
            while tag not in self._received:
                found, descriptors, _, _ = socket.recv_fds(self._inbox, 32, PASSED_DESCRIPTORS)
                self._received[found] = descriptors
        return self._received.pop(tag, [])
