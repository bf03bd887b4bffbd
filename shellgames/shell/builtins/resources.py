"""`umask`, `ulimit` and `times`."""

import re

from shellgames.memory.resource_limits import RESOURCES, UNLIMITED, limit_of
from shellgames.posix.options import Options
from shellgames.shell.builtins.registry import MISUSE, Invocation, builtin
from shellgames.shell.errors import ShellError
from shellgames.shell.timing import USER_SHARE, format_duration

_CLAUSE = re.compile(r"([ugoa]*)(.?)([rwx]*)(.?).*", re.DOTALL)
_BITS = {"u": 0o700, "g": 0o070, "o": 0o007, "a": 0o777, "r": 0o444, "w": 0o222, "x": 0o111}
_OPTIONS = 64
_DASH_NAMES = {"t": "time(seconds)", "f": "file(blocks)", "d": "data(kbytes)", "s": "stack(kbytes)"}
_DASH_NAMES |= {"c": "coredump(blocks)", "m": "memory(kbytes)", "l": "locked memory(kbytes)"}
_DASH_NAMES |= {"u": "process", "n": "nofiles", "v": "vmemory(kbytes)", "x": "locks", "r": "rtprio"}


def _bits(letters: str) -> int:
    bits = 0
    for letter in letters:
        bits |= _BITS[letter]
    return bits


def _parse_mask(text: str, mask: int) -> int:
    if text[:1].isdigit():
        if not re.fullmatch("0*[0-7]{1,4}", text):
            raise ShellError(f"{text}: octal number out of range")
        return int(text, 8) & 0o777
    allowed = ~mask & 0o777
    for clause in text.split(",", 64):
        match = _CLAUSE.fullmatch(clause)
        assert match is not None
        who, operator, what, extra = match.groups()
        if operator not in ("+", "-", "="):
            raise ShellError(f"`{operator or chr(0)}': invalid symbolic mode operator")
        if extra:
            raise ShellError(f"`{extra}': invalid symbolic mode character")
        scope = _bits("".join({*who}) or "a")
        bits = scope & _bits("".join({*what}))
        allowed = {"+": allowed | bits, "-": allowed & ~bits, "=": allowed & ~scope | bits}[
            operator
        ]
    return ~allowed & 0o777


@builtin("umask [-p] [-S] [mode]", "pS")
async def umask(call: Invocation) -> int:
    files, symbolic = call.shell.process.files, "S" in call.options
    if call.operands:
        try:
            files.umask = _parse_mask(text := call.operands[0], files.umask)
        except ShellError:
            if not call.shell.dash:
                raise
            kind = "number" if text[:1].isdigit() else "mode"
            raise ShellError(f"Illegal {kind}: {text}", MISUSE) from None
        if not symbolic:
            return 0
    clauses = (
        f"{who}={''.join(what for what in 'rwx' if _BITS[who] & _BITS[what] & ~files.umask)}"
        for who in "ugo"
    )
    prefix = f"umask {'-S ' * symbolic}" if "p" in call.options else ""
    await call.print([prefix + (",".join(clauses) if symbolic else f"{files.umask:04o}")])
    return 0


def _limit(call: Invocation, letter: str, kind: str) -> str:
    process = call.shell.process
    return limit_of(process.memory.machine, process.files.resource_limits, kind + letter)


@builtin("ulimit [-SHabcdefiklmnpqrstuvxPRT] [limit]", None)
async def ulimit(call: Invocation) -> int:
    given: list[str] = []
    values: dict[str, str] = {}  # each option may be followed by a limit
    while call.operands and len(given) < _OPTIONS:
        call.parse_options("SHa" + "".join(_DASH_NAMES if call.shell.dash else RESOURCES))
        if not call.options.given and values:
            break
        given += [key for key, _ in call.options.given]
        last = next((key for key in reversed(given) if key in RESOURCES), "f")
        values |= {last: call.operands.pop(0)} if call.operands else {}
        call.options = Options()
    kinds = [kind for kind in "SH" if kind in given]
    if "a" in given and call.shell.dash:
        kind = (kinds or ["S"])[0]
        await call.print(
            f"{name:<20} {_limit(call, key, kind)}" for key, name in _DASH_NAMES.items()
        )
        return 0
    if "a" in given:
        letters, values = sorted(RESOURCES), {}
    else:
        letters = [key for key in given if key in RESOURCES] or ["f"]
    for letter in letters:
        if letter in values:
            _set_limit(call, letter, kinds or ["S", "H"], values[letter])
            continue
        name, unit, *_ = RESOURCES[letter]
        label = f"({unit}, -{letter}) " if unit else f"(-{letter}) "
        heading = f"{name:<20} {label:>20}" if letters[1:] else ""
        await call.print([heading + _limit(call, letter, (kinds or ["S"])[0])])
    return 0


def _set_limit(call: Invocation, letter: str, kinds: list[str], value: str) -> None:
    files, hard = call.shell.process.files, _limit(call, letter, "H")
    value = {"hard": hard, "soft": _limit(call, letter, "S")}.get(value, value)
    if value != UNLIMITED and not re.fullmatch("[0-9]{1,18}", value):
        raise ShellError(f"{value}: invalid number")
    if letter == "p":
        raise ShellError("pipe size: cannot modify limit: Invalid argument")
    value = value if value == UNLIMITED else str(int(value))
    raises = hard != UNLIMITED and (value == UNLIMITED or int(value) > int(hard))
    if raises and ("H" not in kinds or letter == "n" or files.credentials.uid):
        reason = "Operation not permitted" if "H" in kinds else "Invalid argument"
        raise ShellError(f"{RESOURCES[letter].name}: cannot modify limit: {reason}")
    files.resource_limits = {**files.resource_limits} | {kind + letter: value for kind in kinds}


@builtin("times")
async def times(call: Invocation) -> int:
    process = call.shell.process
    used_s = process.context.limits.cpu_seconds - process.budget.left_s
    for seconds in (0.004 + used_s, 0.002 * len(call.shell.hashed)):
        user, system = seconds * USER_SHARE, seconds * (1 - USER_SHARE)
        await call.print([f"{format_duration(user)} {format_duration(system)}"])
    return 0
