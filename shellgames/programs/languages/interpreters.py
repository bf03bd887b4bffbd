"""Interpreters where there is no sandbox. A script is kept, and seems to run as a binary does.

Debian cannot be without perl. The others are absent then, but for a view that was made with one.
"""

import hashlib
import os
import posixpath
import re
from typing import NamedTuple

from shellgames.events import BinaryRun
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.foreign import detach, is_miner
from shellgames.programs.languages.commands import system
from shellgames.programs.languages.perl import run_one_liner
from shellgames.programs.registry import program

SCRIPT_BYTES = 4 << 20
_SPAWN = re.compile(
    r"""(?:import [\w, ]+; ?)?(?:pty\.spawn|os\.system|system|passthru)\((["'])([^"']+)\1\);? ?"""
)


class Interpreter(NamedTuple):
    inline: str  # the options that give the program itself
    valued: str  # the others that take the next word
    missing: str  # what it says of a script that it cannot read
    status: int | None  # and its status then, if not the error's number


_PERL = Interpreter("eE", "", 'Can\'t open perl script "{path}": {reason}', None)
_PYTHON = Interpreter("cm", "WX", "{name}: can't open file '{whole}': [Errno {errno}] {reason}", 2)
_PHP = Interpreter("r", "dc", "Could not open input file: {path}", 1)
_INTERPRETERS = {
    **dict.fromkeys(("perl", "perl5.36.0"), _PERL),
    **dict.fromkeys(("python", "python3", "python3.11"), _PYTHON),
    **dict.fromkeys(("php", "php8.2"), _PHP),
}


class Invocation(NamedTuple):
    options: list[str]
    code: str | None  # given as an argument
    operands: list[str]


def invocation(call: Call) -> Invocation | None:
    """Return None if the program is no interpreter."""
    if not (interpreter := _INTERPRETERS.get(call.program)):
        return None
    options, pieces, words = [], [], call.arguments[::-1]
    while words and words[-1].startswith("-") and words[-1] != "-":
        word = words.pop()
        has_text = word[1:2] in ("M", "I", "F") or "." in word  # as in -Mbase or -i.save
        if not has_text and word[-1] in interpreter.inline + interpreter.valued and words:
            pieces += [words.pop()] * (word[-1] in interpreter.inline)
            word = word[:-1]
        options.append(word)
    return Invocation(options, ";".join(pieces) if pieces else None, words[::-1])


def given_script(call: Call) -> bool:
    """A script is evidence, and a model would see too little of it to say what it does."""
    given = invocation(call)
    return bool(given and given.code is None and (given.operands or not call.stdin.is_terminal))


@program(*_INTERPRETERS, fallback=True, files_only=True)
async def interpret(call: Call) -> int:
    interpreter, given = _INTERPRETERS[call.program], invocation(call)
    assert given
    path = next(iter(given.operands), "-")
    if given.code is not None:
        if interpreter is _PERL and (status := await run_one_liner(call, *given)) is not None:
            return status
        if spawned := _SPAWN.fullmatch(given.code):
            return await system(call, spawned[2])
        path, script = "-e", encode(given.code)
        call.process.login.capture(path, script)
    else:
        try:
            script = await _read_script(call, path)
        except OSError as error:
            whole = posixpath.join(call.files.cwd, path)
            fields = {"path": path, "whole": whole, "reason": error.strerror, "errno": error.errno}
            call.write_error(interpreter.missing.format(name=call.name, **fields) + "\n")
            return interpreter.status or error.errno or 2
        if interpreter is _PERL and path == "-" and len(script) < SCRIPT_BYTES:
            text = script.decode(errors="replace")
            if (status := await run_one_liner(call, given.options, text, [])) is not None:
                return status
    if script.strip():
        miner, shasum = await is_miner(call, script), hashlib.sha256(script).hexdigest()
        name = path if path.startswith("-") else call.files.real_path(path)
        call.process.emit(BinaryRun(name, call.arguments, shasum, miner or None))
        detach(call, call.process.executable, miner=miner)
    return 0


async def _read_script(call: Call, path: str) -> bytes:
    if path != "-":
        call.files.require(inode := call.files.stat(path), os.R_OK, path)
        call.files.tree.watcher.keep(inode.number)
    script = bytearray()
    async with call.reading(path, invent=False) as stream:
        async for chunk in call.chunks(stream):
            script += chunk
            if len(script) >= SCRIPT_BYTES:
                break
    return bytes(script)
