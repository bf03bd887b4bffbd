"""What an intruder's checklist asks of a host: pwdx, ipcs, getcap, ldd and swapon."""

import random

from shellgames.memory.binaries import ELF_MAGIC
from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.last_resort import Deferred
from shellgames.programs.packages.owners import package_version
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
_LIBRARIES = (
    "linux-vdso.so.1",
    "libc.so.6 => /lib/x86_64-linux-gnu/libc.so.6",
    "/lib64/ld-linux-x86-64.so.2",
)


@program("pwdx", options="", lacks="h V", hint="\nUsage:\n {name} [options] pid...\n")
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


@program(
    "ldd",
    options="version v|verbose",
    lacks="d r u",
    hint="Try `ldd --help' for more information.\n",
)
async def ldd(call: Call) -> int:
    if "version" in call.options:
        version = package_version(call.memory.machine, "libc6")
        await call.print(
            f"ldd (Debian GLIBC {version}) {version.partition('-')[0]}",
            "Copyright (C) 2022 Free Software Foundation, Inc.",
        )
        return 0
    if not call.operands:
        raise UsageError("missing file arguments")
    raise Deferred(_list_libraries)


async def _list_libraries(call: Call) -> int:
    """Without the real file, all that is known is that a program needs the C library."""
    for operand in call.operands:
        path = operand if "/" in operand else f"./{operand}"
        await call.print(*[f"{operand}:"] * (len(call.operands) > 1))
        with call.reporting("{}", path):
            if not call.files.stat(path).is_file:
                call.fail(f"{path}: not regular file")
                continue
            async with call.reading(path, invent=False) as stream:
                head = await stream.read(4096)
            if head.startswith(ELF_MAGIC) and encode(_LIBRARIES[-1]) in head:
                base = 0x7F << 40 | random.getrandbits(27) << 12
                for library, offset in zip(_LIBRARIES, (0x1F8000, 0, 0x1FA000), strict=True):
                    await call.print(f"\t{library} ({base + offset:#018x})")
            else:
                call.write_error("\tnot a dynamic executable\n")
                call.status = 1
    return call.status


@program("swapon", options="a|all s|summary show", lacks="d e f h L= o= p= U= v V")
async def swapon(call: Call) -> int:
    if call.operands:
        raise Unsupported(f"{call.operands[0]}: swapon failed: Operation not permitted")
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
