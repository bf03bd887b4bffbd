"""What an intruder's checklist asks of a host: pwdx, ipcs and getcap."""

from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.programs.call import Call
from shellgames.programs.registry import program

_IPC_TABLES = {
    "q": (
        "Message Queues",
        "key        msqid      owner      perms      used-bytes   messages    ",
    ),
    "m": (
        "Shared Memory Segments",
        "key        shmid      owner      perms      bytes      nattch     status      ",
    ),
    "s": ("Semaphore Arrays", "key        semid      owner      perms      nsems     "),
}
_CAPABILITIES = {"/usr/bin/ping": "cap_net_raw=ep"}


@program("pwdx", options="", lacks="h V")
async def pwdx(call: Call) -> int:
    if not call.operands:
        raise UsageError("")
    for pid in call.operands:
        if not (pid.isascii() and pid.isdigit()):
            raise Failure(f"invalid process id: {pid}")
        try:
            directory = call.files.read_link(f"/proc/{pid}/cwd")
        except OSError as error:
            reason = "No such process" if isinstance(error, FileNotFoundError) else error.strerror
            call.write_error(f"{pid}: {reason}\n")
            call.status = 1
        else:
            await call.print(f"{pid}: {directory}")
        await call.checkpoint()
    return call.status


@program("ipcs", options="a|all b|bytes m|shmems q|queues s|semaphores", lacks="c h i= l p t u V")
async def ipcs(call: Call) -> int:
    for key in [key for key in _IPC_TABLES if key in call.options] or _IPC_TABLES:
        title, headings = _IPC_TABLES[key]
        await call.print("", f"------ {title} --------", headings)
    await call.print("")
    return 0


@program("getcap", options="n r", lacks="h l v")
async def getcap(call: Call) -> int:
    if not call.operands:
        raise Unsupported("")
    for root in call.operands:
        if not call.files.probe(root):
            call.write_error(f"{root} (No such file or directory)\n")
            continue
        top = call.files.real_path(root).rstrip("/")
        for path, capabilities in _CAPABILITIES.items():
            inode = call.files.probe(path)
            below = path == top or ("r" in call.options and path.startswith(f"{top}/"))
            if below and inode and inode.listed:  # writing to a file takes its capabilities away
                await call.print(f"{root.rstrip('/')}{path.removeprefix(top)} {capabilities}")
        await call.checkpoint()
    return 0
