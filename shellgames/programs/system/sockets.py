"""Sockets and who holds them: ss."""

import itertools
import time

from shellgames.kernel.network import Socket, sockets, unix_connections, unix_sockets
from shellgames.kernel.processes import Task, process_table
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.socket_filters import Filter

PORT_NAMES = {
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
    return str(port if numeric_option in call.options else PORT_NAMES.get(port, port))


def may_see(call: Call, task: Task) -> bool:
    return call.files.credentials.uid in (0, task.uid)


def chosen_sockets(call: Call, *, in_any_state: bool = False) -> list[Socket]:
    """Apply the options that ss and netstat share."""
    options = call.options
    protocols = {key for key in "tuxw" if key in options} or {"t", "u"}
    families = {key for key in "46" if key in options} or {"4", "6"}
    return [
        each
        for each in sockets(call.process)
        if each.protocol[0] in protocols
        and "46"[each.is_ipv6] in families
        and (in_any_state or "a" in options or bool(each.peer) != ("l" in options))
    ]


@program(
    "ss",
    options="t|tcp u|udp x|unix w|raw l|listening a|all n|numeric p|processes 4|ipv4 6|ipv6 "
    "H|no-header s|summary r e o|options i|info m|memory",
    lacks="K f= A= h v V",
    failure_status=255,
)
async def ss(call: Call) -> int:
    options, tasks = call.options, process_table(call.process)
    if "s" in options:
        await call.print(*_summary(sockets(call.process)))
        return 0
    try:
        wanted = Filter(" ".join(call.operands), {name: n for n, name in PORT_NAMES.items()})
    except ValueError as error:
        call.write_error(f'Error: an inet prefix is expected rather than "{error}".\n')
        call.write_error("Cannot parse dst/src address.\n")
        return 1
    found = filter(wanted.allows, chosen_sockets(call, in_any_state=bool(wanted.states)))
    details = [list[str]()] * ("H" not in options)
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
    for each in sorted(found, key=lambda each: (each.protocol != "udp", each.is_ipv6)):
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
            for task in reversed(holders(call, each, tasks))
        )
        process = f" users:({held})" if held and "p" in options else ""
        process += " timer:(keepalive,119min,0)" * bool(each.peer and options.last_of("o", "e"))
        process += f" ino:{each.inode} sk:{each.inode % 4096:x} <->" * ("e" in options)
        details.append(_details(call, each))
        rows.append([each.protocol, state, "0", str(backlog), *ends, process])
    has_unix = "x" in options or not (options.last_of(*"tuw46") or call.operands)
    if has_unix and options.last_of("l", "a"):
        for path, inode in unix_sockets(call.memory.machine).items():
            rows.append(["u_str", "LISTEN", "0", "4096", f"{path} ", str(inode), "* ", "0", ""])
    if has_unix and options.last_of("l", "a") != "l":
        for path, inode, far in unix_connections(call.memory.machine):
            rows.append(
                ["u_str", "ESTAB", "0", "0", f"{path or '*'} ", str(inode), "* ", str(far), ""]
            )
    lines = _ss_lines(call, rows, has_state=len(wanted.states) != 1)
    for line, more in itertools.zip_longest(lines, details, fillvalue=()):
        await call.print(str(line), *more)
    return 0


def _details(call: Call, socket: Socket) -> list[str]:
    """Return the line that `-m` and `-i` add."""
    words = ["skmem:(r0,rb131072,t0,tb87040,f0,w0,o0,bl0,d0)"] * ("m" in call.options)
    if "i" in call.options and socket.peer:
        delay_ms = call.memory.machine.decoy.number(f"delay {socket.peer}", 9000, 90_000) / 1000
        sent = 40 + int(time.time() - call.process.login.time) * 2
        words += [
            f"cubic wscale:7,7 rto:{204 + delay_ms // 4 * 4:.0f} rtt:{delay_ms}/{delay_ms / 9:.3f}",
            "ato:40 mss:1448 pmtu:1500 rcvmss:1448 advmss:1448 cwnd:10",
            f"bytes_sent:{sent * 131} bytes_acked:{sent * 131} bytes_received:{sent * 77}",
            f"segs_out:{sent} segs_in:{sent + 9} rcv_space:14600 minrtt:{delay_ms * 0.9:.3f}",
        ]
    elif "i" in call.options:
        words.append("cubic cwnd:10")
    return [f"\t {' '.join(words)}"] * bool(words)


def _ss_lines(call: Call, rows: list[list[str]], *, has_state: bool) -> list[str]:
    """Spread the columns over a terminal's width. A port follows its address without a gap."""
    has_protocol = sum(key in call.options for key in "tuxw") != 1 or "x" in call.options
    shown = [0] * has_protocol + [1] * has_state + [*range(2, 9)]
    gaps = [int(place > 0 and column not in (5, 7, 8)) for place, column in enumerate(shown)]
    rows = [[row[column] for column in shown] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    terminal = call.process.terminal if call.stdout.is_terminal else None
    if terminal and widths:
        spare = terminal.columns - sum(widths) - sum(gaps)
        if spare < 0:  # then the last column wraps, and the others share the line with its header
            spare, widths[-1] = spare + widths[-1] - len("Process"), len("Process")
        share, rest = divmod(max(spare, 0), len(widths))
        widths = [width + share + (len(widths) - i <= rest) for i, width in enumerate(widths)]
    pads = [str.rjust if column in (4, 6) else str.ljust for column in shown]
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


def holders(call: Call, socket: Socket, tasks: dict[int, Task]) -> list[Task]:
    """Return the socket's process, and the workers that inherited it."""
    return [
        task
        for task in tasks.values()
        if (task.pid == socket.pid or (task.service and task.parent == socket.pid))
        and may_see(call, task)
    ]
