"""`bind`. Changes are kept and listed, but the line editor's keys are fixed.

`Shell.bindings` maps "key SEQUENCE" to a function, a quoted macro or "", "run SEQUENCE" to a
shell command, and "set NAME" to a value.
"""

import re

from shellgames.posix.errors import Killed
from shellgames.shell import Shell
from shellgames.shell.builtins.registry import Invocation, builtin
from shellgames.shell.errors import ShellError
from shellgames.shell.keymap import FUNCTIONS, KEYMAPS, SETTINGS, default_keys

_BINDING = re.compile(r'\s*"((?:[^"\\]|\\.)*+)"\s*:\s*(.*)')
_SYNONYMS = ("insert-last-argument", "yank-last-arg")
_CHANGES = 256
_LINE_CHARACTERS = 1024


def _changed(shell: Shell, kind: str) -> dict[str, str]:
    return {key[4:]: value for key, value in shell.bindings.items() if key.startswith(kind)}


def _change(shell: Shell, kind: str, name: str, value: str) -> None:
    if len(shell.bindings) >= _CHANGES or len(name) + len(value) > _LINE_CHARACTERS:
        raise Killed
    shell.bindings = shell.bindings | {f"{kind} {name}": value}


def _keys(shell: Shell) -> dict[str, str]:
    return default_keys() | _changed(shell, "key")


def _keys_of(shell: Shell, function: str) -> list[str]:
    if function not in FUNCTIONS:
        raise ShellError(f"`{function}': unknown function name")
    names = _SYNONYMS if function in _SYNONYMS else (function,)
    return [key for key, bound in _keys(shell).items() if bound in names]


def _enumerated(keys: list[str]) -> str:
    return ", ".join(f'"{key}"' for key in keys[:5]) + (", ..." if keys[5:] else ".")


def _listing(shell: Shell, letter: str) -> list[str]:
    if letter in "vV":
        form = "set {} {}" if letter == "v" else "{} is set to `{}'"
        return [form.format(*item) for item in (SETTINGS | _changed(shell, "set")).items()]
    if letter in "sS":
        form = '"{}": "{}"' if letter == "s" else "{} outputs {}"
        return [form.format(key, text[1:-1]) for key, text in _keys(shell).items() if '"' in text]
    if letter == "X":
        return [f'"{key}": "{text}"' for key, text in _changed(shell, "run").items()]
    if letter == "l":
        return [*FUNCTIONS]
    lines = [""]
    for name in FUNCTIONS:
        keys = _keys_of(shell, name)
        if letter == "p":
            lines += [f'"{key}": {name}' for key in keys] or [f"# {name} (not bound)"]
        else:
            found = f"can be found on {_enumerated(keys)}" if keys else "is not bound to any keys"
            lines.append(f"{name} {found}")
    return lines


@builtin(
    "bind [-lpsvPSVX] [-m keymap] [-f filename] [-q name] [-u name] [-r keyseq]"
    " [-x keyseq:shell-command] [keyseq:readline-function or readline-command]",
    "lpsvPSVXm:f:q:u:r:x:",
    in_dash=False,
)
async def bind(call: Invocation) -> int:
    shell, options = call.shell, call.options
    if not shell.interactive:
        call.fail("warning: line editing not enabled", 0)
    if (keymap := options.get("m", "emacs")) not in KEYMAPS:
        raise ShellError(f"`{keymap}': invalid keymap name")
    for letter in "lpPsSvVX":
        await call.print(_listing(shell, letter) if letter in options else ())
    if (path := options.get("f")) and not shell.process.files.probe(path):
        raise ShellError(f"{path}: cannot read: No such file or directory")
    if name := options.get("q"):
        keys = _keys_of(shell, name)
        found = f"can be invoked via {_enumerated(keys)}" if keys else "is not bound to any keys."
        await call.print([f"{name} {found}"])
        call.status = int(not keys)
    unbound = _keys_of(shell, options.get("u", "")) if "u" in options else []
    for key in [*unbound, *options.all("r")]:
        _change(shell, "key", key, "")
    if (text := options.get("x")) is not None:
        if not (match := _BINDING.fullmatch(text)):
            raise ShellError(f"{text}: first non-whitespace character is not `\"'")
        _change(shell, "key", match[1], "")
        _change(shell, "run", match[1], match[2].strip("\"'"))
    for line in call.operands:
        await shell.checkpoint()
        if match := _BINDING.fullmatch(line):
            _change(shell, "key", match[1], match[2])
        elif (words := line.split(None, 2))[2:] and words[0] == "set" and words[1] in SETTINGS:
            _change(shell, "set", words[1], words[2])
    return call.status
