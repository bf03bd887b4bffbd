"""The `nano` command."""

import contextlib
import errno
import os
import posixpath

from shellgames.kernel.stopping import until_in_front
from shellgames.programs.call import Call
from shellgames.programs.editors.buffer import Buffer, counted
from shellgames.programs.editors.display import Display
from shellgames.programs.editors.nano.commands import go_to, press
from shellgames.programs.editors.nano.dialogue import Nano
from shellgames.programs.registry import program


@program(
    "nano",
    "pico",
    "editor",
    "rnano",
    options="l|linenumbers v|view c|constantshow w|nowrap m|mouse i|autoindent B|backup "
    "E|tabstospaces L|nonewlines S|softwrap t|saveonexit x|nohelp T|tabsize= Y|syntax=",
    lacks="h|help V|version",
    hint="Type '{name} -h' for a list of available options.\n",
    fallback=True,
    files_only=True,
    beats_model=True,
)
async def nano(call: Call) -> int:
    terminal = call.process.terminal
    if not (terminal and call.stdin.is_terminal):
        call.write_error("Standard input is not a terminal\n")
        return 1
    await until_in_front(terminal)
    place = next((word[1:] for word in call.operands if word.startswith("+")), "")
    with contextlib.suppress(EOFError), Display(call, terminal) as display:
        for name in [word for word in call.operands if not word.startswith("+")] or [""]:
            editor = Nano(call, display)
            editor.screen.numbers = "l" in call.options
            editor.screen.read_only = "v" in call.options
            editor.screen.status = await _open(editor, name)
            if place:
                go_to(editor, place)
                editor.screen.follow(editor.buffer, centre=True)
            while not editor.done:
                await press(editor, await editor.key())
    return 0


async def _open(editor: Nano, name: str) -> str:
    """Return what the status line says of it."""
    files, directory = editor.call.files, posixpath.dirname(name) or "."
    if not name:
        return "Welcome to nano.  For basic help, type Ctrl+G."
    if files.is_directory(name):
        return f'"{name}" is a directory'
    try:
        text, editor.is_dos = await editor.read(name)
    except OSError as error:
        if error.errno != errno.ENOENT:
            return f"Error reading {name}: {error.strerror}"
        editor.name = name
        if not files.probe(directory):
            return f"Directory '{directory}' does not exist"
        writable = files.access(directory, os.W_OK)
        return "New File" if writable else f"Directory '{directory}' is not writable"
    editor.name, editor.buffer = name, Buffer(editor.call, text)
    if not files.access(name, os.W_OK):
        return f"File '{name}' is unwritable"
    lines = counted(text.count("\n"), "line")
    return f"Read {lines}" + " (Converted from DOS format)" * editor.is_dos
