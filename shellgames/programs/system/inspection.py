"""What an intruder's checklist asks of a host: pwdx, ipcs, getcap, ldd and swapon."""

from shellgames.events import MachineChanged
from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.tables import short_size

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


@program("swapon", options="a|all s|summary show", lacks="d e f h L= o= p= U= v V")
async def swapon(call: Call) -> int:
    if call.operands:
        raise Unsupported(f"{call.operands[0]}: swapon failed: Operation not permitted")
    if "a" in call.options and not call.files.credentials.uid:
        call.memory.machine.change_setting("swap", "on")
        call.process.emit(MachineChanged("machine", "swap", "on"))
    headings, *rows = decode(call.files.read("/proc/swaps")).splitlines()
    if rows and "s" in call.options:
        await call.print(headings, *rows)
    elif rows and "a" not in call.options:
        name, kind, size, used, priority = rows[0].split()
        size, used = (short_size(int(each)) for each in (size, used))
        await call.print(
            f"{'NAME':{len(name)}} {'TYPE':{len(kind)}} {'SIZE':>{len(size)}} "
            f"{'USED':>{len(used)}} PRIO",
            f"{name} {kind} {size:>4} {used:>4} {priority:>4}",
        )
    return 0
