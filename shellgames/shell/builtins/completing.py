"""`complete`, `compopt` and `compgen`. Specifications are kept and listed; Tab ignores them."""

import shlex

from shellgames.posix import globbing
from shellgames.posix.errors import Killed
from shellgames.posix.options import Options
from shellgames.shell import Shell, special
from shellgames.shell.builtins.registry import (
    MISUSE,
    Invocation,
    Misuse,
    all_builtins,
    builtin,
    builtin_names,
    help_topics,
)
from shellgames.shell.completion import command_names, names_in
from shellgames.shell.errors import ShellError
from shellgames.shell.expansion.pathnames import expand_pathname
from shellgames.shell.limits import SNAPSHOT_CHARACTERS
from shellgames.shell.options import OPTIONS, SHOPTS
from shellgames.shell.quoting import single_quoted
from shellgames.shell.signals import SIGNAL_NAMES
from shellgames.shell.syntax.tokens import KEYWORDS
from shellgames.shell.variables import in_hash_order

_LETTERED = {"a": "alias", "b": "builtin", "c": "command", "d": "directory", "e": "export"}
_LETTERED |= {"f": "file", "g": "group", "j": "job", "k": "keyword", "s": "service"}
_LETTERED |= {"u": "user", "v": "variable"}
_UNLETTERED = ["arrayvar", "binding", "disabled", "enabled", "function", "helptopic", "hostname"]
_UNLETTERED += ["running", "setopt", "shopt", "signal", "stopped"]
_BEHAVIOURS = ["bashdefault", "default", "dirnames", "filenames", "noquote", "nosort", "nospace"]
_BEHAVIOURS += ["plusdirs"]
_LETTERS = "abcdefgjksuvo:A:G:W:F:C:X:P:S:"
_USAGE = (
    "[-o option] [-A action] [-G globpat] [-W wordlist] [-F function] [-C command] [-X filterpat]"
    " [-P prefix] [-S suffix]"
)
_WORDLESS = {"_DefaultCmD_": "-D", "_EmptycmD_": "-E", "_InitialWorD_": "-I"}  # by bash's own keys
_HASH_BUCKETS = 512
_SPECIFICATION_CHARACTERS = 16 << 10


def _actions(options: Options) -> list[str]:
    for name in [*options.all("o"), *options.all("+o")]:
        if name not in _BEHAVIOURS:
            raise ShellError(f"{name}: invalid option name", MISUSE)
    for name in options.all("A"):
        if name not in (*_LETTERED.values(), *_UNLETTERED):
            raise ShellError(f"{name}: invalid action name", MISUSE)
    named = (value if key == "A" else _LETTERED.get(key) for key, value in options.given)
    return [*dict.fromkeys(filter(None, named))]


def _specification(options: Options) -> str:
    """Write the options in the order in which bash lists them."""
    actions = _actions(options)
    words = [f"-o {name}" for name in _BEHAVIOURS if name in options.all("o")]
    words += [f"-{letter}" for letter, name in _LETTERED.items() if name in actions]
    words += [f"-A {name}" for name in _UNLETTERED if name in actions]
    words += [f"-{key} {single_quoted(options.get(key, ''))}" for key in "GWPSXC" if key in options]
    words += [f"-F {shlex.quote(options.get('F', ''))}"] * ("F" in options)
    return "".join(f"{word} " for word in words)


def _subjects(call: Invocation) -> list[str]:
    return [name for name, flag in _WORDLESS.items() if flag[1] in call.options][
        :1
    ] or call.operands


def _store(shell: Shell, name: str, specification: str) -> None:
    kept = shell.completions | {name: specification}
    size = sum(len(each) + len(text) + 64 for each, text in kept.items())
    if size > SNAPSHOT_CHARACTERS or len(specification) > _SPECIFICATION_CHARACTERS:
        raise Killed
    shell.completions = kept


@builtin(
    f"complete [-abcdefgjksuv] [-pr] [-DEI] {_USAGE} [name ...]", f"{_LETTERS}prDEI", in_dash=False
)
async def complete(call: Invocation) -> int:
    shell, options, names = call.shell, call.options, _subjects(call)
    specification = _specification(options)
    defines = options.given and not options.last_of("p", "r")
    if defines and not names:
        raise Misuse
    for name in names or in_hash_order(shell.completions, buckets=_HASH_BUCKETS):
        await shell.checkpoint()
        if defines:
            _store(shell, name, specification)
        elif name not in shell.completions:
            call.fail(f"{name}: no completion specification")
        elif "r" in options:
            shell.completions = {
                key: text for key, text in shell.completions.items() if key != name
            }
        else:
            subject = _WORDLESS.get(name) or shlex.quote(name)
            await call.print([f"complete {shell.completions[name]}{subject}"])
    return call.status


@builtin("compopt [-o|+o option] [-DEI] [name ...]", "+o:DEI", in_dash=False)
async def compopt(call: Invocation) -> int:
    shell, options = call.shell, call.options
    _actions(options)
    if not _subjects(call):
        raise ShellError("not currently executing completion function")
    for name in _subjects(call):
        await shell.checkpoint()
        if name not in shell.completions:
            call.fail(f"{name}: no completion specification")
            continue
        stored = Invocation(shell, ["complete", *shlex.split(shell.completions[name])])
        stored.parse_options(_LETTERS)
        if options.last_of("o", "+o"):
            given = [*stored.options.given, *options.given]
            kept = [
                (key, value) for key, value in given if key != "o" or value not in options.all("+o")
            ]
            _store(shell, name, _specification(Options(kept)))
        else:
            on = stored.options.all("o")
            states = " ".join(f"{'-' if each in on else '+'}o {each}" for each in _BEHAVIOURS)
            await call.print([f"compopt {states} {_WORDLESS.get(name, name)}"])
    return call.status


@builtin(f"compgen [-abcdefgjksuv] {_USAGE} [word]", _LETTERS, in_dash=False)
async def compgen(call: Invocation) -> int:
    shell, options = call.shell, call.options
    word = call.operands[0] if call.operands else ""
    names = [name for action in _actions(options) for name in _candidates(shell, action, word)]
    names += (await shell.expand.document(options.get("W", ""))).split()
    found = [name for name in names if name.startswith(word)]
    if pattern := options.get("G"):
        found += (await expand_pathname(shell, pattern))[::-1]
    unwanted = options.get("X", "")[: globbing.PATTERN_CHARACTERS]
    unwanted = unwanted.replace("&", globbing.escape(word[:256]))
    status = int(bool(options.given))
    for name in found:
        await shell.checkpoint()
        if globbing.matches(unwanted.removeprefix("!"), name) == unwanted.startswith("!"):
            await call.print([options.get("P", "") + name + options.get("S", "")])
            status = 0
    return status


def _candidates(shell: Shell, action: str, word: str) -> list[str]:
    accounts = shell.process.memory.accounts
    if action in ("file", "directory"):
        directory = word[: word.rfind("/") + 1]
        paths = [directory + name for name in names_in(shell, directory)]
        return [
            path for path in paths if action == "file" or shell.process.files.is_directory(path)
        ]
    jobs = [(job.text.partition(" ")[0], job.state.lower()) for job in shell.jobs.table]
    candidates = {
        "alias": sorted(shell.aliases),
        "arrayvar": [
            name for name, each in special.listed(shell).items() if each.elements is not None
        ],
        "builtin": [*all_builtins()],
        "command": command_names(shell) if action == "command" else [],
        "disabled": sorted(shell.disabled_builtins),
        "enabled": builtin_names(shell),
        "export": sorted(shell.variables.exported()),
        "function": sorted(shell.functions),
        "group": [group.name for group in accounts.groups()],
        "helptopic": help_topics(shell) if action == "helptopic" else [],
        "keyword": [*KEYWORDS],
        "setopt": OPTIONS,
        "shopt": SHOPTS,
        "signal": [f"SIG{name}" for name in SIGNAL_NAMES.values()],
        "user": [user.name for user in accounts.users()],
        "variable": special.set_names(shell),
    }
    return candidates.get(action, [name for name, state in jobs if action in ("job", state)])
