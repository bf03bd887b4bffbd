"""Sockets and who holds them: ss, lsof and fuser."""

import re
import signal

from shellgames.kernel.network import Socket, sockets, unix_sockets
from shellgames.kernel.processes import Task, process_table, send_signal
from shellgames.kernel.procfs.tasks import open_files, working_directory
from shellgames.posix.errors import Unsupported
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.procps import owner_names
from shellgames.programs.system.tables import aligned

_PORT_NAMES = {
    21: "ftp",
    22: "ssh",
    25: "smtp",
    53: "domain",
    80: "http",
    443: "https",
    3306: "mysql",
    5432: "postgresql",
    6379: "redis",
    8080: "http-alt",
}
_BACKLOGS = {"ssh": 128, "nginx": 511, "redis-server": 511, "mariadb": 80, "postgresql": 244}


def port_name(call: Call, port: int, numeric_option: str = "n") -> str:
    return str(port if numeric_option in call.options else _PORT_NAMES.get(port, port))


def may_see(call: Call, task: Task) -> bool:
    return call.files.credentials.uid in (0, task.uid)


def chosen_sockets(call: Call) -> list[Socket]:
    """Apply the options that ss and netstat share."""
    options = call.options
    protocols = {key for key in "tuxw" if key in options} or {"t", "u"}
    families = {key for key in "46" if key in options} or {"4", "6"}
    return [
        each
        for each in sockets(call.process)
        if each.protocol[0] in protocols
        and "46"[each.is_ipv6] in families
        and ("a" in options or bool(each.peer) != ("l" in options))
    ]


@program(
    "ss",
    options="t|tcp u|udp x|unix w|raw l|listening a|all n|numeric p|processes 4|ipv4 6|ipv6 "
    "H|no-header s|summary r e o",
    lacks="i m K f= A= h v V",
    failure_status=255,
)
async def ss(call: Call) -> int:
    options, tasks = call.options, process_table(call.process)
    if "s" in options:
        await call.print(*_summary(sockets(call.process)))
        return 0
    headers = [
        "Netid",
        "State",
        "Recv-Q",
        "Send-Q",
        "Local Address:",
        "Port",
        "Peer Address:",
        "Port",
    ]
    rows = [[*headers, "Process"]] * ("H" not in options)
    for each in sorted(_filtered(call), key=lambda each: (each.protocol != "udp", each.is_ipv6)):
        is_listening = not each.peer and each.protocol == "tcp"
        state = "LISTEN" if is_listening else "ESTAB" if each.peer else "UNCONN"
        backlog = _BACKLOGS.get(each.service, 4096) * is_listening
        form = "[{}]:" if each.is_ipv6 else "{}:"
        peer = form.format(each.peer or ("::" if each.is_ipv6 else "0.0.0.0"))
        ends = (
            form.format(each.address),
            port_name(call, each.port),
            peer,
            str(each.peer_port or "*"),
        )
        held = ",".join(
            f'("{task.name}",pid={task.pid},fd={each.descriptor})'
            for task in reversed(_holders(call, each, tasks))
        )
        process = f" users:({held})" if held and "p" in options else ""
        rows.append([each.protocol, state, "0", str(backlog), *ends, process])
    if "x" in options and options.last_of("l", "a"):
        for path, inode in unix_sockets(call.memory.machine).items():
            rows.append(["u_str", "LISTEN", "0", "4096", f"{path} ", str(inode), "* ", "0", ""])
    await call.print(*_ss_lines(call, rows))
    return 0


def _filtered(call: Call) -> list[Socket]:
    text = " ".join(call.operands)
    port = re.fullmatch(r"\(? ?(?:sport|src) (?:= |== |eq )?:?([0-9]{1,5}) ?\)?", text)
    if text and not port:
        raise Unsupported("bison bellows (syntax error)")
    return [each for each in chosen_sockets(call) if not port or each.port == int(port[1])]


def _ss_lines(call: Call, rows: list[list[str]]) -> list[str]:
    """Spread the columns over a terminal's width. A port follows its address without a gap."""
    first = int(
        sum(key in call.options for key in "tuxw") == 1 and "x" not in call.options
    )  # one protocol needs no column
    gaps = [0, 1 - first, 1, 1, 1, 0, 1, 0, 0][first:]
    rows = [row[first:] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    terminal = call.process.terminal if call.stdout.is_terminal else None
    if terminal and widths:
        spare = terminal.columns - sum(widths) - sum(gaps)
        if spare < 0:  # then the last column wraps, and the others share the line with its header
            spare, widths[-1] = spare + widths[-1] - len("Process"), len("Process")
        share, rest = divmod(max(spare, 0), len(widths))
        widths = [width + share + (len(widths) - i <= rest) for i, width in enumerate(widths)]
    pads = [str.rjust if side == ">" else str.ljust for side in "<<<<><><<"[first:]]
    return [
        "".join(
            " " * g + pad(cell, w) for cell, g, pad, w in zip(row, gaps, pads, widths, strict=True)
        )
        for row in rows
    ]


def _summary(every: list[Socket]) -> list[str]:
    def row(name: str, protocols: str) -> str:
        found = [each for each in every if each.protocol in protocols]
        sixes = sum(each.is_ipv6 for each in found)
        return f"{name}\t  {len(found):<9} {len(found) - sixes:<9} {sixes:<9}"

    tcp = [each for each in every if each.protocol == "tcp"]
    established = sum(bool(each.peer) for each in tcp)
    return [
        f"Total: {len(every) + 118}",
        f"TCP:   {len(tcp)} (estab {established}, closed 0, orphaned 0, timewait 0)",
        *("", "Transport Total     IP        IPv6", row("RAW", ""), row("UDP", "udp")),
        *(row("TCP", "tcp"), row("INET", "tcp udp"), row("FRAG", ""), ""),
    ]


def _holders(call: Call, socket: Socket, tasks: dict[int, Task]) -> list[Task]:
    """Return the socket's process, and the workers that inherited it."""
    return [
        task
        for task in tasks.values()
        if (task.pid == socket.pid or (task.service and task.parent == socket.pid))
        and may_see(call, task)
    ]


@program("lsof", options="i=? P n t w a p= c= u=", lacks="d= h v U", hint="")
async def lsof(call: Call) -> int:
    options, tasks = call.options, process_table(call.process)
    if call.operands and "i" not in options:
        raise Unsupported(f"status error on {call.operands[0]}: No such file or directory")
    files = _network_files(call, tasks) if "i" in options else _plain_files(call, tasks)
    names = owner_names(call, tasks.values())
    pids = {*options.get("p", "").split(",")}
    files = [
        (task, cells)
        for task, cells in files
        if ("p" not in options or str(task.pid) in pids)
        and task.name.startswith(options.get("c", ""))
        and options.get("u") in (None, names[task.uid])
    ]
    if "t" in options:
        await call.print(*{str(task.pid): None for task, _ in files})
    elif files:
        header = ["COMMAND", "PID", "USER", "FD ", "TYPE", "DEVICE", "SIZE/OFF", "NODE", "NAME"]
        rows = [[task.name[:9], str(task.pid), names[task.uid], *cells] for task, cells in files]
        await call.print(*aligned([header, *rows], "<>>>>>>><"))
    return int(not files)


def _network_files(call: Call, tasks: dict[int, Task]) -> list[tuple[Task, list[str]]]:
    wanted = "".join([call.options.get("i", ""), *call.operands]).lower()
    protocol, _, port = wanted.lstrip("46").partition(":")
    files = []
    for each in sockets(call.process):
        if protocol in ("", each.protocol) and port in (
            "",
            str(each.port),
            _PORT_NAMES.get(each.port),
        ):
            host = f"[{each.address}]" if each.is_ipv6 else each.address
            name = (
                f"{'*' if host in ('0.0.0.0', '[::]') else host}:{port_name(call, each.port, 'P')}"
            )
            name += f"->{each.peer}:{each.peer_port} (ESTABLISHED)" if each.peer else " (LISTEN)"
            cells = [f"{each.descriptor}u", f"IPv{'46'[each.is_ipv6]}", str(each.inode), "0t0"]
            cells += [each.protocol.upper(), name]
            files += [(task, cells) for task in _holders(call, each, tasks)]
    return sorted(files, key=lambda file: file[0].pid)


def _plain_files(call: Call, tasks: dict[int, Task]) -> list[tuple[Task, list[str]]]:
    files = []
    for task in (task for task in tasks.values() if task.argv and may_see(call, task)):
        held = {"cwd ": working_directory(call.process, task), "rtd ": "/", "txt ": task.executable}
        held |= {f"{number}u": name for number, name in open_files(call.process, task).items()}
        for descriptor, name in held.items():
            inode = call.files.probe(name) if name.startswith("/") else None
            if inode is None:
                kind = "FIFO" if name.startswith("pipe") else "sock"
                cells = [kind, "0,8", "0t0", name.strip("]").rpartition("[")[2]]
            else:
                kind = "DIR" if inode.is_directory else "REG" if inode.is_file else "CHR"
                cells = [kind, "8,1", str(inode.size or "0t0"), str(inode.number)]
            files.append((task, [descriptor, *cells, name]))
    return files


@program("fuser", options="k|kill s|silent n|namespace= 9", lacks="v a i l m u V", hint="")
async def fuser(call: Call) -> int:
    if not call.operands:
        call.write_error("No process specification given\n")
    found_any = False
    for operand in call.operands:
        await call.checkpoint()
        name = f"{operand}/{call.options.get('n')}" if "n" in call.options else operand
        pids = _users_of(call, name)
        found_any |= bool(pids)
        if pids and "s" not in call.options:
            call.write_error(f"{name}:".ljust(20))
            await call.write("".join(f"{pid:6}" for pid in pids))
            call.write_error("\n")
        for pid in reversed(pids) if "k" in call.options else ():
            send_signal(call.process, pid, signal.SIGKILL)
    return int(not found_any)


def _users_of(call: Call, name: str) -> list[int]:
    tasks = process_table(call.process)
    if re.fullmatch(r"[0-9]+/(tcp|udp)", name):
        named = (each for each in sockets(call.process) if f"{each.port}/{each.protocol}" == name)
        return sorted({task.pid for each in named for task in _holders(call, each, tasks)})
    if not call.files.probe(name):
        call.write_error(f"Specified filename {name} does not exist.\n")
        return []
    real = call.files.real_path(name)
    return [
        task.pid
        for task in tasks.values()
        if may_see(call, task)
        and task.pid != call.process.pid
        and real in (task.executable, working_directory(call.process, task))
    ]
