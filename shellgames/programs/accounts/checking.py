"""Reports on the accounts, and checks of their files: lslogins, pinky, faillog, pwck and grpck."""

import collections
import time
from collections.abc import Iterator

from shellgames.kernel.processes import process_table, terminal_leaders
from shellgames.memory.accounts import User
from shellgames.posix.errors import Failure, Unsupported
from shellgames.programs.accounts import database as db
from shellgames.programs.accounts.database import Database
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.programs.system.tables import aligned
from shellgames.timeline.reading import text_of
from shellgames.timeline.timeline import Timeline

BAD_ENTRIES = 2
_USUAL = "UID,USER,PROC,PWD-LOCK,PWD-DENY,LAST-LOGIN,GECOS"
_LABELS = {
    "USER": "Username",
    "UID": "UID",
    "GECOS": "Gecos field",
    "HOMEDIR": "Home directory",
    "SHELL": "Shell",
    "NOLOGIN": "No login",
    "PWD-LOCK": "Password is locked",
    "PWD-EMPTY": "Password not required (empty)",
    "PWD-DENY": "Login by password disabled",
    "GROUP": "Primary group",
    "GID": "GID",
    "LAST-LOGIN": "Last login",
    "LAST-TTY": "Last terminal",
    "LAST-HOSTNAME": "Last hostname",
    "HUSHED": "Hushed",
    "PROC": "Running processes",
}
_FLAGS = ("NOLOGIN", "PWD-LOCK", "PWD-EMPTY", "PWD-DENY", "HUSHED")


def _short_time(moment: float) -> str:
    then, now = time.gmtime(moment), time.gmtime()
    form = "%H:%M" if then[:3] == now[:3] else "%b%d/%H:%M" if then[0] == now[0] else "%Y-%b%d"
    return time.strftime(form, then)


def _facts(call: Call, users: list[User]) -> Iterator[dict[str, str]]:
    database, latest = Database(call), {e.user: e for e in Timeline.of(call.memory).logins()}
    counts = collections.Counter(task.uid for task in process_table(call.process).values())
    for user in users:
        hashed, login = database.password_hash(user.name), latest.get(user.name)
        secrets = hashed[:1] == "!" and len(hashed) > 2, not hashed, hashed[:1] in ("!", "*")
        flags = ("" if call.files.credentials.uid else str(int(each)) for each in secrets)
        row = database.passwd.get(user.name)
        values = (
            *(user.name, user.uid, row[db.COMMENT] if row else "", user.home, user.shell),
            *(int(user.shell.endswith(("nologin", "false"))), *flags),
            *(call.memory.accounts.group_name(user.gid), user.gid),
            *((_short_time(login.started), login.terminal, login.source) if login else ("",) * 3),
            *(0, counts[user.uid]),
        )
        yield dict(zip(_LABELS, map(str, values), strict=True))


@fallback("lslogins", options="u|user-accs s|system-accs l|logins= o|output= noheadings")
async def lslogins(call: Call) -> int:
    options, users = call.options, sorted(call.memory.accounts.users(), key=lambda each: each.uid)
    names = call.operands[:1] or [*filter(None, options.get("l", "").split(","))]
    if kind := options.last_of("u", "s"):
        span = range(db.FIRST_ID, db.LAST_ID) if kind == "u" else range(101, db.FIRST_ID)
        users = [each for each in users if each.uid in span or (kind == "u" and not each.uid)]
    found = [*_facts(call, [each for each in users if not names or each.name in names])]
    if call.operands and not found:
        raise Failure(f"cannot found '{names[0]}'")
    if call.operands:
        words = {key: {"0": "no", "1": "yes"}.get(found[0][key], "") for key in _FLAGS}
        rows = (f"{_LABELS[key] + ':':36}{text:36}" for key, text in (found[0] | words).items())
        await call.print(*rows, "", "Last logs:", "")
        return 0
    columns = options.get("o", _USUAL).upper().split(",")[:32]
    if unknown := [each for each in columns if each not in _LABELS]:
        raise Failure(f"unknown column: {unknown[0]}")
    table = [columns] * ("noheadings" not in options) + [[e[c] for c in columns] for e in found]
    sides = "".join("<>"[each in (*_FLAGS, "UID", "GID", "PROC", "LAST-LOGIN")] for each in columns)
    await call.print(*aligned(table, sides) if table else ())
    return 0


@fallback("pinky", options="s l f w i q b h p")
async def pinky(call: Call) -> int:
    passwd = Database(call).passwd
    if "l" in call.options:
        for row in filter(None, map(passwd.get, call.operands)):
            await call.print(
                f"Login name: {row[db.NAME]:28}In real life:  {row[db.COMMENT].partition(',')[0]}",
                f"Directory: {row[db.HOME]:29}Shell:  {row[db.SHELL]}\n",
            )
        return 0
    await call.print(f"Login    {'Name':20} TTY      Idle   {'When':16} Where")
    for terminal, leader in sorted(terminal_leaders(call.process).items()):
        login = leader.login
        name = (passwd.get(login.user) or [""] * 7)[db.COMMENT].partition(",")[0]
        when = time.strftime("%F %H:%M", time.gmtime(login.time))
        await call.print(f"{login.user:8} {name[:19]:20} {terminal:15} {when} {login.source}")
    return 0


@fallback("faillog", options="a|all u|user= r|reset")
async def faillog(call: Call) -> int:
    """Only `login` writes that log, and nobody uses the console."""
    names = [
        e.name for e in call.memory.accounts.users() if call.options.get("u") in (None, e.name)
    ]
    if not names:
        raise Failure(f"Unknown user or range: {call.options.get('u')}", 3)
    if call.options.last_of("a", "u") and "r" not in call.options:
        rows = (f"{name:12}    0        0   01/01/70 00:00:00 +0000  " for name in names)
        await call.print(f"Login       Failures Maximum {'Latest':24} On\n", *rows)
    return 0


@fallback("faillock", options="user= reset dir=")
async def faillock(call: Call) -> int:
    if "user" not in call.options:
        raise Failure("Error reading tally directory: No such file or directory", 2)
    return 0


@fallback("pwck", "grpck", options="r|read-only q|quiet s|sort b|badname", failure_status=3)
async def check(call: Call) -> int:
    is_users = call.program == "pwck"
    if len(call.operands) > 2:
        raise Unsupported("")
    if call.files.credentials.uid:
        raise Failure(f"cannot open /etc/{'shadow' if is_users else 'gshadow'}")
    database = Database(call)
    table, kind = (database.passwd, "password") if is_users else (database.group, "group")
    width, problems = 7 if is_users else 4, []
    for line in text_of(call.files, table.path).splitlines():
        row = line.split(":")
        if len(row) != width or table.get(row[0]) != row:
            fault = "invalid" if len(row) != width else "duplicate"
            problems += [f"{fault} {kind} {'file ' * (fault == 'invalid')}entry"]
            problems += [f"delete line '{line}'? No"]
        elif not is_users:
            gone = (name for name in db.members(row) if not database.passwd.get(name))
            problems += (f"group {row[0]}: no user {name}" for name in gone)
        elif "q" not in call.options:
            for what, path in (("directory", row[db.HOME]), ("program", row[db.SHELL])):
                if path not in ("", "/nonexistent") and not call.files.probe(path):
                    problems.append(f"user '{row[0]}': {what} '{path}' does not exist")
        await call.checkpoint()
    await call.print(*problems, *[f"{call.program}: no changes"] * bool(problems))
    return BAD_ENTRIES * bool(problems)
