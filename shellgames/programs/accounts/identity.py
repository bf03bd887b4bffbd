"""id, whoami, groups, logname and getent."""

import os
from collections.abc import AsyncIterator

from shellgames.memory.accounts import DATABASE_BYTES, Accounts
from shellgames.memory.inode import Credentials
from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.posix.quoting import curly
from shellgames.posix.text import decode
from shellgames.programs.accounts.database import is_id
from shellgames.programs.call import Call
from shellgames.programs.network.hosts import host_table
from shellgames.programs.registry import program
from shellgames.timeline.reading import text_of

KEY_NOT_FOUND = 2
_NUMBERED = {"passwd": True, "group": True, "shadow": False, "gshadow": False}
_TABLES = ("services", "protocols", "networks", "rpc")
_OTHER_DATABASES = ("aliases", "ethers", "netgroup", "ahostsv6")


async def _subjects(
    call: Call, *, by_number: bool
) -> AsyncIterator[tuple[str, Credentials | None]]:
    accounts = call.memory.accounts
    if not call.operands:
        yield "", call.files.credentials
    for name in call.operands:
        user = accounts.user(name) or (by_number and is_id(name) and accounts.user(int(name)))
        yield name, accounts.credentials(user) if user else None
        await call.checkpoint()


def _group_ids(who: Credentials) -> list[int]:
    return [*dict.fromkeys((who.gid, *who.groups))]


@program("id", options="a Z|context g|group G|groups n|name r|real u|user z|zero")
async def id_(call: Call) -> int:
    options = call.options
    chosen = [key for key in "ugG" if key in options]
    if "Z" in options:
        raise Failure("--context (-Z) works only on an SELinux-enabled kernel")
    if len(chosen) > 1:
        raise Failure('cannot print "only" of more than one choice')
    if not chosen and ("n" in options or "r" in options):
        raise Failure("cannot print only names or real IDs in default format")
    if not chosen and "z" in options:
        raise Failure("option --zero not permitted in default format")
    accounts = call.memory.accounts
    async for name, who in _subjects(call, by_number=True):
        if who is None:
            call.fail(f"{curly(name)}: no such user")
        elif chosen:
            numbers = {"u": [who.uid], "g": [who.gid], "G": _group_ids(who)}[chosen[0]]
            lookup = accounts.user_name if chosen == ["u"] else accounts.group_name
            words = map(lookup if "n" in options else str, numbers)
            await call.write("\0".join(words) + "\0" if "z" in options else " ".join(words) + "\n")
        else:
            await call.print(_describe(accounts, who))
    return call.status


def _describe(accounts: Accounts, who: Credentials) -> str:
    def named(number: int, name: str) -> str:
        return name if name == str(number) else f"{number}({name})"

    groups = [named(gid, accounts.group_name(gid)) for gid in _group_ids(who)]
    user = named(who.uid, accounts.user_name(who.uid))
    return f"uid={user} gid={groups[0]} groups={','.join(groups)}"


@program("groups", options="")
async def groups(call: Call) -> int:
    async for name, who in _subjects(call, by_number=False):
        if who is None:
            call.fail(f"{curly(name)}: no such user")
        else:
            names = " ".join(map(call.memory.accounts.group_name, _group_ids(who)))
            await call.print(f"{name} : {names}" if name else names)
    return call.status


@program("whoami", "logname", options="")
async def whoami(call: Call) -> int:
    if call.operands:
        raise UsageError(f"extra operand {curly(call.operands[0])}")
    uid = call.files.credentials.uid
    if call.program == "logname":
        await call.print(call.process.login.user)
    elif user := call.memory.accounts.user(uid):
        await call.print(user.name)
    else:
        raise Failure(f"cannot find name for user ID {uid}")
    return 0


@program(
    "getent",
    options="s|service= i|no-idn",
    lacks="usage V",
)
async def getent(call: Call) -> int:
    if not call.operands:
        raise UsageError("wrong number of arguments")
    database, *keys = call.operands
    entries = _entries(call, database)
    if not keys:
        await call.print(*(text for _, text in entries))
    for key in keys:
        if text := next((text for names, text in entries if key in names), None):
            await call.print(text)
        else:
            call.status = KEY_NOT_FOUND
        await call.checkpoint()
    return call.status


def _entries(call: Call, database: str) -> list[tuple[list[str], str]]:
    """Return each entry of a database with the keys that find it."""
    if database in _NUMBERED:
        path = f"/etc/{database}"
        content = call.files.read(path, DATABASE_BYTES) if call.files.access(path, os.R_OK) else b""
        rows = [line.split(":") for line in decode(content).split("\n")]
        keys = slice(0, 3 if _NUMBERED[database] else 1, 2)
        return [(row[keys], ":".join(row)) for row in rows if len(row) > 3]
    if database == "hosts":
        return [
            ([ip, *names], f"{ip:<15} {' '.join(names)}") for ip, names in host_table(call.files)
        ]
    if database in ("ahosts", "ahostsv4"):
        return [
            ([ip, *names], f"{ip:<15} STREAM {names[0]}\n{ip:<15} DGRAM  \n{ip:<15} RAW    ")
            for ip, names in host_table(call.files)
            if ":" not in ip
        ]
    if database == "initgroups":
        accounts = call.memory.accounts
        others = ((u.name, _group_ids(accounts.credentials(u))[1:]) for u in accounts.users())
        return [
            ([name], f"{name:21}" + "".join(f" {gid}" for gid in gids)) for name, gids in others
        ]
    if database in _TABLES:
        lines = text_of(call.files, f"/etc/{database}").splitlines()
        rows = [row for line in lines if (row := line.partition("#")[0].split())[1:]]
        return [
            (
                [*row, row[1].partition("/")[0], f"{row[0]}/{row[1][-3:]}"],
                f"{row[0]:21} {' '.join(row[1:])}",
            )
            for row in rows
        ]
    if database in _OTHER_DATABASES:
        raise Unsupported(f"Enumeration not supported on {database}")
    call.write_error(f"Unknown database: {database}\n")
    raise UsageError("")
