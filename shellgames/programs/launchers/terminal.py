"""tty, stty, clear, reset, tput and script. Every terminal is taken for an xterm."""

import os
import re
import textwrap
import time

from shellgames.kernel.terminal import Terminal
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.launchers.launch import output_of
from shellgames.programs.registry import program

_CONTROL_KEYS = (
    "intr = ^C; quit = ^\\; erase = ^?; kill = ^U; eof = ^D; eol = <undef>; eol2 = <undef>; "
    "swtch = <undef>; start = ^Q; stop = ^S; susp = ^Z; rprnt = ^R; werase = ^W; lnext = ^V; "
    "discard = ^O; min = 1; time = 0;"
)
_MODES = (
    "-parenb -parodd -cmspar cs8 -hupcl -cstopb cread -clocal -crtscts",
    "-ignbrk -brkint -ignpar -parmrk -inpck -istrip -inlcr -igncr icrnl ixon -ixoff -iuclc -ixany "
    "-imaxbel -iutf8",
    "opost -olcuc -ocrnl onlcr -onocr -onlret -ofill -ofdel nl0 cr0 tab0 bs0 vt0 ff0",
    "isig icanon iexten echo echoe echok -echonl -noflsh -xcase -tostop -echoprt echoctl echoke "
    "-flusho -extproc",
)
_SAVED_MODES = "500:5:bf:8a3b:3:1c:7f:15:4:0:1:0:11:13:1a:0:12:f:17:16" + ":0" * 16
_SWITCHES = {word.lstrip("-") for line in _MODES for word in line.split()}
_SWITCHES |= {"raw", "cooked", "sane", "cbreak", "ctlecho", "tabs", "nl"}
_TAKE_A_VALUE = {*re.findall(r"(\w+) =", _CONTROL_KEYS), "rows", "cols", "columns", "line"}
_CLEAR = "\x1b[H\x1b[2J"
_CLEAR_SCROLLBACK = "\x1b[3J"
_RESET = "\x1bc\x1b[!p\x1b[?3;4l\x1b[4l\x1b>\x1b[?69l"
_CAPABILITIES = {
    "bold": "\x1b[1m", "dim": "\x1b[2m", "sitm": "\x1b[3m", "ritm": "\x1b[23m", "smul": "\x1b[4m",
    "rmul": "\x1b[24m", "blink": "\x1b[5m", "rev": "\x1b[7m", "smso": "\x1b[7m", "rmso": "\x1b[27m",
    "invis": "\x1b[8m", "sgr0": "\x1b(B\x1b[m", "op": "\x1b[39;49m", "civis": "\x1b[?25l",
    "cnorm": "\x1b[?12l\x1b[?25h", "el": "\x1b[K", "el1": "\x1b[1K", "ed": "\x1b[J", "sc": "\x1b7",
    "rc": "\x1b8", "home": "\x1b[H", "cuu1": "\x1b[A", "cuf1": "\x1b[C", "cub1": "\b", "cud1": "\n",
    "cr": "\r", "bel": "\a", "smam": "\x1b[?7h", "rmam": "\x1b[?7l", "reset": _RESET,
    "smcup": "\x1b[?1049h\x1b[22;0;0t", "rmcup": "\x1b[?1049l\x1b[23;0;0t",
    "init": _RESET.removeprefix("\x1bc"), "clear": _CLEAR + _CLEAR_SCROLLBACK,
    "longname": "xterm terminal emulator (X Window System)",
}  # fmt: skip
_MOVES = {"cuu": "A", "cud": "B", "cuf": "C", "cub": "D", "il": "L", "dl": "M", "ech": "X"}


@program("tty", options="s|silent|quiet", failure_status=2)
async def tty(call: Call) -> int:
    if call.operands:
        raise UsageError(f"extra operand {curly(call.operands[0])}")
    terminal = call.stdin if isinstance(call.stdin, Terminal) else None
    if "s" not in call.options:
        await call.print(f"/dev/{terminal.name}" if terminal else "not a tty")
    return 0 if terminal else 1


@program("mesg", options="v|verbose", failure_status=2)
async def mesg(call: Call) -> int:
    """Root's .profile runs this, and a login should cost neither a sandbox nor a model's answer."""
    if not any(each.is_terminal for each in (call.stdin, call.stdout, call.stderr)):
        return 2
    if not call.operands:
        await call.print("is n")
    return 0 if call.operands[:1] == ["y"] else 1


@program("clear_console")
async def clear_console(call: Call) -> int:
    """Likewise .bash_logout. It acts only on a virtual console."""
    if "-q" not in call.arguments:
        call.warn("terminal is not a console")
    return 1


@program("stty")
async def stty(call: Call) -> int:
    terminal = call.stdin
    if not isinstance(terminal, Terminal):
        raise Failure("'standard input': Inappropriate ioctl for device")
    if not call.arguments:
        await call.print("speed 38400 baud; line = 0;", "-brkint -imaxbel")
    words = iter(call.arguments)
    for word in words:
        if word in _TAKE_A_VALUE:
            _set_value(terminal, word, next(words, None))
        elif word in ("echo", "-echo", "sane", _SAVED_MODES):
            terminal.echo = word != "-echo"
        elif report := _stty_report(terminal, word):
            await call.print(*report)
        elif word.removeprefix("-") not in _SWITCHES and not word.isdecimal():
            raise UsageError(f"invalid argument {curly(word)}")
    return 0


def _set_value(terminal: Terminal, name: str, value: str | None) -> None:
    if value is None:
        raise UsageError(f"missing argument to {curly(name)}")
    if name in ("rows", "cols", "columns"):
        if not re.fullmatch(r"\d{1,4}", value):
            raise Failure(f"invalid integer argument: {curly(value)}")
        setattr(terminal, "rows" if name == "rows" else "columns", int(value))


def _stty_report(terminal: Terminal, word: str) -> list[str]:
    if word in ("-a", "--all"):
        size = f"speed 38400 baud; rows {terminal.rows}; columns {terminal.columns}; line = 0;"
        modes = [line if terminal.echo else line.replace(" echo ", " -echo ") for line in _MODES]
        width = max(terminal.columns, 20)
        return [
            piece.replace("\0", " ")
            for line in (size, _CONTROL_KEYS.replace(" = ", "\0=\0"), *modes)
            for piece in textwrap.wrap(line, width, break_on_hyphens=False)
        ]
    reports = {"size": f"{terminal.rows} {terminal.columns}", "speed": "38400", "-g": _SAVED_MODES}
    return [reports[word]] if word in reports else []


@program("clear", "reset")
async def clear(call: Call) -> int:
    if not call.environ.get("TERM"):
        unset = "TERM" not in call.environ
        problem = "TERM environment variable not set." if unset else "'': unknown terminal type."
        call.write_error(f"{problem}\n")
        return 1
    if call.program == "reset":
        if call.process.terminal:
            call.process.terminal.echo = True
        call.write_error(_RESET)
    else:
        await call.write(_CLEAR + _CLEAR_SCROLLBACK * ("-x" not in call.arguments))
    return 0


@program("tput", options="+T= x", lacks="S V", failure_status=2, hint="")
async def tput(call: Call) -> int:
    kind = call.options.get("T") or call.environ.get("TERM")
    if not kind:
        raise Failure("No value for $TERM and no -T specified")
    if not call.operands:
        call.write_error("Usage: tput [options] [command]\n")
        return 2
    name, *words = call.operands
    numbers = [int(word) if re.fullmatch(r"\d{1,9}", word) else 0 for word in [*words, "", ""]]
    terminal, colors = call.process.terminal, 256 if "256" in kind else 8
    sizes = {"cols": terminal.columns if terminal else 80, "colors": colors, "it": 8}
    sizes["lines"] = terminal.rows if terminal else 24
    if name in sizes:
        await call.print(str(sizes[name]))
    elif name in ("setaf", "setab"):
        await call.write(_color(3 if name == "setaf" else 4, numbers[0], colors))
    elif name == "cup":
        await call.write(f"\x1b[{numbers[0] + 1};{numbers[1] + 1}H")
    elif name in _MOVES:
        await call.write(f"\x1b[{numbers[0]}{_MOVES[name]}")
    elif name in _CAPABILITIES:
        await call.write(_CAPABILITIES[name])
    else:
        raise Failure(f"unknown terminfo capability '{name}'", 4)
    return 0


def _color(layer: int, number: int, colors: int) -> str:
    if number < 8 or colors == 8:
        return f"\x1b[{layer}{number}m"
    return f"\x1b[{layer + 6}{number - 8}m" if number < 16 else f"\x1b[{layer}8;5;{number}m"


@program("script", options="c|command= q|quiet a|append e|return f|flush", lacks="t=? T= O= h V")
async def script(call: Call) -> int:
    path, command = (call.operands or ["typescript"])[0], call.options.get("c")
    try:
        flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if "a" in call.options else os.O_TRUNC)
        call.files.open(path, flags)
    except OSError as error:
        raise Failure(f"cannot open {path}: {error.strerror}") from None
    if "q" not in call.options:
        await call.print(f"Script started, output log file is '{path}'.")
    heading = f"Script started on {_now()} [{_script_details(call, command)}]\n"
    shell = call.environ.get("SHELL", "/bin/sh")
    # A shell that is talked to keeps the terminal, so its output is not in the log.
    if command is None or re.fullmatch(r"(/usr)?(/bin/)?(ba)?sh( -i)?", command):
        status, output = int(await call.process.run([shell, "-i"])), b""
    else:
        status, output = await output_of(call, [shell, "-c", command])
    output = output.replace(b"\n", b"\r\n")
    await call.write(output)
    footer = f'\nScript done on {_now()} [COMMAND_EXIT_CODE="{status}"]\n'
    call.files.write(path, encode(heading) + output + encode(footer), append=True)
    if "q" not in call.options:
        await call.print("Script done.")
    return status if "e" in call.options else 0


def _now() -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S+00:00", time.gmtime())


def _script_details(call: Call, command: str | None) -> str:
    details = [f'COMMAND="{command}"'] if command else []
    if terminal := call.process.terminal:
        details.append(
            f'TERM="{call.environ.get("TERM", "")}" TTY="/dev/{terminal.name}" '
            f'COLUMNS="{terminal.columns}" LINES="{terminal.rows}"'
        )
    return " ".join(details if terminal else [*details, "<not executed on terminal>"])
