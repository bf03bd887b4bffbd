"""`bash` and `dash` as programs: their command lines, and where their commands come from."""

import errno
import posixpath

from shellgames.posix.errors import Failure, Unsupported
from shellgames.posix.text import decode
from shellgames.programs import recorded
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.shell import Shell, ash, history, scripts, startup, subshells
from shellgames.shell.builtins.registry import MISUSE, Misuse, all_builtins
from shellgames.shell.builtins.settings import restrict, set_letter, set_named
from shellgames.shell.commands import NOT_EXECUTABLE, NOT_FOUND, locate
from shellgames.shell.errors import ShellError
from shellgames.shell.options import SHOPTS
from shellgames.shell.reading import Reader

_LONG_FLAGS = ["debug", "debugger", "dump-po-strings", "dump-strings", "help", "init-file", "login"]
_LONG_FLAGS += ["noediting", "noprofile", "norc", "posix", "pretty-print", "rcfile", "restricted"]
_LONG_FLAGS += ["verbose", "version"]


class CommandLine:
    def __init__(self, call: Call) -> None:
        self.dash = call.program not in ("bash", "rbash")
        self.flags: dict[str, str] = {}  # the long options, and -c, -i, -l and -s
        self.settings: list[tuple[str, str, str]] = []  # a sign, a letter and the name after -o
        pending = call.arguments[::-1]
        while pending and pending[-1].startswith(("-", "+")):
            word = pending.pop()
            if word in ("-", "--"):
                break
            word = f"-{word}" if word[1:] in _LONG_FLAGS and not self.dash else word
            if word.startswith("--") and not self.dash:
                if word[2:] not in _LONG_FLAGS:
                    raise _bad_option(call, word, self.dash)
                if self.settings or {*self.flags} & {*"cilsr"}:  # long options come first
                    raise _bad_option(call, "--", self.dash)
                takes_file = word in ("--rcfile", "--init-file")
                if takes_file and not pending:
                    raise Failure(f"{word[2:]}: option requires an argument")
                self.flags["rcfile" if takes_file else word[2:]] = (
                    pending.pop() if takes_file else ""
                )
                continue
            for letter in word[1:]:
                if letter in "cilsr":
                    self.flags[letter] = ""
                else:
                    name = pending.pop() if letter in "oO" and pending else ""
                    self.settings.append((word[0], letter, name))
        self.operands = pending[::-1]

    def apply_settings(self, call: Call, shell: Shell) -> None:
        for option in ("posix", "verbose"):
            if option in self.flags:
                set_named(shell, "-", option)
        for sign, letter, name in self.settings:
            try:
                if letter in "oO" and not name:
                    continue
                if letter == "O" and name in SHOPTS:
                    (shell.shopts.add if sign == "-" else shell.shopts.discard)(name)
                elif letter == "O":
                    raise Failure(f"line 0: {name}: invalid shell option name")
                elif letter == "o":
                    set_named(shell, sign, name)
                else:
                    set_letter(shell, sign, letter)
            except Misuse:
                raise _bad_option(call, sign + letter, self.dash) from None
            except ShellError as error:
                place = "0" if self.dash else f"line 0: {call.name}"
                raise Failure(f"{place}: {error.message.removeprefix('set: ')}") from None


def _bad_option(call: Call, option: str, dash: bool) -> Failure:
    usage = (recorded.usage_hint(call) or "").rstrip("\n")
    return Failure(f"0: Illegal option {option}" if dash else f"{option}: invalid option\n{usage}")


@program("bash", "rbash", "sh", "dash", "ash", failure_status=MISUSE)
async def shell_program(call: Call) -> int:
    line = CommandLine(call)
    flags, operands = line.flags, line.operands
    if "version" in flags or "help" in flags:
        raise Unsupported
    if "c" in flags and not operands:
        raise Failure(
            "0: -c requires an argument" if line.dash else "-c: option requires an argument"
        )
    reads_input = "c" not in flags and ("s" in flags or not operands)
    at_terminal = call.stdin.is_terminal and call.stderr.is_terminal
    interactive = "i" in flags or (reads_input and at_terminal)
    name = (
        call.name if call.name.startswith("-") or not interactive else posixpath.basename(call.name)
    )
    shell = Shell(
        call.process, name, interactive=interactive, dash=line.dash, ash=call.program == "ash"
    )
    line.apply_settings(call, shell)
    for sign, letter, option in line.settings:
        if letter in "oO" and not option:
            listing = ["set", f"{sign}o"] if letter == "o" else ["shopt", *["-p"] * (sign == "+")]
            await all_builtins()[listing[0]].run(shell, listing)
    if "l" in flags or "login" in flags or call.name.startswith("-"):
        shell.shopts.add("login_shell")
    if interactive and not call.process.terminal:
        _lack_job_control(shell)
    if interactive and shell.ash:
        call.write_error(ash.greeting(call.process))
    text = None if reads_input else await _commands(shell, line)
    if reads_input:
        shell.input_flag, shell.arguments = "s", operands
    shell.first_arguments = shell.arguments

    async def work() -> int:
        await _read_start_up_files(shell, flags)
        if call.program == "rbash" or "r" in flags or "restricted" in flags:
            restrict(shell)
        return await (Reader(shell).run() if text is None else shell.execute(text))

    return await (startup.live_interactively if interactive else subshells.live)(shell, work)


def _lack_job_control(shell: Shell) -> None:
    shell.options.discard("monitor")
    if shell.dash:
        shell.warn("can't access tty; job control turned off")
    else:
        reason = "Inappropriate ioctl for device"
        shell.warn(f"cannot set terminal process group ({shell.process.group}): {reason}")
        shell.warn("no job control in this shell")


async def _commands(shell: Shell, line: CommandLine) -> str:
    """Return the text of `-c` or of the script, and set the parameters that go with it."""
    first, *rest = line.operands
    if "c" in line.flags:
        shell.input_flag = "c"
        shell.name, *shell.arguments = rest or [shell.name]
        if not shell.dash:
            shell.variables.set("BASH_EXECUTION_STRING", first)
        return first
    path = (
        first if shell.process.files.probe(first) or shell.dash else locate(shell, first) or first
    )
    try:
        content = await scripts.read_script(shell, path)
    except OSError as error:
        raise _unreadable(shell, path, error) from None
    shell.name, shell.script, shell.arguments = first, path, rest
    return decode(content)


def _unreadable(shell: Shell, path: str, error: OSError) -> Failure:
    if shell.dash:
        if error.errno == errno.EISDIR:
            return Failure("", 0)
        if error.errno == errno.ENOEXEC:
            shell.write_error(f'{path}: 1: Syntax error: "(" unexpected\n')
            return Failure("")
        if shell.ash:
            return Failure(f"can't open '{path}': {error.strerror}")
        reason = "No such file" if error.errno == errno.ENOENT else error.strerror
        return Failure(f"0: cannot open {path}: {reason}")
    if error.errno not in (errno.ENOEXEC, errno.EISDIR):
        status = NOT_FOUND if error.errno == errno.ENOENT else NOT_EXECUTABLE
        return Failure(f"{path}: {error.strerror}", status)
    reason = "cannot execute binary file" if error.errno == errno.ENOEXEC else error.strerror
    shell.write_error(f"{path}: {path}: {reason}\n")
    return Failure("", NOT_EXECUTABLE)


async def _read_start_up_files(shell: Shell, flags: dict[str, str]) -> None:
    if "login_shell" in shell.shopts:
        if "noprofile" not in flags:
            await startup.read_profile(shell)
    elif shell.interactive and not shell.dash and "norc" not in flags:
        await startup.read_rc_files(shell, flags.get("rcfile", "~/.bashrc"))
    if shell.interactive and shell.dash:
        await startup.read_environment_file(shell, "ENV")
    elif shell.interactive:
        history.load(shell)
    elif not shell.dash:
        await startup.read_environment_file(shell)
    shell.status = 0
