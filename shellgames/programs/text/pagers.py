"""less and more, and look."""

import itertools
import re

from shellgames.kernel.stopping import until_in_front
from shellgames.kernel.terminal import Terminal
from shellgames.posix.errors import UsageError
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.inputs import is_directory, open_each, records, required_input

PAGED_BYTES = 1 << 20  # of each input; a pager's source may be endless
_ENTER, _LEAVE, _CLEAR = "\x1b[?1049h", "\x1b[?1049l", "\x1b[H\x1b[J"
_KEY = re.compile(r"\x1b[\[O][0-9]*[A-Z~]|.", re.DOTALL)
_VALUED = {f"-{letter}" for letter in "bhjkoOpPtTxyz"}  # options of less
_LINES = {
    **dict.fromkeys(["\r", "\n", "j", "e", "\x1b[B", "\x1bOB"], 1),
    **dict.fromkeys(["k", "y", "\x1b[A", "\x1bOA"], -1),
}
_PAGES = {
    " ": 1,
    "f": 1,
    "\x1b[6~": 1,
    "d": 0.5,
    "b": -1,
    "\x1b[5~": -1,
    "u": -0.5,
    "g": -1e9,
    "G": 1e9,
}


@program("less", "more", "pager", fallback=True, files_only=True, beats_model=True)
async def pager(call: Call) -> int:
    more = call.program == "more"
    paths = [
        word
        for before, word in itertools.pairwise(["", *call.arguments])
        if (word == "-" or not word.startswith(("-", "+"))) and (more or before not in _VALUED)
    ]
    if not paths and call.stdin.is_terminal:
        if more:
            raise UsageError("bad usage")
        call.write_error('Missing filename ("less --help" for help)\n')
        return 0
    terminal = call.process.terminal if call.stdout.is_terminal else None
    for path in call.inputs(paths):
        if not more and path != "-" and not call.files.probe(path):
            call.write_error(f"{path}: No such file or directory\n")
            call.status = 1
            continue
        async for _, stream in open_each(
            call, [path], cannot_open="cannot open {bare}", cannot_read=None
        ):
            if is_directory(stream):
                await call.print(
                    f"\n*** {path}: directory ***\n" if more else f"{path} is a directory"
                )
                continue
            if more and path != "-" and (len(paths) > 1 or not call.stdin.is_terminal):
                await call.print(":" * 14, path, ":" * 14)
            content = bytearray()
            async for chunk in call.chunks(stream):
                if not terminal:
                    await call.write(chunk)
                elif len(content := content + chunk) > PAGED_BYTES:
                    break
            if terminal:
                await _page(call, terminal, decode(content), "" if path == "-" else path)
    return 0 if more else call.status


async def _page(call: Call, terminal: Terminal, text: str, name: str) -> None:
    shown = re.sub(
        "[\0-\b\v-\x1f]", lambda found: "^" + chr(ord(found[0]) + 64), text.replace("\r\n", "\n")
    )
    rows = re.findall(
        f"(.{{1,{max(terminal.columns, 1)}}}|^)(?:\n|(?<=.))", shown.expandtabs(), re.MULTILINE
    )
    height, top, more = max(terminal.rows - 1, 1), 0, call.program == "more"
    if len(rows) <= height and (more or "-F" in call.arguments):
        await call.write(text)
        return
    await until_in_front(terminal)
    with terminal.raw():
        await call.write("" if more else _ENTER)
        keys: list[str] = []
        last, printed = max(len(rows) - height, 0), 0
        while not (more and top == last and printed >= len(rows)):
            if more:
                fresh, printed = rows[printed : top + height], max(printed, top + height)
                prompt = f"--More--({100 * printed // len(rows)}%)" if name else "--More--"
                await call.write("\r\x1b[K" + "".join(f"{row}\r\n" for row in fresh))
                if printed >= len(rows):
                    return
            else:
                prompt = " ".join(filter(None, [name, "(END)" * (top == last)])) or ":"
                await call.write(_CLEAR + "".join(f"{row}\r\n" for row in rows[top : top + height]))
                name = ""
            await call.write(f"\x1b[7m{prompt}\x1b[27m")
            keys = keys or _KEY.findall(decode(await terminal.read(64))) or ["q"]
            if (key := keys.pop(0)) in ("q", "Q", "\x03"):
                break
            top = min(max(top + _LINES.get(key, int(_PAGES.get(key, 0) * height)), 0), last)
        await call.write("\r\x1b[K" if more else _LEAVE)


@program(
    "look",
    options="a|alternative d|alphanum f|ignore-case t|terminate=",
    lacks="h V",
    files_only=True,
)
async def look(call: Call) -> int:
    if not 1 <= len(call.operands) <= 2:
        raise UsageError("bad usage")

    def comparable(text: bytes) -> bytes:
        text = re.sub(rb"[^a-zA-Z0-9 \t]", b"", text) if "d" in call.options else text
        return text.lower() if "f" in call.options else text

    prefix, path = [*call.operands, "/usr/share/dict/words"][:2]
    wanted, found = comparable(encode(prefix)), False
    async with required_input(call, path, "{bare}") as stream:
        async for batch in records(call, stream):
            if lines := [line for line in batch if comparable(line).startswith(wanted)]:
                found = True
                await call.write(b"\n".join([*lines, b""]))
    return int(not found)
