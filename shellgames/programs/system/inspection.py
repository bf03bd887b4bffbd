"""What an intruder's checklist asks of a host: pwdx, ipcs, lsipc and getcap."""

from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.programs.registry import program
from shellgames.programs.system.tables import aligned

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
_IPC_LIMITS = {
    "Messages": (
        ("MSGMNI", "max queues system wide", 32000),
        ("MSGMAX", "max size of message (bytes)", 8192),
        ("MSGMNB", "default max size of queue (bytes)", 16384),
    ),
    "Shared Memory": (
        ("SHMMNI", "max number of segments", 4096),
        ("SHMMAX", "max seg size (kbytes)", 18014398509465599),
        ("SHMALL", "max total shared memory (kbytes)", 18446744073709551612),
        ("SHMMIN", "min seg size (bytes)", 1),
    ),
    "Semaphore": (
        ("SEMMNI", "max number of arrays", 32000),
        ("SEMMSL", "max semaphores per array", 32000),
        ("SEMMNS", "max semaphores system wide", 1024000000),
        ("SEMOPM", "max ops per semop call", 500),
        ("SEMVMX", "semaphore max value", 32767),
    ),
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


@program(
    "ipcs", options="a|all b|bytes m|shmems q|queues s|semaphores l|limits", lacks="c h i= p t u V"
)
async def ipcs(call: Call) -> int:
    if "l" in call.options:
        for title, rows in _IPC_LIMITS.items():
            await call.print("", f"------ {title} Limits --------")
            await call.print(*(f"{text} = {value}" for _, text, value in rows))
        await call.print("")
        return 0
    for key in [key for key in _IPC_TABLES if key in call.options] or _IPC_TABLES:
        title, headings = _IPC_TABLES[key]
        await call.print("", f"------ {title} --------", headings)
    await call.print("")
    return 0


@fallback("lsipc", options="g|global")
async def lsipc(call: Call) -> int:
    limits = (row for rows in _IPC_LIMITS.values() for row in rows)
    rows = [
        (name, text.capitalize(), str(value), *(("0", "0.00%") if "MN" in name else ("-", "-")))
        for name, text, value in limits
    ]
    await call.print(
        *aligned([("RESOURCE", "DESCRIPTION", "LIMIT", "USED", "USE%"), *rows], "<<>>>")
    )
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
