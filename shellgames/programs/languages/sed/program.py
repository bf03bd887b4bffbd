"""sed's command line."""

import contextlib
import os

from shellgames.memory.files import WRITE_FLAGS
from shellgames.posix.errors import Failure, Killed, Unsupported
from shellgames.posix.patterns import Syntax
from shellgames.posix.text import decode, decode_bytes, encode
from shellgames.programs.call import Call
from shellgames.programs.languages.sed.channels import (
    IO_FAILURE,
    Sink,
    Source,
    replacing,
    report_unreadable,
)
from shellgames.programs.languages.sed.editor import Editor
from shellgames.programs.languages.sed.escapes import unescape_pattern
from shellgames.programs.languages.sed.parser import Parser
from shellgames.programs.languages.sed.script import Command
from shellgames.programs.registry import program
from shellgames.programs.text.counts import is_number
from shellgames.programs.text.inputs import complaint

SCRIPT_CHARACTERS = 1 << 17


@program(
    "sed",
    options="n|quiet|silent e|expression= f|file= E|r|regexp-extended i=?|in-place=? "
    "l|line-length= s|separate u|unbuffered z|null-data|zero-terminated posix sandbox b|binary "
    "follow-symlinks",
    lacks="debug",
    files_only=True,
)
async def sed(call: Call) -> int:
    if not is_number(call.options.get("l", "0")):
        raise Failure(f"invalid line length: {call.options.get('l')}")
    commands, quiet = await _parse(call)
    end = "\0" if "z" in call.options else "\n"
    with contextlib.ExitStack() as cleanup:
        files = await _open_outputs(call, commands, end, cleanup)
        editor = Editor(call, commands, end, files, quiet=quiet or "n" in call.options)
        cleanup.callback(editor.close)
        if "i" in call.options:
            await _edit_in_place(call, editor, end)
        else:
            paths, sink = list(call.inputs()), Sink(call.stdout, end)
            for group in [[each] for each in paths] if "s" in call.options else [paths]:
                await editor.run(Source(call, group, end), sink)
    return call.status or editor.exit_status or 0


async def _parse(call: Call) -> tuple[list[Command], bool]:
    """Return the commands, and whether the script's first line asks for `-n`."""
    pieces = [each for each in call.options.given if each[0] in ("e", "f")]
    if not pieces and not call.operands:
        raise Unsupported("")
    syntax = Syntax.EXTENDED if "E" in call.options else Syntax.BASIC
    expressions, script, sources = 0, "", []
    for option, value in pieces or [("e", call.operands.pop(0))]:
        expressions += option == "e"
        origin = f"-e expression #{expressions}" if option == "e" else f"file {value}"
        try:
            source = value if option == "e" else decode(await call.read_file(value))
        except OSError as error:
            raise _cannot_open(value, error) from None
        script += source + "\n"
        if len(script) > SCRIPT_CHARACTERS:
            raise Killed
        sources.append((source, origin))
    # Input is matched byte by byte if the locale or the script asks, and no character is split.
    spelled = unescape_pattern(script)
    if spelled == decode_bytes(encode(spelled)) and (call.in_c_locale or not spelled.isascii()):
        call.decode = decode_bytes
    parser = Parser(syntax, sandboxed="sandbox" in call.options, in_utf8=call.decode is decode)
    for source, origin in sources:
        for _ in parser.parse(source, origin):
            await call.checkpoint()
    return parser.finish(), script.startswith("#n\n")


def _cannot_open(path: str, error: OSError) -> Failure:
    return Failure(complaint("couldn't open file {bare}", path, error.errno), IO_FAILURE)


async def _open_outputs(
    call: Call, commands: list[Command], end: str, cleanup: contextlib.ExitStack
) -> dict[str, Sink]:
    files = {}
    for path in dict.fromkeys(each.text for each in commands if each.name in "wWs" and each.text):
        try:
            stream = await call.process.open(path, WRITE_FLAGS)
        except OSError as error:
            raise _cannot_open(path, error) from None
        cleanup.callback(stream.release)
        files[path] = Sink(stream, end, path)
        await call.checkpoint()
    return files


async def _edit_in_place(call: Call, editor: Editor, end: str) -> None:
    if not call.operands:
        raise Failure("no input files", IO_FAILURE)
    for path in call.operands:
        if editor.exit_status is not None:
            return
        try:
            call.files.require(call.files.stat(path), os.R_OK, path)
        except OSError as error:
            report_unreadable(call, path, error.errno)
            continue
        target = call.files.real_path(path) if "follow-symlinks" in call.options else path
        async with replacing(call, target, call.options.get("i", "")) as stream:
            await editor.run(Source(call, [target], end), Sink(stream, end, target))
