"""The scripts that run another program on what a compressed file holds: zgrep, zdiff and kin."""

import contextlib
import re

from shellgames.kernel.streams import Buffer
from shellgames.posix.errors import Unsupported
from shellgames.programs.archives.codecs import CodecError, detect, peek, unpack
from shellgames.programs.call import Call
from shellgames.programs.registry import program

_DECOMPRESSORS = {"z": "gzip", "b": "bzip2", "x": "xz"}
_TAKES_VALUE = re.compile(r"-[a-zA-Z]*[ABCefm]|--(regexp|file|max-count|(after-|before-)?context)")
_GIVES_PATTERN = re.compile(r"-[^-ABCm]*[ef].*|--(regexp|file)(=.*)?", re.DOTALL)


async def _content(call: Call, path: str) -> Buffer:
    """Return what a file holds, compressed or not. An unreadable one is reported, and empty."""
    content, tool = bytearray(), _DECOMPRESSORS[call.program[0]]
    if tool == "gzip" and not (path == "-" or path.endswith(".gz") or call.files.probe(path)):
        path += ".gz"
    try:
        async with call.reading(path, invent=False) as source:
            codec = detect(await peek(source, 6))
            with contextlib.suppress(CodecError):
                async for piece in unpack(call, source, codec) if codec else call.chunks(source):
                    content += piece
                    call.require_memory(len(content))
    except OSError as error:
        is_directory = isinstance(error, IsADirectoryError)
        fault = " is a directory -- ignored" if is_directory else f": {error.strerror}"
        call.write_error(f"{tool}: {path}{fault}\n")
        call.status = call.status if is_directory else 2
    return Buffer(bytes(content))


@program(
    *(f"{tool}{kind}grep" for tool in ("z", "bz", "xz") for kind in ("", "e", "f")), files_only=True
)
async def zgrep(call: Call) -> int:
    flags = {"e": ["-E"], "f": ["-F"]}.get(call.program[-5], [])
    operands, has_pattern, words = [], False, iter(call.arguments)
    for word in words:
        if word == "--":
            operands += list(words)
        elif word.startswith("-") and word != "-":
            if word in ("--help", "--version") or re.fullmatch(r"-[a-zA-Z]*[rR][a-zA-Z]*", word):
                raise Unsupported(f"{word}: option not supported")
            flags += [word, next(words, "")] if _TAKES_VALUE.fullmatch(word) else [word]
            has_pattern |= bool(_GIVES_PATTERN.fullmatch(word))
        else:
            operands.append(word)
    if not has_pattern and not operands:
        script = f"/usr/bin/{call.program}"
        call.write_error(f"{script}: 188: 1: missing pattern; try `{script} --help' for help\n")
        return 2
    flags += [] if has_pattern else ["-e", operands.pop(0)]
    statuses = []
    for path in call.inputs(operands):
        naming = ["-H"] * (len(operands) > 1) + [f"--label={path}"] * (path != "-")
        content = await _content(call, path)
        statuses.append(await call.process.run(["grep", *naming, *flags], descriptors={0: content}))
    return call.status or (max(statuses) if max(statuses) > 1 else min(statuses))


@program(
    *(f"{tool}{kind}" for tool in ("z", "bz", "xz") for kind in ("diff", "cmp")), files_only=True
)
async def zdiff(call: Call) -> int:
    flags = [word for word in call.arguments if word.startswith("-") and word != "-"]
    paths = [word for word in call.arguments if word not in flags]
    if len(paths) not in (1, 2):
        raise Unsupported("invalid number of operands")
    first, second = [
        await _content(call, path) for path in (*paths, paths[0].rpartition(".")[0])[:2]
    ]
    argv = [call.program.partition("z")[2], *flags, "/dev/fd/5", "-"]
    return call.status or await call.process.run(argv, descriptors={5: first, 0: second})


@program(
    *(f"{tool}{kind}" for tool in ("z", "bz", "xz") for kind in ("less", "more")), files_only=True
)
async def zless(call: Call) -> int:
    for path in call.inputs([word for word in call.arguments if not re.match("[-+].", word)]):
        content = await _content(call, path)
        if not call.status:
            await call.process.run([call.program[-4:]], descriptors={0: content})
    return min(call.status, 1)
