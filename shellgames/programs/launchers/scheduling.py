"""nice, renice, ionice and taskset. Niceness is remembered; nothing is really scheduled."""

import re

from shellgames.kernel.processes import process_table
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.options import Grammar
from shellgames.posix.quoting import curly
from shellgames.programs.call import Call
from shellgames.programs.launchers.launch import OWN_FAILURE, become
from shellgames.programs.registry import program

NICEST, LEAST_NICE = 19, -20
_NICE = Grammar("+n|adjustment=")
_INTEGER = re.compile(r"[-+]?\d{1,9}")


def _clamped(niceness: int) -> int:
    return min(max(niceness, LEAST_NICE), NICEST)


@program("nice", failure_status=OWN_FAILURE)
async def nice(call: Call) -> int:
    words, process = call.arguments, call.process
    if words and re.fullmatch(r"-[-+]?\d+", words[0]):
        words = ["-n", words[0][1:], *words[1:]]
    options, argv = _NICE.parse(words)
    if not _INTEGER.fullmatch(step := options.get("n", "10")):
        raise Failure(f"invalid adjustment {curly(step)}")
    if not argv:
        if "n" in options:
            raise UsageError("a command must be given with an adjustment")
        await call.print(str(process.niceness))
        return 0
    if int(step) < 0 and call.files.credentials.uid:
        call.warn("cannot set niceness: Permission denied")
    else:
        process.niceness = _clamped(process.niceness + int(step))
    return await become(call, argv, curly(argv[0]))


@program("renice", short_name=True)
async def renice(call: Call) -> int:
    words = [word for word in call.arguments if word not in ("-n", "--priority", "-p", "--pid")]
    if len(words) < 2:
        raise UsageError("not enough arguments")
    if not _INTEGER.fullmatch(words[0]):
        raise UsageError(f"invalid priority '{words[0]}'")
    wanted, tasks = _clamped(int(words[0])), process_table(call.process)
    for word in words[1:]:
        if not _INTEGER.fullmatch(word):
            call.fail(f"bad process ID value: {word}")
            continue
        live, uid = call.process.context.running.get(int(word)), call.files.credentials.uid
        before = live.niceness if live else 0
        if (task := tasks.get(int(word))) is None:
            call.fail(f"failed to get priority for {word} (process ID): No such process")
        elif uid and (task.uid != uid or wanted < before):
            reason = "Permission denied" if task.uid == uid else "Operation not permitted"
            call.fail(f"failed to set priority for {word} (process ID): {reason}")
        else:
            if live:
                live.niceness = wanted
            await call.print(f"{word} (process ID) old priority {before}, new priority {wanted}")
    return call.status


@program(
    "ionice", options="+c|class= n|classdata= p|pid= t|ignore", lacks="h V P= u=", short_name=True
)
async def ionice(call: Call) -> int:
    if call.operands and "p" not in call.options:
        return await become(call, call.operands, f"failed to execute {call.operands[0]}")
    if not call.options.last_of("c", "n"):
        await call.print("none: prio 0")
    elif "p" not in call.options:
        raise UsageError("bad usage")
    return 0


@program("taskset", options="+a|all-tasks c|cpu-list p|pid", lacks="h V", short_name=True)
async def taskset(call: Call) -> int:
    words, is_list = call.operands, "c" in call.options
    if len(words) < 2 - ("p" in call.options):
        raise UsageError("bad usage")
    kind = "list" if is_list else "mask"
    layout = r"[\d,:-]+" if is_list else r"(0x)?[\da-fA-F,]+"
    if len(words) > 1 and not re.fullmatch(layout, words[0]):
        raise Failure(f"failed to parse CPU {kind}: {words[0]}")
    if "p" not in call.options:
        return await become(call, words[1:], f"failed to execute {words[1]}")
    if not _INTEGER.fullmatch(pid := words[-1]):
        raise Failure(f"invalid PID argument: '{pid}'")
    if int(pid) not in process_table(call.process):
        raise Failure(f"failed to get pid {pid}'s affinity: No such process")
    last = call.memory.machine.persona.hardware.cpus - 1
    cpus = {0: "0", 1: "0,1"}.get(last, f"0-{last}") if is_list else f"{(2 << last) - 1:x}"
    await call.print(f"pid {pid}'s current affinity {kind}: {cpus}")
    if len(words) > 1:
        await call.print(f"pid {pid}'s new affinity {kind}: {words[0].removeprefix('0x')}")
    return 0
