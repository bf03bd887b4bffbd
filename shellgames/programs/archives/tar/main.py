"""tar: opening the archive, and the ways in which that fails."""

import os
from collections.abc import AsyncIterator
from tarfile import BLOCKSIZE, RECORDSIZE, HeaderError, TarInfo

from shellgames.kernel.streams import FileStream, Stream
from shellgames.memory.files import WRITE_FLAGS
from shellgames.posix.errors import Failure, UsageError
from shellgames.programs.archives.bzip2 import describe_damage
from shellgames.programs.archives.codecs import CodecError, Damage, detect, peek, unpack
from shellgames.programs.archives.gzip import GZIP_DAMAGE
from shellgames.programs.archives.tar.creating import Creator
from shellgames.programs.archives.tar.extracting import Extractor, Selection
from shellgames.programs.archives.tar.members import Reader, header_of
from shellgames.programs.archives.tar.request import FATAL, Request, codec_by_name, fatal
from shellgames.programs.archives.xz import XZ_DAMAGE
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.inputs import slices

_CODEC_OPTIONS = {"gzip": "-z", "bzip2": "-j", "xz": "-J", "lzma": "--lzma"}
_UPDATE_FLAGS = os.O_RDWR | os.O_CREAT
_OPEN_FLAGS = {"c": WRITE_FLAGS, "delete": os.O_RDWR, **dict.fromkeys("ruA", _UPDATE_FLAGS)}


@program(
    "tar",
    failure_status=2,
    files_only=True,
)
async def tar(call: Call) -> int:
    request = Request(call)
    await request.read()
    stream, differs = await _open(request), False
    try:
        if request.mode == "c":
            await _checkpoint_action(call)
            await Creator(request, stream).run()
        elif request.mode in _OPEN_FLAGS:
            await _update(request, stream)
        else:
            extractor = Extractor(request, Reader(call, await _content(request, stream)))
            await extractor.run()
            differs = extractor.found_differences
    except IsADirectoryError as error:
        call.warn(f"{request.archive}: Cannot read: {error.strerror}")
        raise fatal(call, "At beginning of tape, quitting now") from None
    except OSError as error:
        raise fatal(call, f"{request.archive}: Cannot write: {error.strerror}") from None
    finally:
        stream.release()
    if call.status:
        call.warn("Exiting with failure status due to previous errors")
    return call.status or differs


async def _open(request: Request) -> Stream:
    call, writing = request.call, request.mode == "c"
    if request.archive == "-":
        if request.mode in _OPEN_FLAGS and not writing:
            raise UsageError("Options '-Aru' are incompatible with '-f -'")
        stream = call.stdout if writing else call.stdin
        if stream.is_terminal:
            action = "write archive contents to" if writing else "read archive contents from"
            raise fatal(call, f"Refusing to {action} terminal (missing -f option?)")
        return stream.hold()
    try:
        flags = _OPEN_FLAGS.get(request.mode, os.O_RDONLY)
        return await call.process.open(request.archive, flags, invent=False)
    except OSError as error:
        problem = f"{request.archive}: Cannot open: {error.strerror}"
        if request.codec:
            call.write_error(f"tar (child): {problem}\ntar (child): {FATAL}\n")
        raise fatal(call, "Child returned status 2" if request.codec else problem) from None


async def _checkpoint_action(call: Call) -> None:
    """`--checkpoint-action=exec=sh` is a well-known way to a shell through sudo."""
    for action in call.options.all("checkpoint-action"):
        if action.startswith("exec="):
            await call.process.run(["/bin/sh", "-c", action.removeprefix("exec=")])


async def _content(request: Request, stream: Stream) -> AsyncIterator[bytes]:
    call, found = request.call, detect(await peek(stream, 6))
    if found and not request.codec and request.archive == "-":
        raise fatal(call, f"Archive is compressed. Use {_CODEC_OPTIONS[found]} option")
    codec = request.codec or found
    if not codec and (codec := codec_by_name(request.archive)):  # a failed download, say
        start = await peek(stream, BLOCKSIZE)
        if _is_header(start):
            codec = None
        elif len(start) < BLOCKSIZE:
            call.fail("This does not look like a tar archive")
    return _decompressed(call, stream, codec) if codec else call.chunks(stream)


def _is_header(block: bytes) -> bool:
    try:
        TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except (HeaderError, ValueError):
        return False
    return True


async def _decompressed(call: Call, stream: Stream, codec: str) -> AsyncIterator[bytes]:
    """Complain as the decompressor would, which the real tar runs as a child."""
    produced, held = 0, b""  # the child runs ahead, so its complaint comes before the last names
    try:
        async for piece in unpack(call, stream, codec):
            produced += len(piece)
            if held:
                yield held
            held = piece
        yield held
    except CodecError as error:
        if codec == "gzip":
            call.write_error(f"\ngzip: stdin: {GZIP_DAMAGE[error.damage]}\n")
        elif codec == "bzip2":
            call.write_error(describe_damage(codec, error.damage, "(stdin)", "(stdout)"))
        else:
            call.write_error(f"{codec}: (stdin): {XZ_DAMAGE[error.damage]}\n")
        if held:
            yield held
        if error.damage is Damage.TRUNCATED and produced % RECORDSIZE:
            raise fatal(call, "Unexpected EOF in archive") from None
        status = 2 if codec == "bzip2" or error.damage is Damage.GARBAGE else 1
        raise fatal(call, f"Child returned status {status}") from None


async def _update(request: Request, stream: Stream) -> None:
    call = request.call
    if request.codec:
        raise UsageError("Cannot update compressed archives")
    if not isinstance(stream, FileStream):
        raise Failure(FATAL)
    start = await peek(stream, BLOCKSIZE)
    if detect(start):
        raise fatal(call, "Cannot update compressed archives")
    reader = Reader(call, call.chunks(stream))
    if request.mode == "delete":
        await _delete(request, reader, stream)
        return
    times: dict[str, float] = {}
    if len(start) == BLOCKSIZE:
        times = {member.name: member.mtime async for member in reader.members()}
    stream.seek(reader.end)
    if request.mode == "A":
        await _concatenate(request, stream)
        return
    creator = Creator(request, stream, reader.end)
    creator.archived = times if request.mode == "u" else {}
    await creator.run()


async def _concatenate(request: Request, target: FileStream) -> None:
    call = request.call
    for name in request.names:
        with call.reporting(f"{name.path}: Cannot open"):
            for piece in slices(await call.read_file(name.path, invent=False)):
                await target.write(piece)
                await call.checkpoint()
    await target.write(bytes(-target.tell() % request.record_bytes))


async def _delete(request: Request, reader: Reader, stream: FileStream) -> None:
    call, selection, kept = request.call, Selection(request), bytearray()
    async for member in reader.members():
        if not request.names or await selection.directories_for(member) is None:
            kept += header_of(member)
            async for piece in reader.content():
                kept += piece
                call.require_memory(len(kept))
            kept += bytes(-len(kept) % BLOCKSIZE)
    kept += bytes(2 * BLOCKSIZE)
    call.files.resize(stream.inode, 0)
    stream.seek(0)
    await stream.write(bytes(kept) + bytes(-len(kept) % RECORDSIZE))
    selection.report_unused()
