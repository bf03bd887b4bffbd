"""`bind`. Changes are kept and listed, but the line editor's keys are fixed.

`Shell.bindings` maps "KEYMAP SEQUENCE" to a function, a quoted macro, a shell command after `!`, or
"" for nothing. It maps "set NAME" to a value.
"""

import re

from shellgames.posix.errors import Killed
from shellgames.posix.text import decode
from shellgames.shell import Shell
from shellgames.shell.builtins.registry import Invocation, builtin
from shellgames.shell.builtins.settings import set_named
from shellgames.shell.errors import ShellError
from shellgames.shell.keymap import FUNCTIONS, KEYMAPS, SETTINGS, default_keys, key_named, key_order

_QUOTED = r'\s*"((?:[^"\\]|\\.)*+)"'
_BINDING = re.compile(rf"(?:{_QUOTED}|\s*([^\s:\"]+))\s*:\s*(.*)")
_SYNONYMS = ("insert-last-argument", "yank-last-arg")
_CHANGES = 256
_LINE_CHARACTERS = 1024
_FILE_BYTES = 64 << 10


def _changed(shell: Shell, kind: str) -> dict[str, str]:
    entries = ((*key.split(" ", 1), value) for key, value in shell.bindings.items())
    return {name: value for each, name, value in entries if each == kind}


def _change(shell: Shell, kind: str, name: str, value: str) -> None:
    if len(shell.bindings) >= _CHANGES or len(name) + len(value) > _LINE_CHARACTERS:
        raise Killed
    shell.bindings = shell.bindings | {f"{kind} {name}": value}


def _settings(shell: Shell) -> dict[str, str]:
    vi = {"editing-mode": "vi", "keymap": "vi-insert"} if "vi" in shell.options else {}
    return SETTINGS | _changed(shell, "set") | vi


class _Keymap:
    def __init__(self, shell: Shell, name: str) -> None:
        self._shell = shell
        self._name, self._prefix = KEYMAPS[name]

    def bindings(self) -> dict[str, str]:
        every = default_keys(self._name) | _changed(self._shell, self._name)
        inside = (key for key in every if key.startswith(self._prefix) and key != self._prefix)
        return {key.removeprefix(self._prefix): every[key] for key in inside}

    def bind(self, key: str, target: str) -> None:
        _change(self._shell, self._name, self._prefix + key, target)

    def keys_of(self, function: str) -> list[str]:
        if function not in FUNCTIONS:
            raise ShellError(f"`{function}': unknown function name")
        return _keys_in(self.bindings(), function)

    def obey(self, line: str) -> None:
        """Follow one line of an inputrc file."""
        words = line.split()
        if words[:1] == ["set"] and words[1:]:
            self._set(words[1].lower(), "".join(words[2:3]))
        elif match := _BINDING.fullmatch(line[:_LINE_CHARACTERS]):
            target = match[3].strip()
            target = f'"{target[1:-1]}"' if target.startswith("'") else target
            known = target.startswith('"') or target in FUNCTIONS
            self.bind(match[1] or key_named(match[2] or ""), target if known else "")
        elif words and words[0][0] not in "#$":
            self._shell.write_error(f"readline: {line}: no key sequence terminator\n")

    def _set(self, name: str, value: str) -> None:
        if name not in SETTINGS:
            self._shell.write_error(f"readline: {name}: unknown variable name\n")
        elif name == "editing-mode":
            if value in ("vi", "emacs"):
                set_named(self._shell, "-", value)
        elif SETTINGS[name] in ("on", "off"):
            _change(self._shell, "set", name, "on" if value.lower() in ("on", "1", "") else "off")
        else:
            _change(self._shell, "set", name, value)

    def listing(self, letter: str) -> list[str]:
        bindings = self.bindings()
        if letter in "vV":
            form = "set {} {}" if letter == "v" else "{} is set to `{}'"
            return [form.format(*item) for item in _settings(self._shell).items()]
        if letter in "sS":
            form = '"{}": "{}"' if letter == "s" else "{} outputs {}"
            return [
                form.format(key, text[1:-1]) for key, text in bindings.items() if text[:1] == '"'
            ]
        if letter == "X":
            return [f'"{key}": "{text[1:]}"' for key, text in bindings.items() if text[:1] == "!"]
        if letter == "l":
            return [*FUNCTIONS]
        lines = [""]
        for name in FUNCTIONS:
            keys = _keys_in(bindings, name)
            if letter == "p":
                lines += [f'"{key}": {name}' for key in keys] or [f"# {name} (not bound)"]
            else:
                found = f"can be found on {_listed(keys)}" if keys else "is not bound to any keys"
                lines.append(f"{name} {found}")
        return lines


def _keys_in(bindings: dict[str, str], function: str) -> list[str]:
    names = _SYNONYMS if function in _SYNONYMS else (function,)
    return sorted((key for key, bound in bindings.items() if bound in names), key=key_order)


def _listed(keys: list[str]) -> str:
    return ", ".join(f'"{key}"' for key in keys[:5]) + (", ..." if keys[5:] else ".")


@builtin(
    "bind [-lpsvPSVX] [-m keymap] [-f filename] [-q name] [-u name] [-r keyseq]"
    " [-x keyseq:shell-command] [keyseq:readline-function or readline-command]",
    None,
    in_dash=False,
)
async def bind(call: Invocation) -> int:
    shell = call.shell
    if not shell.options & {"emacs", "vi"}:
        call.fail("warning: line editing not enabled", 0)
    call.parse_options("lpsvPSVXm:f:q:u:r:x:")
    options, lines = call.options, call.operands
    if (name := options.get("m", _settings(shell)["keymap"])) not in KEYMAPS:
        raise ShellError(f"`{name}': invalid keymap name")
    keymap = _Keymap(shell, name)
    for letter in "lpPsSvVX":
        await call.print(keymap.listing(letter) if letter in options else ())
    if path := options.get("f"):
        try:
            lines = decode(shell.process.files.read(path)[:_FILE_BYTES]).splitlines() + lines
        except OSError as error:
            raise ShellError(f"{path}: cannot read: {error.strerror}") from None
    if name := options.get("q", ""):
        keys = keymap.keys_of(name)
        found = f"can be invoked via {_listed(keys)}" if keys else "is not bound to any keys."
        await call.print([f"{name} {found}"])
        call.status = int(not keys)
    unbound = keymap.keys_of(options.get("u", "")) if "u" in options else []
    for key in [*unbound, *options.all("r")]:
        keymap.bind(key, "")
    if (text := options.get("x")) is not None:
        if not re.match(_QUOTED, text):
            raise ShellError(f"{text}: first non-whitespace character is not `\"'")
        if not (match := _BINDING.fullmatch(text)):
            raise ShellError(f"{text}: missing colon separator")
        keymap.bind(match[1], "!" + match[3].strip("\"'"))
    for line in lines:
        await shell.checkpoint()
        keymap.obey(line)
    return call.status
