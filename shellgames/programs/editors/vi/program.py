"""The `vi` and `vim` commands."""

import posixpath

from shellgames.kernel.stopping import until_in_front
from shellgames.programs.call import Call
from shellgames.programs.editors.display import Display
from shellgames.programs.editors.vi import ex, files
from shellgames.programs.editors.vi.normal import NormalMode
from shellgames.programs.editors.vi.state import Refused, Vi
from shellgames.programs.registry import program


@program(
    "vi",
    "vim",
    "view",
    "vim.basic",
    "vim.tiny",
    options="R n N b C c= u= i= T= clean noplugin",
    lacks="h|help version e E s d r S=",
    hint='More info with: "vim -h"\n',
    fallback=True,
    files_only=True,
    beats_model=True,
)
async def vi(call: Call) -> int:
    terminal = call.process.terminal
    if not call.stdout.is_terminal:
        call.write_error("Vim: Warning: Output is not to a terminal\n")
    if not call.stdin.is_terminal:
        call.write_error("Vim: Warning: Input is not from a terminal\n")
    elif terminal:
        await until_in_front(terminal)
    is_tiny = posixpath.basename(call.process.executable) == "vim.tiny"
    commands = [word[1:] or "$" for word in call.operands if word.startswith("+")]
    commands += [value for key, value in call.options.given if key == "c"]
    try:
        with Display(call, terminal) as display:
            editor = Vi(call, display, compatible=is_tiny and "N" not in call.options)
            await _start(editor, commands)
            normal = NormalMode(editor)
            while editor.status is None:
                await normal.step()
            return editor.status
    except EOFError:
        await call.print("Vim: Error reading input, exiting...", "Vim: Finished.")
        return 1


async def _start(editor: Vi, commands: list[str]) -> None:
    call = editor.call
    if name := next((word for word in call.operands if not word.startswith("+")), ""):
        await files.edit(editor, name)
    if "R" in call.options or call.program == "view":
        editor.options.add("readonly")
    for command in commands:
        message = editor.message
        try:
            if editor.status is None:
                await ex.run(editor, command)
            editor.message = message
        except Refused as refusal:
            editor.message = str(refusal)
        editor.settle()
