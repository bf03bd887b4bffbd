"""`complete`, `compopt` and `compgen`. Specifications are kept and listed; Tab ignores them."""

import os
import re
import shlex

from shellgames.posix import globbing
from shellgames.posix.errors import Killed
from shellgames.posix.options import Options
from shellgames.posix.text import decode
from shellgames.shell import Shell, keymap, special, subshells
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
from shellgames.shell.errors import ParseError, ShellError
from shellgames.shell.expansion.chunks import DEFAULT_IFS
from shellgames.shell.expansion.pathnames import expand_pathname
from shellgames.shell.limits import FIELDS, SNAPSHOT_CHARACTERS
from shellgames.shell.options import OPTIONS, SHOPTS
from shellgames.shell.quoting import single_quoted
from shellgames.shell.signals import SIGNAL_NAMES
from shellgames.shell.syntax.parser import Parser
from shellgames.shell.syntax.tokens import KEYWORDS
from shellgames.shell.syntax.tree import Text
from shellgames.shell.syntax.words import make_word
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
_EXPANDS = re.compile(r"""[\\'"$`{]""")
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
    defines = bool(options.given or names) and not options.last_of("p", "r")
    if (function := options.get("F")) and any(each in function for each in " \t\n;&|<>()"):
        raise ShellError(f"`{function}': not a valid identifier", MISUSE)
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
    names += await _listed_words(shell, options.get("W", ""))
    found = [name for name in names if name.startswith(word)]
    if pattern := options.get("G"):
        found += (await expand_pathname(shell, pattern))[::-1]
    found += await _generated(call, word)
    unwanted = options.get("X", "")[: globbing.PATTERN_CHARACTERS]
    unwanted = unwanted.replace("&", globbing.escape(word[:256]))
    extended = "extglob" in shell.shopts
    negated = unwanted.startswith("!") and not (extended and unwanted.startswith("!("))
    status = 1
    for name in found:
        await shell.checkpoint()
        if not unwanted or globbing.matches(unwanted[negated:], name, extended=extended) == negated:
            await call.print([options.get("P", "") + name + options.get("S", "")])
            status = 0
    behaviours, more = options.all("o"), []
    if "plusdirs" in behaviours or (status and "dirnames" in behaviours):
        more = _candidates(shell, "directory", word)
    elif status and "default" in behaviours:
        more = _candidates(shell, "file", word)
    await call.print(more := [name for name in more if name.startswith(word)])
    return int(status and not more and bool(options.given))


async def _listed_words(shell: Shell, text: str) -> list[str]:
    """Split at IFS, and then expand each word but for pathnames."""
    if shell.ifs == DEFAULT_IFS and not _EXPANDS.search(text):
        return text.split(None, FIELDS)
    parser, words = Parser(text, shell.dialect), []
    ends = "".join(sorted(set(shell.ifs[:8]) - set("\\'\"$`")))
    while parser.position < len(text):
        start = parser.position
        try:
            parts = parser.parts(ends)
        except ParseError:
            parts, parser.position = [Text(text[start:], True)], len(text)
        words += [make_word(parts, text[start : parser.position])] if parts else []
        parser.position += 1
    globs = "noglob" not in shell.options
    shell.options.add("noglob")
    try:
        return await shell.expand.fields(words)
    finally:
        shell.options -= {"noglob"} if globs else set()


async def _generated(call: Invocation, word: str) -> list[str]:
    """Return what the function of `-F` and the command of `-C` offer."""
    shell, found = call.shell, []
    arguments = f"compgen {single_quoted(word)} ''"
    for letter in "FC":
        if letter in call.options:
            call.fail(f"warning: -{letter} option may not work as you expect", 0)
    if function := call.options.get("F"):
        if function not in shell.functions:
            shell.warn(f"completion: function `{function}' not found")
            return []
        settings = "COMP_LINE= COMP_POINT=0 COMP_CWORD=-1"
        await shell.run_text(f"{settings} {single_quoted(function)} {arguments}", "compgen")
        found += reply.values() if (reply := shell.variables.find("COMPREPLY")) else []
        shell.variables.unset("COMPREPLY")
    if command := call.options.get("C"):
        found += (await subshells.capture(shell, f"{command} {arguments}")).splitlines()
    return found


def _names_in_table(shell: Shell, path: str, columns: slice) -> list[str]:
    try:
        lines = decode(shell.process.files.read(path)[:SNAPSHOT_CHARACTERS]).splitlines()
    except OSError:
        return []
    return [name for line in lines for name in line.partition("#")[0].split()[columns]]


def _candidates(shell: Shell, action: str, word: str) -> list[str]:
    accounts = shell.process.memory.accounts
    if action in ("file", "directory"):
        directory = word[: word.rfind("/") + 1]
        place = re.sub("^~(?=/)", lambda _: shell.variables.get("HOME") or "", directory)
        dots = [".", ".."] if word[len(directory) :] else []
        return [
            directory + name
            for name in dots + names_in(shell, place)
            if action == "file" or shell.process.files.is_directory(place + name)
        ]
    if action == "command" and "/" in word:
        paths = _candidates(shell, "file", word)
        return [path for path in paths if shell.process.files.access(path, os.X_OK)]
    if action == "hostname":
        return _names_in_table(shell, "/etc/hosts", slice(1, None))
    if action == "service":
        return _names_in_table(shell, "/etc/services", slice(1))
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
        "binding": keymap.FUNCTIONS,
        "signal": ["EXIT", *(f"SIG{n}" for n in SIGNAL_NAMES.values()), "DEBUG", "ERR", "RETURN"],
        "user": [user.name for user in accounts.users()],
        "variable": special.set_names(shell),
    }
    return candidates.get(action, [name for name, state in jobs if action in ("job", state)])
