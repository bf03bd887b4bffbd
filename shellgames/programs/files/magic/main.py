"""file."""

import contextlib
import os
import stat

from shellgames.kernel.streams import CHUNK_BYTES, Buffer, FileStream
from shellgames.memory.inode import Inode
from shellgames.posix.errors import UsageError
from shellgames.posix.widths import display_width
from shellgames.programs.archives.codecs import CodecError, detect, peek, unpack
from shellgames.programs.call import Call
from shellgames.programs.files.magic.binary import describe_binary
from shellgames.programs.files.magic.text import Kind, decoded, describe_script, describe_text
from shellgames.programs.files.usage import read_names
from shellgames.programs.registry import program

_SPECIAL = {
    stat.S_IFDIR: Kind("directory", "inode/directory"),
    stat.S_IFIFO: Kind("fifo (named pipe)", "inode/fifo"),
    stat.S_IFSOCK: Kind("socket", "inode/socket"),
    stat.S_IFCHR: Kind("character special ({}/{})", "inode/chardevice"),
    stat.S_IFBLK: Kind("block special ({}/{})", "inode/blockdevice"),
}
_MODE_WORDS = {stat.S_ISUID: "setuid", stat.S_ISGID: "setgid", stat.S_ISVTX: "sticky"}


@program(
    "file",
    options="b|brief i|mime mime-type mime-encoding L|dereference h|no-dereference z|uncompress "
    "f|files-from= F|separator= N|no-pad 0|print0 s|special-files k|keep-going n|no-buffer "
    "p|preserve-date r|raw E e|exclude= P|parameter= S|no-sandbox",
    lacks="c C d l m= v Z apple extension",
    files_only=True,
)
async def file(call: Call) -> int:
    options, paths = call.options, call.operands
    for listing in options.all("f"):
        paths = await read_names(call, listing) + paths
    if not paths and "f" not in options:
        raise UsageError("")
    width = 0 if "N" in options else max(map(display_width, paths), default=0)
    for path in paths:
        try:
            answer = _answer(call, await _examine(call, path))
        except OSError as error:
            answer = f"cannot open `{path}' ({error.strerror})"
            if "E" in options:
                answer, call.status = f"ERROR: {answer.replace('open', 'stat', 1)}", 1
        label = ("/dev/stdin" if path == "-" else path) + "\0" * ("0" in options)
        label += f"{options.get('F', ':')}{' ' * (width - display_width(path))} "
        await call.print(answer if "b" in options else label + answer)
    return call.status


def _answer(call: Call, kind: Kind) -> str:
    mime, charset = (call.options.last_of("i", key) for key in ("mime-type", "mime-encoding"))
    if mime and charset and kind.charset:
        return f"{kind.mime}; charset={kind.charset}"
    return kind.mime if mime else kind.charset if charset else kind.description


async def _examine(call: Call, path: str) -> Kind:
    if path == "-":
        return await _read(call, path)
    inode = call.files.stat(path, follow=call.options.last_of("L", "h") == "L")
    if inode.is_symlink:
        link = f"symbolic link to {inode.target}"
        return (
            Kind(link, "inode/symlink")
            if call.files.probe(path)
            else Kind(f"broken {link}", "inode/symlink", "")
        )
    kind = None if "s" in call.options and inode.device else _special(inode)
    if kind is None:
        readable = call.files.access(path, os.R_OK)
        refusal = "regular file, no read permission"
        kind = await _read(call, path) if readable else Kind(refusal, refusal, "")
        gap = " , " if kind.mime == "text/plain" and " text" in kind.description else " "
        modes = gap.join(filter(None, [_mode_words(inode), kind.description]))
    else:
        modes = ", ".join(filter(None, [_mode_words(inode), kind.description]))
    return kind._replace(description=modes)


def _mode_words(inode: Inode) -> str:
    return ", ".join(word for bit, word in _MODE_WORDS.items() if inode.mode & bit)


def _special(inode: Inode) -> Kind | None:
    if inode.is_file:
        return None if inode.size else Kind("empty", "inode/x-empty")
    kind = _SPECIAL[stat.S_IFMT(inode.mode)]
    numbers = os.major(inode.device), os.minor(inode.device)
    return kind._replace(description=kind.description.format(*numbers))


async def _read(call: Call, path: str) -> Kind:
    async with call.reading(path, invent=False) as stream:
        start = await peek(stream, CHUNK_BYTES)
        end = start[-4:] if len(start) < CHUNK_BYTES else b""
        if not end and isinstance(stream, FileStream):
            stream.seek(max(0, stream.inode.size - 4))
            end = await stream.read(4)
    if "z" in call.options and (codec := detect(start)):
        with contextlib.suppress(CodecError):
            async for piece in unpack(call, Buffer(start), codec):
                inner, outer = _describe(piece, b""), _describe(start, b"")
                wrapping = f" compressed-encoding={outer.mime}; charset=binary" * (
                    "i" in call.options
                )
                description = f"{inner.description} ({outer.description})"
                return Kind(description, inner.mime, inner.charset + wrapping)
    return _describe(start, end)


def _describe(start: bytes, end: bytes) -> Kind:
    if len(start) < 2:
        return Kind("very short file (no magic)") if start else Kind("empty", "application/x-empty")
    unpadded = start.rstrip(b"\0")
    text = decoded(unpadded if len(unpadded) > 1 and b"\0" not in unpadded else start)
    if kind := describe_binary(start, end):
        mime = "text/plain" if kind.mime == Kind("").mime else kind.mime
        return Kind(kind.description, mime, text[1].charset) if text else kind
    return describe_text(*text) if text else describe_script(start) or Kind("data")
