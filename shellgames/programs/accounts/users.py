"""useradd, usermod and userdel."""

import os

from shellgames.memory.accounts import USER_GROUPS
from shellgames.posix.errors import Failure, UsageError
from shellgames.programs.accounts import database as db
from shellgames.programs.accounts.database import Database, Row
from shellgames.programs.accounts.passwords import day_number
from shellgames.programs.call import Call
from shellgames.programs.registry import program

BAD_SYNTAX, BAD_ARGUMENT, ID_IN_USE, NOT_FOUND, USER_BUSY, NAME_IN_USE = 2, 3, 4, 6, 8, 9
HOME_FAILURE = 12
USERS_GID = 100
_FIELDS = {"c": db.COMMENT, "d": db.HOME, "s": db.SHELL}
_DEFAULTS = (
    *("GROUP=100", "HOME=/home", "INACTIVE=-1", "EXPIRE=", "SHELL=/bin/sh", "SKEL=/etc/skel"),
    *("CREATE_MAIL_SPOOL=no", "LOG_INIT=yes"),
)


@program(
    "useradd",
    options="badname b|base-dir= c|comment= d|home-dir|home= D|defaults e|expiredate= f|inactive= "
    "g|gid= G|groups= k|skel= K|key= l|no-log-init m|create-home M|no-create-home N|no-user-group "
    "o|non-unique p|password= r|system s|shell= u|uid= U|user-group",
    lacks="h R= P= Z=",
    failure_status=BAD_SYNTAX,
    short_name=True,
)
async def useradd(call: Call) -> int:
    options = call.options
    if "D" in options:
        await call.print(*_DEFAULTS)
        return 0
    _check_values(call)
    database = Database(call)
    primary, further = _named_groups(call, database)
    name = sole_operand(call)
    if not db.is_name(name):
        raise Failure(f"invalid user name '{name}': use --badname to ignore", BAD_ARGUMENT)
    if database.passwd.get(name):
        raise Failure(f"user '{name}' already exists", NAME_IN_USE)
    wants_own_group = primary is None and "N" not in options
    if wants_own_group and database.group.get(name):
        advice = "if you want to add this user to that group, use -g."
        raise Failure(f"group {name} exists - {advice}", NAME_IN_USE)
    database = Database.locked(call)
    uid = _new_uid(call, database, name)
    gid = int(primary[db.GROUP_ID]) if primary else USERS_GID
    if wants_own_group:
        taken = database.group.ids()
        gid = db.next_id(taken, system="r" in options) if uid in taken else uid
        database.add_group(name, gid)
    home = options.get("d", f"{options.get('b', '/home')}/{name}")
    database.passwd.add(
        name, "x", uid, gid, options.get("c", ""), home, options.get("s", "/bin/sh")
    )
    ages = ("", "", "") if "r" in options else (0, 99999, 7)
    expiry = day_number(options.get("e", ""))
    database.shadow.add(name, options.get("p", "!"), db.today(), *ages, "", expiry)
    for group in further:
        database.join(name, group)
    database.save(name, "added")
    if "m" in options:
        _make_home(call, database, home, uid, gid)
    return 0


def sole_operand(call: Call) -> str:
    if len(call.operands) != 1:
        raise UsageError("")
    return call.operands[0]


def _check_values(call: Call) -> None:
    for key, value in call.options.given:
        if key == "u" and not db.is_id(value):
            raise Failure(f"invalid user ID '{value}'", BAD_ARGUMENT)
        if key == "s" and (value[:1] not in "/*" or not db.is_field(value)):
            raise Failure(f"invalid shell '{value}'", BAD_ARGUMENT)
        if key == "s" and value and not call.files.access(value, os.X_OK):
            call.warn(f"Warning: missing or non-executable shell '{value}'")
        if key in "db" and not (value.startswith("/") and db.is_field(value)):
            raise Failure(f"invalid home directory '{value}'", BAD_ARGUMENT)
        if key in "cp" and not db.is_field(value):
            raise Failure(f"invalid {'comment' if key == 'c' else 'field'} '{value}'", BAD_ARGUMENT)


def _named_groups(call: Call, database: Database) -> tuple[Row | None, list[Row]]:
    """Return the groups of -g and -G."""

    def find(key: str) -> Row:
        group = database.find_group(key)
        if group is None or not db.is_id(group[db.GROUP_ID]):
            raise Failure(f"group '{key}' does not exist", NOT_FOUND)
        return group

    primary, further = call.options.get("g"), call.options.get("G", "").split(",", USER_GROUPS)
    return None if primary is None else find(primary), [*map(find, filter(None, further))]


def _new_uid(call: Call, database: Database, name: str) -> int:
    used = database.passwd.ids()
    if (text := call.options.get("u")) is None:
        return db.next_id(used, system="r" in call.options)
    uid = int(text)
    if uid in used and "o" not in call.options:
        raise Failure(f"UID {uid} is not unique", ID_IN_USE)
    if "r" not in call.options and not db.FIRST_ID <= uid <= db.LAST_ID:
        limits = f"UID_MIN {db.FIRST_ID} and UID_MAX {db.LAST_ID}"
        call.write_error(f"useradd warning: {name}'s uid {uid} outside of the {limits} range.\n")
    return uid


def _make_home(call: Call, database: Database, home: str, uid: int, gid: int) -> None:
    if call.files.probe(home):
        call.warn(f"warning: the home directory {home} already exists.")
        call.warn("Not copying any file from skel directory into it.")
        return
    try:
        database.make_home(home, uid, gid, 0o755)
    except OSError:
        raise Failure(f"cannot create directory {home}", HOME_FAILURE) from None


@program(
    "usermod",
    options="a|append b|badname c|comment= d|home= e|expiredate= f|inactive= g|gid= G|groups= "
    "l|login= L|lock m|move-home o|non-unique p|password= r|remove s|shell= u|uid= U|unlock",
    lacks="h R= P= Z= v= V= w= W=",
    failure_status=BAD_SYNTAX,
    short_name=True,
)
async def usermod(call: Call) -> int:
    options, database = call.options, Database(call)
    _check_values(call)
    primary, further = _named_groups(call, database)
    name = sole_operand(call)
    if (row := database.passwd.get(name)) is None:
        raise Failure(f"user '{name}' does not exist", NOT_FOUND)
    if not options.given:
        raise UsageError("no options")
    if "a" in options and "G" not in options:
        raise UsageError("-a flag is only allowed with the -G flag")
    fields = {_FIELDS[key]: value for key, value in options.given if key in _FIELDS}
    fields |= _new_identity(call, database, row) | (
        {db.GID: primary[db.GROUP_ID]} if primary else {}
    )
    if all(row[field] == value for field, value in fields.items()) and not any(
        key in options for key in "GLUpef"
    ):
        await call.print("usermod: no changes")
        return 0
    Database.locked(call)
    _change_secret(call, database, name)
    if "G" in options:
        _change_groups(call, database, name, further)
    _rename(database, name, fields.get(db.NAME, name))
    old_home = row[db.HOME]
    for field, value in fields.items():
        row[field] = value
    database.save(name, "changed")
    if "m" in options and call.files.probe(old_home):
        call.files.rename(old_home, row[db.HOME])
    return 0


def _new_identity(call: Call, database: Database, row: Row) -> dict[int, str]:
    name, uid = call.options.get("l", row[db.NAME]), call.options.get("u", row[db.UID])
    if name != row[db.NAME] and not db.is_name(name):
        raise Failure(f"invalid user name '{name}': use --badname to ignore", BAD_ARGUMENT)
    if name != row[db.NAME] and database.passwd.get(name):
        raise Failure(f"user '{name}' already exists", NAME_IN_USE)
    if uid != row[db.UID] and int(uid) in database.passwd.ids() and "o" not in call.options:
        raise Failure(f"UID '{uid}' already exists", ID_IN_USE)
    return {db.NAME: name, db.UID: uid}


def _change_secret(call: Call, database: Database, name: str) -> None:
    for key, value in call.options.given:
        if key == "p":
            database.set_hash(name, value)
        elif key in "LU":
            row = database.aging(name)
            row[db.HASH] = "!" * (key == "L") + row[db.HASH].removeprefix("!")
        elif key in "ef":
            database.aging(name)[db.EXPIRES if key == "e" else db.INACTIVE_DAYS] = day_number(value)


def _change_groups(call: Call, database: Database, name: str, named: list[Row]) -> None:
    if "r" in call.options:
        left, joined = named, []
    else:
        left, joined = [] if "a" in call.options else database.groups_of(name), named
    for group in left:
        database.leave(name, group)
    for group in joined:
        database.join(name, group)


def _rename(database: Database, old: str, new: str) -> None:
    if old != new:
        database.aging(old)[db.NAME] = new
        for group in database.groups_of(old):
            database.leave(old, group)
            database.join(new, group)


@program(
    "userdel",
    options="f|force r|remove",
    lacks="h R= P= Z",
    failure_status=BAD_SYNTAX,
    short_name=True,
)
async def userdel(call: Call) -> int:
    name = sole_operand(call)
    if (user := call.memory.accounts.user(name)) is None:
        raise Failure(f"user '{name}' does not exist", NOT_FOUND)
    running = call.process.context.running.values()
    pids = [each.pid for each in running if each.files.credentials.uid == user.uid]
    if pids or user.uid == 0:
        call.warn(f"user {name} is currently used by process {pids[0] if user.uid else 1}")
        if "f" not in call.options:
            return USER_BUSY
    database = Database.locked(call)
    database.remove_user(name)
    database.save(name, "removed")
    if "r" in call.options:
        for what, path in (("mail spool", f"/var/mail/{name}"), ("home directory", user.home)):
            if not (inode := call.files.probe(path)):
                call.warn(f"{name} {what} ({path}) not found")
            elif inode.uid != user.uid and "f" not in call.options:
                raise Failure(f"{path} not owned by {name}, not removing", HOME_FAILURE)
            else:
                await call.process.run(["rm", "-rf", "--", path], path="/usr/bin/rm")
    return 0
