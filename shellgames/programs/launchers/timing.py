"""sleep, timeout and watch."""

import asyncio
import re
import signal
import time

from shellgames.kernel.process import Signalled
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.launchers.launch import OWN_FAILURE, not_started, output_of
from shellgames.programs.registry import program

TIMED_OUT = 124
FOREVER_S = 1e9
SCREEN_BYTES = 1 << 16
SHORTEST_WATCH_S = 0.1
_INTERVAL = re.compile(
    r"\s*\+?((?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))([smhd]?)"
)
_UNITS_S = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def interval(text: str) -> float | None:
    """Read a time such as `1.5m` as seconds."""
    match = _INTERVAL.fullmatch(text)
    return min(float(match[1]) * _UNITS_S[match[2]], FOREVER_S) if match else None


@program("sleep", options="")
async def sleep(call: Call) -> int:
    if not call.operands:
        raise UsageError("missing operand")
    total_s = 0.0
    for text in call.operands:
        if (seconds := interval(text)) is None:
            call.fail(f"invalid time interval {curly(text)}")
        total_s += seconds or 0
    if call.status:
        raise UsageError("")
    await asyncio.sleep(total_s)
    return 0


def _duration(text: str) -> float:
    if (seconds := interval(text)) is None:
        raise UsageError(f"invalid time interval {curly(text)}")
    return seconds


def _signal(text: str) -> signal.Signals:
    try:
        if text.isdecimal():
            return signal.Signals(int(text[:9]) & 0x7F)
        return signal.Signals["SIG" + text.upper().removeprefix("SIG")]
    except (KeyError, ValueError):
        raise UsageError(f"{curly(text)}: invalid signal") from None


@program(
    "timeout",
    options="+k|kill-after= s|signal= v|verbose foreground preserve-status",
    failure_status=OWN_FAILURE,
)
async def timeout(call: Call) -> int:
    first, grace_s = _signal(call.options.get("s", "TERM")), _duration(call.options.get("k", "0"))
    if len(call.operands) < 2:
        raise UsageError("")
    limit_s, argv = _duration(call.operands[0]), call.operands[1:]
    sent: list[int] = []
    timers: list[asyncio.TimerHandle] = []

    def send(number: signal.Signals) -> None:
        if "v" in call.options:
            call.warn(f"sending signal {number.name[3:]} to command {curly(argv[0])}")
        sent.append(number)
        call.process.context.signal_group(child.group, number)

    try:
        path = call.process.locate(argv[0])
        child = call.process.fork()
        child.group = child.pid
        if limit_s:
            later = asyncio.get_running_loop().call_later
            timers.append(later(limit_s, send, first))
            if grace_s:
                timers.append(later(limit_s + grace_s, send, signal.SIGKILL))
        status = await child.supervise(lambda: child.execute(path, argv))
    except OSError as error:
        raise not_started(error, f"failed to run command {curly(argv[0])}") from None
    finally:
        for timer in timers:
            timer.cancel()
    if signal.SIGKILL in sent:  # it is in the group that it kills
        return Signalled(128 + signal.SIGKILL)
    if sent:
        return int(status) if "preserve-status" in call.options else TIMED_OUT
    return status


@program(
    "watch",
    options="+n|interval= t|no-title x|exec e|errexit g|chgexit d|differences=? c|color b|beep "
    "p|precise w|no-wrap",
    lacks="q|equexit= h v",
)
async def watch(call: Call) -> int:
    if not call.operands:
        raise UsageError("")
    text = call.options.get("n", "2")
    if (pause_s := interval(text)) is None:
        raise Failure(f"failed to parse argument: '{text}': Invalid argument")
    terminal = call.process.terminal
    if terminal is None or not call.environ.get("TERM"):
        call.write_error("Error opening terminal: unknown.\n")
        return 1
    await call.write(f"\x1b[?1049h\x1b[22;0;0t\x1b[1;{terminal.rows}r\x1b(B\x1b[m\x1b[4l\x1b[?7h")
    try:
        return await _watch(call, max(pause_s, SHORTEST_WATCH_S), terminal.rows, terminal.columns)
    finally:
        call.write_error(f"\x1b[{terminal.rows};1H\x1b[?1049l\x1b[23;0;0t\r\x1b[?1l\x1b>")


async def _watch(call: Call, pause_s: float, rows: int, columns: int) -> int:
    command = " ".join(call.operands)
    argv = call.operands if "x" in call.options else ["sh", "-c", command]
    before = None
    while True:
        status, output = await output_of(call, argv)
        lines = decode(output[:SCREEN_BYTES]).expandtabs().splitlines()
        if "t" not in call.options:
            right = f"{call.memory.machine.hostname}: {time.asctime(time.gmtime())}"
            room = max(0, columns - len(right))
            lines[:0] = [f"Every {pause_s:.1f}s: {command}"[:room].ljust(room) + right, ""]
        await call.write("\x1b[H\x1b[2J" + "\n".join(line[:columns] for line in lines[:rows]))
        if status and "e" in call.options:
            return 8
        if "g" in call.options and before not in (None, output):
            return 0
        before = output
        await asyncio.sleep(pause_s)
