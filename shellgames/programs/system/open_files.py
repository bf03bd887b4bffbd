"""Who holds which file or socket: lsof and fuser."""

import os
import re
import signal
import stat
from collections.abc import Iterator

from shellgames.kernel import disks
from shellgames.kernel.network import sockets
from shellgames.kernel.processes import Task, process_table, send_signal
from shellgames.kernel.procfs.maps import regions
from shellgames.kernel.procfs.tasks import open_files, working_directory
from shellgames.posix.options import Grammar
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.procps import owner_names
from shellgames.programs.system.sockets import PORT_NAMES, holders, may_see, port_name
from shellgames.programs.system.tables import aligned

_Files = list[tuple[Task, list[str]]]
_LSOF = Grammar("i=? P n t w a l U p= c= u= s=? D= L=?", lacks="d= h v")
_KINDS = {stat.S_IFDIR: "DIR", stat.S_IFREG: "REG"}
_ACCESS = {"cwd ": (2, "c"), "rtd ": (1, "r"), "txt ": (3, "e"), "mem ": (4, "m")}  # to fuser


@program("lsof", hint="")
async def lsof(call: Call) -> int:
    words = [f"-{w[1:].upper()}" if w[:2] in ("+D", "+d", "+L") else w for w in call.arguments]
    call.options, call.operands = _LSOF.parse(words)
    options, tasks = call.options, process_table(call.process)
    paths = [*options.all("D"), *call.operands * ("i" not in options)][:32]
    for path in (each for each in paths if not call.files.probe(each)):
        call.fail(f"status error on {path}: No such file or directory")
    pids, names = {*options.get("p", "").split(",")}, owner_names(call, tasks.values())
    chosen = {
        pid: task
        for pid, task in tasks.items()
        if ("p" not in options or str(pid) in pids)
        and task.name.startswith(options.get("c", ""))
        and options.get("u") in (None, names[task.uid])
    }
    files = [each for each in _network_files(call, tasks) if each[0].pid in chosen]
    if "i" not in options:
        files = await _with_plain_files(call, chosen, files)
    if paths:
        real = [call.files.real_path(each) for each in paths if call.files.probe(each)]
        files = [
            f for f in files if any(_is_within(call, f[1][-1], p, "D" in options) for p in real)
        ]
    if "L" in options:  # no file that is open has been deleted
        files = []
    if "U" in options:
        files = [each for each in files if each[1][1] == "unix"]
    if "t" in options:
        await call.print(*{str(task.pid): None for task, _ in files})
    elif files:
        header = ["COMMAND", "PID", "USER", "FD ", "TYPE", "DEVICE", "SIZE/OFF", "NODE", "NAME"]
        rows = [[task.name[:9], str(task.pid), names[task.uid], *cells] for task, cells in files]
        await call.print(*aligned([header, *rows], "<>>>>>>><"))
    return int(not files)


def _is_within(call: Call, name: str, path: str, is_directory: bool) -> bool:
    """A mount point stands for its whole file system."""
    if name.startswith("/") and disks.mount_of(call.memory.machine, name).target == path:
        return True
    return name == path or (is_directory and name.startswith(f"{path}/"))


def _network_files(call: Call, tasks: dict[int, Task]) -> _Files:
    wanted = "".join([call.options.get("i", ""), *call.operands * ("i" in call.options)]).lower()
    protocol, _, port = wanted.lstrip("46").partition(":")
    state = call.options.get("s", "").partition(":")[2].upper()
    files = []
    for each in sockets(call.process):
        is_at_port = not port or {str(each.port), PORT_NAMES.get(each.port)} & {*port.split(",")}
        host = f"[{each.address}]" if each.is_ipv6 else each.address
        name = f"{'*' if host in ('0.0.0.0', '[::]') else host}:{port_name(call, each.port, 'P')}"
        name += f"->{each.peer}:{each.peer_port} (ESTABLISHED)" if each.peer else " (LISTEN)"
        is_of_family = wanted[:1] != "64"[each.is_ipv6]
        if protocol in ("", each.protocol) and is_at_port and is_of_family and state in name:
            cells = [f"{each.descriptor}u", f"IPv{'46'[each.is_ipv6]}", str(each.inode), "0t0"]
            cells += [each.protocol.upper(), name]
            files += [(task, cells) for task in holders(call, each, tasks)]
    return sorted(files, key=lambda file: file[0].pid)


def _held(call: Call, task: Task) -> Iterator[tuple[str, str]]:
    yield from (("cwd ", working_directory(call.process, task)), ("rtd ", "/"))
    yield "txt ", task.executable
    mapped = dict.fromkeys(each.name for each in regions(call.memory, task))
    yield from (("mem ", each) for each in mapped if each[:1] == "/" and each != task.executable)
    for number, name in open_files(call.process, task).items():
        mode = "w" if name.startswith("/var/log/") else "r" if name == "/dev/null" else "u"
        yield f"{number}{mode}", name


async def _with_plain_files(call: Call, tasks: dict[int, Task], network: _Files) -> _Files:
    files: _Files = []
    for task in (task for task in tasks.values() if task.argv and may_see(call, task)):
        connections = {cells[0]: cells for holder, cells in network if holder is task}
        for descriptor, name in _held(call, task):
            number = name.strip("]").rpartition("[")[2]
            if name.startswith("/") and (inode := call.files.probe(name)):
                device = (
                    f"{os.major(inode.device)},{os.minor(inode.device)}" if inode.device else "8,1"
                )
                kind, size = (
                    _KINDS.get(stat.S_IFMT(inode.mode), "CHR"),
                    inode.size * (descriptor != "mem "),
                )
                cells = [
                    kind,
                    device,
                    "0t0" if inode.device else str(size or ""),
                    str(inode.number),
                    name,
                ]
            elif name.startswith("socket"):
                address = call.memory.machine.decoy.draw(name, 4).hex()
                cells = ["unix", f"0x{address:0>16}", "0t0", number, "type=STREAM (CONNECTED)"]
            else:
                cells = ["FIFO", "0,13", "0t0", number, "pipe"]
            files.append((task, connections.pop(descriptor, [descriptor, *cells])))
        files += ((task, cells) for cells in connections.values())
        await call.checkpoint()
    return files


@program(
    "fuser",
    options="k|kill s|silent n|namespace= 9 v|verbose m|mount u|user",
    lacks="a i l V",
    hint="",
)
async def fuser(call: Call) -> int:
    if not call.operands:
        call.write_error("No process specification given\n")
    found_any, options = False, call.options
    for operand in call.operands:
        name = f"{operand}/{options.get('n')}" if "n" in options else operand
        users = await _users_of(call, name)
        if users and "v" in options:
            call.write_error(f"{'':21}USER        PID ACCESS COMMAND\n" * (not found_any))
            for index, (task, access) in enumerate(users.items()):
                label, user = f"{name}:" * (not index), call.memory.accounts.user_name(task.uid)
                call.write_error(f"{label:20} {user:8} {task.pid:6} {access} {task.name}\n")
        elif users and "s" not in options:
            call.write_error(f"{name}:".ljust(20))
            for task, access in users.items():
                await call.write(f"{task.pid:6}")
                call.write_error(access[1:].replace(".", ""))
            call.write_error("\n")
        found_any |= bool(users)
        for task in reversed(users) if "k" in options else ():
            send_signal(call.process, task.pid, signal.SIGKILL)
    return int(not found_any)


async def _users_of(call: Call, name: str) -> dict[Task, str]:
    """Return each process with how it uses the file, as in `.rce.`."""
    tasks = process_table(call.process)
    if re.fullmatch(r"[0-9]+/(tcp|udp)", name):
        named = (each for each in sockets(call.process) if f"{each.port}/{each.protocol}" == name)
        return dict.fromkeys(
            sorted(t for each in named for t in holders(call, each, tasks)), "F...."
        )
    if not call.files.probe(name):
        call.write_error(f"Specified filename {name} does not exist.\n")
        return {}
    real, users = call.files.real_path(name), dict[Task, str]()
    mount = disks.mount_of(call.memory.machine, real).target if "m" in call.options else None
    for task in (
        t for t in tasks.values() if t.argv and may_see(call, t) and t.pid != call.process.pid
    ):
        ways = dict(
            _ACCESS.get(descriptor, (0, "f" if descriptor[-1] == "r" else "F"))
            for descriptor, path in _held(call, task)
            if (_is_within(call, path, mount, False) if mount else path == real)
        )
        if ways:
            users[task] = "".join(ways.get(place, ".") for place in range(5))
        await call.checkpoint()
    return users
