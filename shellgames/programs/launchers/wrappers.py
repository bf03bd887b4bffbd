"""Programs that change one thing about a process and then turn into another program."""

import errno
import os
import posixpath
import re
import signal

from shellgames.kernel.streams import Device, Stream
from shellgames.memory.files import APPEND_FLAGS
from shellgames.memory.inode import os_error
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly, quoted
from shellgames.programs.call import Call
from shellgames.programs.launchers.launch import OWN_FAILURE, become, detach, not_started
from shellgames.programs.registry import program

_LOADER = "lib64/ld-linux-x86-64.so.2"


@program("nohup", options="+", failure_status=OWN_FAILURE)
async def nohup(call: Call) -> int:
    if not call.operands:
        raise UsageError("missing operand")
    process = call.process
    ignoring = "ignoring input and " if call.stdin.is_terminal else ""
    if ignoring:
        process.attach(0, Stream())
    if call.stdout.is_terminal:
        path = await _redirect_output(call)
        call.warn(f"{ignoring}appending output to {quoted(path)}")
    elif call.stderr.is_terminal:
        call.warn(f"{ignoring}redirecting stderr to stdout")
    elif ignoring:
        call.warn("ignoring input")
    if call.stderr.is_terminal:
        process.attach(2, process.stream(1).hold())
    process.ignored_signals |= {signal.SIGHUP}
    return await become(call, call.operands, f"failed to run command {quoted(call.operands[0])}")


async def _redirect_output(call: Call) -> str:
    complaints = []
    for path in ("nohup.out", posixpath.join(call.environ.get("HOME", ""), "nohup.out")):
        try:
            flags = APPEND_FLAGS
            call.process.attach(1, await call.process.open(path, flags, 0o600))
            return path
        except OSError as error:
            complaints.append(f"failed to open {quoted(path)}: {error.strerror}")
    call.warn(complaints[0])
    raise Failure(complaints[1])


@program("setsid", options="+c|ctty f|fork w|wait", lacks="h V", short_name=True)
async def setsid(call: Call) -> int:
    if not (argv := call.operands):
        raise UsageError("no command specified")
    process, subject = call.process, f"failed to execute {argv[0]}"
    if "w" in call.options or ("f" not in call.options and process.group != process.pid):
        process.group, process.terminal = process.pid, None
        return await become(call, argv, subject)
    try:
        path = process.locate(argv[0])
        detach(process, lambda child: child.execute(path, argv))
    except OSError as error:
        call.warn(not_started(error, subject).message)
    return 0


@program("stdbuf", options="+i|input= o|output= e|error=", failure_status=OWN_FAILURE)
async def stdbuf(call: Call) -> int:
    for key, mode in call.options.given:
        if (key, mode) == ("i", "L"):
            raise UsageError("line buffering stdin is meaningless")
        if not re.fullmatch(r"L|\d+([kKMGT]i?B?)?", mode):
            raise Failure(f"invalid mode {curly(mode)}")
    if not call.operands:
        raise UsageError("missing operand")
    if not call.options.given:
        raise UsageError("you must specify a buffering mode option")
    return await become(call, call.operands, f"failed to run command {curly(call.operands[0])}")


@program("chroot", options="+skip-chdir", lacks="userspec= groups=", failure_status=OWN_FAILURE)
async def chroot(call: Call) -> int:
    """The program runs only if the new root could start it, but it still sees the old root."""
    if not call.operands:
        raise UsageError("missing operand")
    root, *argv = call.operands
    argv = argv or [call.environ.get("SHELL", "/bin/sh"), "-i"]
    try:
        call.files.change_directory(root)
        if call.files.credentials.uid:
            raise os_error(errno.EPERM)
    except OSError as error:
        raise Failure(f"cannot change root directory to {quoted(root)}: {error.strerror}") from None
    subject = f"failed to run command {curly(argv[0])}"
    if not call.files.probe(_LOADER):
        raise not_started(os_error(errno.ENOENT), subject)
    return await become(call, argv, subject)


@program(
    "run-parts",
    options="test list v|verbose report reverse exit-on-error a|arg= u|umask= lsbsysinit "
    "new-session stdin",
    lacks="regex= d|debug h V",
)
async def run_parts(call: Call) -> int:
    if not call.operands:
        raise UsageError("missing operand")
    directory, options = call.operands[0], call.options
    try:
        names = sorted(call.files.list(directory), reverse="reverse" in options)
    except OSError as error:
        raise Failure(f"failed to open directory {directory}: {error.strerror}") from None
    for name in names:
        path = f"{directory}/{name}"
        if not re.fullmatch(r"[\w-]+", name, re.ASCII) or call.files.is_directory(path):
            continue
        runnable = call.files.access(path, os.X_OK)
        if "list" in options or (runnable and "test" in options):
            await call.print(path)
        elif runnable:
            if "v" in options:
                call.warn(" ".join(["executing", path, *options.all("a")]))
            if status := await call.process.run(
                [path, *options.all("a")], descriptors={0: Device()}
            ):
                call.fail(f"{path} exited with return code {status}")
                if "exit-on-error" in options:
                    return int(status)
    return call.status
