"""One process's memory, limits and namespaces, and the programs that change them."""

import posixpath
import re
import secrets
import signal

from shellgames.kernel.processes import NAME_CHARACTERS, Task, process_table, send_signal
from shellgames.kernel.procfs.maps import Region, regions
from shellgames.kernel.procfs.tasks import NAMESPACES, resource_limits
from shellgames.memory.resource_limits import RESOURCES, limit_of
from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.programs.launchers.launch import become, detach
from shellgames.programs.registry import program
from shellgames.programs.system.procps import visible
from shellgames.programs.system.sockets import may_see
from shellgames.programs.system.tables import aligned
from shellgames.timeline.reading import text_of

# By prlimit's name: the letter of `ulimit`, the description and the unit.
_LIMITS = {
    "as": ("v", "address space limit", "bytes"),
    "core": ("c", "max core file size", "bytes"),
    "cpu": ("t", "CPU time", "seconds"),
    "data": ("d", "max data size", "bytes"),
    "fsize": ("f", "max file size", "bytes"),
    "locks": ("x", "max number of file locks held", "locks"),
    "memlock": ("l", "max locked-in-memory address space", "bytes"),
    "msgqueue": ("q", "max bytes in POSIX mqueues", "bytes"),
    "nice": ("e", "max nice prio allowed to raise", ""),
    "nofile": ("n", "max number of open files", "files"),
    "nproc": ("u", "max number of processes", "processes"),
    "rss": ("m", "max resident set size", "bytes"),
    "rtprio": ("r", "max real-time priority", ""),
    "rttime": ("R", "timeout for real-time tasks", "microsecs"),
    "sigpending": ("i", "max number of pending signals", "signals"),
    "stack": ("s", "max stack size", "bytes"),
}
_POLICIES = ("OTHER", "FIFO", "RR", "BATCH", "IDLE", "DEADLINE")
_ARCHITECTURES = ("i386", "linux32", "linux64", "x86_64")


def _task(call: Call, word: str) -> Task | None:
    return process_table(call.process).get(int(word)) if re.fullmatch("[0-9]{1,9}", word) else None


@program("pmap", options="x|extended q|quiet p|show-path", lacks="X d c n h V A=")
async def pmap(call: Call) -> int:
    if not call.operands:
        raise UsageError("")
    for word in call.operands:
        if (task := _task(call, word)) is None:
            call.status = 42
            continue
        found = regions(call.memory, task) * may_see(call, task)
        rows = [_mapping(call, each) for each in found]
        total = sum(each.size_kb for each in found)
        if "x" in call.options:
            sums = f"{total:7} {sum(e.rss_kb for e in found):7} {sum(e.dirty_kb for e in found):7}"
            headings = ["Address           Kbytes     RSS   Dirty Mode  Mapping"]
            last = [f"{'-' * 16} {'------- ' * 3}", f"total kB         {sums}"]
        else:
            headings, last = [], [f" total {total:16}K"]
        shown = rows if "q" in call.options else [*headings, *rows, *last]
        await call.print(f"{task.pid}:   {visible(task.command)}", *shown)
    return call.status


def _mapping(call: Call, region: Region) -> str:
    name = region.name if "p" in call.options else posixpath.basename(region.name)
    if not region.name.startswith("/"):
        name = "  [ stack ]" if region.name == "[stack]" else "  [ anon ]"
    sizes = f"{region.size_kb:6}K"
    if "x" in call.options:
        sizes = f"{region.size_kb:7} {region.rss_kb:7} {region.dirty_kb:7}"
    return f"{region.start:016x} {sizes} {region.access[:3]}-- {name}"


@program(
    "prlimit",
    options="+p|pid= noheadings " + " ".join(f"{e[0]}=?|{name}=?" for name, e in _LIMITS.items()),
    lacks="o= raw h V",
    short_name=True,
)
async def prlimit(call: Call) -> int:
    options, process = call.options, call.process
    if (task := _task(call, options.get("p", str(process.pid)))) is None:
        raise Failure("failed to get the AS resource limit: No such process")
    live = process.context.running.get(task.pid)
    changed = dict(resource_limits(process, task))
    rows = [("RESOURCE", "DESCRIPTION", "SOFT", "HARD", "UNITS")] * ("noheadings" not in options)
    named = {name: each for name, each in _LIMITS.items() if each[0] in options}
    for name, (letter, description, unit) in (named or _LIMITS).items():
        scale, wanted = RESOURCES[letter].scale, options.get(letter, "").removeprefix("=")
        for kind, value in zip("SH", (wanted.split(":") * 2)[:2], strict=True):
            if re.fullmatch("[0-9]{1,18}|unlimited", value):
                changed[kind + letter] = str(int(value) // scale) if value.isdigit() else value
        limits = (limit_of(call.memory.machine, changed, kind + letter) for kind in "SH")
        soft, hard = (str(int(each) * scale) if each.isdigit() else each for each in limits)
        rows += [(name.upper(), description, soft, hard, unit)] * (not wanted)
    if live and may_see(call, task):
        live.files.resource_limits = changed
    if call.operands:
        return await become(call, call.operands, f"failed to execute {call.operands[0]}")
    await call.print(*aligned(rows, "<<>><") * (len(rows) > ("noheadings" not in options)))
    return 0


@program(
    "lsns", options="t|type= p|task= n|noheadings l|list", lacks="J o= r u h V", short_name=True
)
async def lsns(call: Call) -> int:
    tasks = [task for task in process_table(call.process).values() if may_see(call, task)]
    first = (
        str(tasks[0].pid),
        call.memory.accounts.user_name(tasks[0].uid),
        visible(tasks[0].command),
    )
    kinds = (
        each for each in NAMESPACES if "_" not in each and call.options.get("t") in (None, each)
    )
    rows = sorted((str(NAMESPACES[kind]), kind, str(len(tasks)), *first) for kind in kinds)
    headings = [("NS", "TYPE", "NPROCS", "PID", "USER", "COMMAND")] * ("n" not in call.options)
    await call.print(*aligned(headings + rows, "><>><<"))
    return 0


@fallback("lslocks", options="u|notruncate n|noheadings p|pid=")
async def lslocks(call: Call) -> int:
    tasks = [task for task in process_table(call.process).values() if task.service == "cron"]
    rows = [(t.name, str(t.pid), "FLOCK", "4B", "WRITE", *"000", "/run/crond.pid") for t in tasks]
    headings = [("COMMAND", "PID", "TYPE", "SIZE", "MODE", "M", "START", "END", "PATH")]
    await call.print(*aligned([*headings * bool(rows), *rows], "<>>><<>><"))
    return 0


@fallback("chrt", options="+p|pid m|max a|all-tasks f|fifo r|rr o|other b|batch i|idle v")
async def chrt(call: Call) -> int:
    words = call.operands
    if "m" in call.options:
        ranges = {name: "1/99" if name in ("FIFO", "RR") else "0/0" for name in _POLICIES}
        await call.print(*(f"SCHED_{name} min/max priority\t: {r}" for name, r in ranges.items()))
    elif len(words) < 2 - ("p" in call.options):
        raise UsageError("bad usage")
    elif "p" in call.options and not _task(call, words[-1]):
        raise Failure(f"failed to get pid {words[-1]}'s policy: No such process")
    elif len(words) == 1:
        subject = f"pid {words[0]}'s current scheduling"
        await call.print(f"{subject} policy: SCHED_OTHER", f"{subject} priority: 0")
    elif call.files.credentials.uid and not call.options.last_of(*"obi"):
        raise Failure("failed to set pid 0's policy: Operation not permitted")
    elif "p" not in call.options:
        return await become(call, words[1:], f"failed to execute {words[1]}")
    return 0


@fallback("choom", options="p|pid= n|adjust=")
async def choom(call: Call) -> int:
    if call.operands:
        return await become(call, call.operands, f"failed to execute {call.operands[0]}")
    if not (task := _task(call, call.options.get("p", ""))):
        raise UsageError("no PID or COMMAND specified")
    subject = f"pid {task.pid}'s current OOM score"
    score = text_of(call.files, f"/proc/{task.pid}/oom_score").strip() or "666"
    await call.print(f"{subject}: {score}", f"{subject} adjust value: 0")
    return 0


@fallback("getpcaps", options="")
async def getpcaps(call: Call) -> int:
    if not call.operands:
        raise Unsupported("")
    for word in call.operands[:64]:
        if task := _task(call, word):
            await call.print(f"{word}: ={'ep' * (not task.uid)}")
        else:
            call.write_error(f"Failed to get cap's for process {word}: (No such process)\n")
    return 0


@fallback("setarch", *_ARCHITECTURES, options="+R|addr-no-randomize 3 B|32bit v")
async def setarch(call: Call) -> int:
    argv = call.operands
    if call.process.argv[0].endswith("setarch") and not call.options.given:
        if not argv:
            raise UsageError("Not enough arguments")
        if argv[0] not in (*_ARCHITECTURES, "i686"):
            raise Failure(f"{argv[0]}: Unrecognized architecture")
        argv = [*filter(lambda word: word != "-R", argv[1:2]), *argv[2:]]
    return await become(call, argv or ["sh"], f"failed to execute {''.join(argv[:1])}")


@fallback(
    "unshare",
    "nsenter",
    options="+m|mount=? u|uts=? i|ipc=? n|net=? p|pid=? U|user=? C|cgroup=? f|fork r|map-root-user "
    "a|all t|target= mount-proc=?",
)
async def unshare(call: Call) -> int:
    """The command runs, and stays in the namespaces that it has."""
    if call.files.credentials.uid and not call.options.last_of("U", "r"):
        raise Failure(f"{call.program} failed: Operation not permitted")
    argv = call.operands or [call.environ.get("SHELL", "sh")]
    return await become(call, argv, f"failed to execute {argv[0]}")


@fallback(
    "setpriv", options="+d|dump reuid= regid= clear-groups init-groups keep-groups nnp|no-new-privs"
)
async def setpriv(call: Call) -> int:
    who, accounts = call.files.credentials, call.memory.accounts
    if "d" in call.options:
        facts = {
            "uid": who.uid,
            "euid": who.uid,
            "gid": who.gid,
            "egid": who.gid,
            "no_new_privs": 0,
        }
        await call.print(*(f"{name}: {value}" for name, value in facts.items()))
        return 0
    if not call.operands:
        raise UsageError("No program specified")
    if name := call.options.get("reuid"):
        user = accounts.user(int(name) if re.fullmatch("[0-9]{1,9}", name) else name)
        if who.uid or not user:
            raise Failure("setresuid failed: Operation not permitted", 127)
        call.files.credentials = accounts.credentials(user)
    return await become(call, call.operands, f"failed to execute {call.operands[0]}")


@fallback("mcookie", options="v|verbose f|file=")
async def mcookie(call: Call) -> int:
    await call.print(secrets.token_hex(16))
    return 0


@fallback("ischroot", options="t f")
async def ischroot(call: Call) -> int:
    return 2 if call.files.credentials.uid else 1


@fallback(
    "start-stop-daemon",
    options="S|start K|stop T|status x|exec= a|startas= n|name= p|pidfile= b|background "
    "m|make-pidfile o|oknodo q|quiet t|test s|signal= R|retry= c|chuid= u|user= d|chdir= "
    "remove-pidfile N|nicelevel= k|umask= v|verbose",
    failure_status=2,
)
async def start_stop_daemon(call: Call) -> int:
    options = call.options
    if not (verb := options.last_of("S", "K", "T")) or not options.last_of("x", "n", "p"):
        raise UsageError("need one of --start or --stop or --status", 3)
    if (file := options.get("x", "")) and not call.files.probe(file):
        raise Failure(f"unable to stat {file} (No such file or directory)")
    found = [
        task
        for task in process_table(call.process).values()
        if (not file or task.executable == call.files.real_path(file))
        and options.get("n", task.name)[:NAME_CHARACTERS] == task.name
        and (
            "p" not in options or text_of(call.files, options.get("p", "")).strip() == str(task.pid)
        )
    ]
    subject = options.get("n") or file or f"process in pidfile '{options.get('p')}'"
    if verb == "T":
        return 0 if found else 3
    if bool(found) == (verb == "S"):
        news = (
            f"{subject} already running." if found else f"No {subject} found running; none killed."
        )
        await call.print(*[news] * ("q" not in options))
        return int("o" not in options)
    if "t" in options:
        return 0
    if verb == "K":
        name = f"SIG{options.get('s', 'TERM').removeprefix('SIG')}"
        for task in found[:1]:
            send_signal(
                call.process, task.pid, signal.Signals.__members__.get(name, signal.SIGTERM)
            )
        return 0
    argv = [options.get("a", file), *call.operands]
    pid = call.process.pid
    if "b" in options:
        pid = detach(call.process, lambda child: child.execute(child.locate(argv[0]), argv)).pid
    if "m" in options:
        call.files.write(options.get("p", ""), encode(f"{pid}\n"))
    return 0 if "b" in options else await become(call, argv, f"unable to start {argv[0]}")
