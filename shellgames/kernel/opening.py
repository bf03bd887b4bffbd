"""Turning a path into a stream: files, devices, FIFOs and a process's own descriptors."""

import contextlib
import errno
import hashlib
import itertools
import os
import posixpath
import re
import stat
from collections.abc import Callable
from typing import TYPE_CHECKING

from shellgames.events import BaitRead
from shellgames.kernel.effects import note_read
from shellgames.kernel.streams import CHUNK_BYTES, Device, FileStream, Pipe, PipeEnd, Stream
from shellgames.memory.bait import key_digests, key_files, secret_fields, secret_of
from shellgames.memory.inode import Inode, os_error
from shellgames.personas.host_keys import RSA_FIELD, key_file

if TYPE_CHECKING:
    from shellgames.kernel.process import Process

RANDOM_PERIOD_BYTES = 4 << 20
_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/(\d{1,9})")
_STANDARD = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}
_ZERO, _FULL, _TTY = os.makedev(1, 5), os.makedev(1, 7), os.makedev(5, 0)
_RANDOM = (os.makedev(1, 8), os.makedev(1, 9))


async def open_stream(process: "Process", path: str, flags: int, mode: int, invent: bool) -> Stream:
    if path.startswith(("/dev/", "/proc/")) and (own := _own_stream(process, path)):
        # A descriptor's file is opened anew, with an offset of its own.
        there = process.files.probe(own.path) if isinstance(own, FileStream) else None
        if not (there and own.inode and there.is_file and there.number == own.inode.number):
            return own.hold()
        path = own.path
    await process.files.tree.watcher.room()
    inode = process.files.open(path, flags, mode)
    if stat.S_ISCHR(inode.mode) and inode.device == _TTY:
        if process.terminal is None:
            raise os_error(errno.ENXIO, path)
        return process.terminal.hold()
    if stat.S_ISSOCK(inode.mode):
        raise os_error(errno.ENXIO, path)
    if inode.is_file or inode.is_directory:
        note_reading(process, path, inode, flags)
        await _fetch_rsa_key(process, inode)
        if invent and inode.is_made_up and flags & os.O_ACCMODE == os.O_RDONLY:
            await process.context.programs.invent(process, path)
        stream: Stream = FileStream(process.files, inode, flags)
    elif stat.S_ISFIFO(inode.mode):
        stream = await _open_fifo(process, inode, flags & os.O_ACCMODE)
    else:
        stream = Device(_source(inode), full=inode.device == _FULL)
    stream.inode = inode
    stream.path = posixpath.join("/" if path[0] == "/" else process.files.cwd, path)
    return stream


async def _fetch_rsa_key(process: "Process", inode: Inode) -> None:
    """Put the gateway's RSA host key in place of an untouched placeholder."""
    tree, machine = process.memory.tree, process.memory.machine
    if (
        inode.number in machine.image.templates
        and tree.get(inode.number) is tree.image[inode.number]
    ):
        field = RSA_FIELD.fullmatch(tree.image[inode.number].data[:64])
        with contextlib.suppress(OSError):  # such as in a run that has no gateway
            if field and (numbers := await process.login.uplink.ask("rsa_host_key")):
                tree.put(inode.number, key_file(machine.decoy, field[1].decode(), numbers).encode())


def note_reading(process: "Process", path: str, inode: Inode, flags: int = os.O_RDONLY) -> None:
    """Tell the operator what was read, and if it is bait, wherever it has been moved to."""
    if not inode.is_file or flags & os.O_ACCMODE == os.O_WRONLY:
        return
    real_path = process.files.real_path(path)
    note_read(process, real_path)
    machine, uplink = process.memory.machine, process.login.uplink
    fields = secret_fields(machine.image).get(inode.number)
    has_keys = inode.number in key_files(machine.image)
    if fields is not None:
        process.emit(BaitRead(real_path))
    if (fields or has_keys) and uplink.is_news(inode.number):
        if secrets := [secret_of(machine.decoy, *field) for field in fields or ()]:
            uplink.tell("stolen", machine.decoy.role, real_path, secrets)
        if has_keys:
            original = process.memory.tree.pristine().read(machine.image.inodes[inode.number])
            uplink.tell("shown", key_digests(original))


def _source(device: Inode) -> Callable[[int], bytes] | None:
    if stat.S_ISBLK(device.mode) or device.device in (_ZERO, _FULL):
        return bytes
    if device.device not in _RANDOM:
        return None
    # Each opening repeats itself at length, so that a disk filled from it is cheap to save.
    seed, chunks = os.urandom(16), itertools.cycle(range(RANDOM_PERIOD_BYTES // CHUNK_BYTES))
    return lambda size: hashlib.shake_128(b"%s%d" % (seed, next(chunks))).digest(size)


def _own_stream(process: "Process", path: str) -> Stream | None:
    path = posixpath.normpath(path)
    if process.terminal and path == f"/dev/{process.terminal.name}":
        return process.terminal
    match = _DESCRIPTOR.fullmatch(path)
    number = int(match[1]) if match else _STANDARD.get(path)
    if number is None:
        return None
    if number not in process.descriptors:
        raise os_error(errno.ENOENT, path)
    return process.descriptors[number]


async def _open_fifo(process: "Process", inode: Inode, access: int) -> Stream:
    pipe = process.context.fifos.setdefault(inode.number, Pipe())
    end = PipeEnd(pipe, reads=access != os.O_WRONLY, writes=access != os.O_RDONLY)
    if not (pipe.readers and pipe.writers):
        try:
            # The other end may come and go before this process runs again, so any change counts.
            pipe.changed.clear()
            await pipe.changed.wait()
        except BaseException:
            end.release()
            raise
    return end
