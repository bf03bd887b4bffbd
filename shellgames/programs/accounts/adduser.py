"""Debian's friendlier adduser, addgroup, deluser and delgroup."""

import itertools
import re

from shellgames.posix.errors import Failure
from shellgames.programs.accounts import database as db
from shellgames.programs.accounts.asking import ask
from shellgames.programs.accounts.database import Database, Row
from shellgames.programs.accounts.passwords import change_password
from shellgames.programs.call import Call
from shellgames.programs.registry import program

NOGROUP_GID = 65534
_DETAILS = ("Full Name", "Room Number", "Work Phone", "Home Phone", "Other")
_BAD_NAME = (
    "Please enter a username matching the regular expression\n"
    "            configured via the NAME_REGEX configuration variable.  Use the\n"
    "            `--allow-bad-names' option to relax this check or reconfigure\n"
    "            NAME_REGEX in configuration."
)


async def _tell(call: Call, *lines: str) -> None:
    if "q" not in call.options:
        await call.print(*lines)


def _names(call: Call, action: str) -> list[str]:
    if call.files.credentials.uid:
        raise Failure(f"Only root may {action} the system.")
    if not 0 < len(call.operands) <= 2:
        raise Failure("Only one or two names allowed.")
    return call.operands


def _lowest_free(used: set[int], *, system: bool) -> int:
    first = db.FIRST_SYSTEM_ID if system else db.FIRST_ID
    return next(number for number in itertools.count(first) if number not in used)


def _group(database: Database, name: str) -> Row:
    group = database.find_group(name)
    if group is None or not db.is_id(group[db.GROUP_ID]):
        raise Failure(f"The group `{name}' does not exist.")
    return group


def _require_user(database: Database, name: str, status: int = 1) -> Row:
    if (row := database.passwd.get(name)) is None:
        raise Failure(f"The user `{name}' does not exist.", status)
    return row


@program(
    "adduser",
    "addgroup",
    options="system group home= shell= no-create-home uid= gid= ingroup= gecos|comment= q|quiet "
    "disabled-password disabled-login allow-bad-names|force-badname|allow-all-names",
    lacks="h conf= firstuid= lastuid= debug",
    hint="",
    short_name=True,
)
async def adduser(call: Call) -> int:
    name, *rest = _names(call, "add a user or group to")
    database, options = Database(call), call.options
    if rest:
        _require_user(database, name)
        group = _group(database, rest[0])
        if name in db.members(group):
            call.warn(f"The user `{name}' is already a member of `{rest[0]}'.")
            return 0
        database.join(name, group)
        database.save(rest[0], "members changed", "group")
        await _tell(call, f"Adding user `{name}' to group `{rest[0]}' ...", "Done.")
        return 0
    lax = "allow-bad-names" in options or "system" in options
    if not db.is_name(name) or not (lax or re.fullmatch(r"[a-z][-a-z0-9_]*\$?", name)):
        raise Failure(_BAD_NAME)
    for key, value in options.given:
        if not (db.is_id(value) if key in ("uid", "gid") else db.is_field(value)):
            raise Failure(f'Value "{value}" invalid for option {key}')
    if call.program == "addgroup" or ("group" in options and "system" not in options):
        return await _add_group(call, database, name)
    if database.passwd.get(name):
        raise Failure(f"The user `{name}' already exists.")
    return await _add_user(call, database, name)


async def _add_group(call: Call, database: Database, name: str) -> int:
    if database.group.get(name):
        raise Failure(f"The group `{name}' already exists.")
    free = _lowest_free(database.group.ids(), system="system" in call.options)
    gid = int(call.options.get("gid") or free)
    database.add_group(name, gid)
    database.save(name, "added", "group")
    await _tell(call, f"Adding group `{name}' (GID {gid}) ...", "Done.")
    return 0


async def _add_user(call: Call, database: Database, name: str) -> int:
    options, system = call.options, "system" in call.options
    used = database.passwd.ids()
    uid = int(options.get("uid") or _lowest_free(used | database.group.ids(), system=system))
    if uid in used:
        raise Failure(f"The UID {uid} is already in use.")
    shared = options.get("ingroup") or options.get("gid")
    if system and "group" not in options:
        shared = shared or str(NOGROUP_GID)
    if not shared and database.group.get(name):
        raise Failure(f"The group `{name}' already exists.")
    if not shared:
        database.add_group(name, uid)
    group = _group(database, shared or name)
    gid, home = int(group[db.GROUP_ID]), options.get("home") or f"/home/{name}"
    if system:
        home = options.get("home", "/nonexistent")
        story = [
            f"Adding system user `{name}' (UID {uid}) ...",
            f"Adding new group `{name}' (GID {gid}) ...",
            f"Adding new user `{name}' (UID {uid}) with group `{group[db.NAME]}' ...",
        ]
    else:
        story = [
            f"Adding user `{name}' ...",
            f"Adding new group `{name}' ({gid}) ...",
            f"Adding new user `{name}' ({uid}) with group `{group[db.NAME]} ({gid})' ...",
        ]
    shell = options.get("shell", "/usr/sbin/nologin" if system else "/bin/bash")
    database.passwd.add(name, "x", uid, gid, options.get("gecos", ""), home, shell)
    database.aging(name)
    database.save(name, "added")
    await _tell(call, *story[:: 2 if shared else 1])
    await _make_home(call, database, home, uid, gid)
    if not system:
        await _interview(call, name)
    return 0


async def _make_home(call: Call, database: Database, home: str, uid: int, gid: int) -> None:
    if home == "/nonexistent":
        await _tell(call, f"Not creating `{home}'.")
    elif "no-create-home" in call.options:
        await _tell(call, f"Not creating home directory `{home}'.")
    elif call.files.probe(home):
        call.warn(f"The home directory `{home}' already exists.  Not touching this directory.")
    else:
        database.make_home(home, uid, gid, 0o700)
        await _tell(
            call, f"Creating home directory `{home}' ...", "Copying files from `/etc/skel' ..."
        )


async def _interview(call: Call, name: str) -> None:
    if "disabled-password" not in call.options and "disabled-login" not in call.options:
        while not await change_password(call, name):
            if not (await ask(call, "Try again? [y/N] ") or "").lower().startswith("y"):
                break
    details = [call.options.get("gecos", ""), "", "", ""]
    while "gecos" not in call.options:
        await call.print(
            f"Changing the user information for {name}",
            "Enter the new value, or press ENTER for the default",
        )
        details = [await ask(call, f"\t{label} []: ") or "" for label in _DETAILS]
        details = details if details[-1] else details[:-1]
        if (
            not (await ask(call, "Is the information correct? [Y/n] ") or "")
            .lower()
            .startswith("n")
        ):
            break
    database = Database(call)
    _require_user(database, name)[db.COMMENT] = ",".join(filter(db.is_field, details))
    if everybody := database.group.get("users"):
        database.join(name, everybody)
        await _tell(
            call,
            f"Adding new user `{name}' to supplemental / extra groups `users' ...",
            f"Adding user `{name}' to group `users' ...",
        )
    database.save(name, "changed")


@program(
    "deluser",
    "delgroup",
    options="group system remove-home remove-all-files only-if-empty q|quiet no-preserve-root",
    lacks="h backup backup-to= conf=",
    hint="",
    short_name=True,
)
async def deluser(call: Call) -> int:
    name, *rest = _names(call, "remove a user or group from")
    database = Database(call)
    if rest:
        _require_user(database, name, 2)
        if name not in db.members(group := _group(database, rest[0])):
            raise Failure(f"The user `{name}' is not a member of group `{rest[0]}'.", 6)
        database.leave(name, group)
        database.save(rest[0], "members changed", "group")
        await _tell(call, f"Removing user `{name}' from group `{rest[0]}' ...", "Done.")
    elif call.program == "delgroup" or "group" in call.options:
        if user := database.primary_user(_group(database, name)):
            raise Failure(f"`{user}' still has `{name}' as their primary group!", 7)
        database.remove_group(name)
        database.save(name, "removed", "group")
        await _tell(call, f"Removing group `{name}' ...", "Done.")
    else:
        return await _remove_user(call, database, name)
    return 0


async def _remove_user(call: Call, database: Database, name: str) -> int:
    row = _require_user(database, name, 2)
    if row[db.UID] == "0" and "no-preserve-root" not in call.options:
        await call.print(
            "WARNING: You are just about to delete the root account (uid 0)",
            "Usually this is never required as it may render the whole system unusable",
            "If you really want this, call deluser with parameter --no-preserve-root",
            "Stopping now without having performed any action",
        )
        return 9
    database.remove_user(name)
    database.save(name, "removed")
    doomed = [f"/var/spool/cron/crontabs/{name}"]
    if "remove-home" in call.options or "remove-all-files" in call.options:
        await _tell(call, "Looking for files to backup/remove ...", "Removing files ...")
        doomed.append(row[db.HOME])
    await call.process.run(["rm", "-rf", "--", *doomed], path="/usr/bin/rm")
    await _tell(call, "Removing crontab ...", f"Removing user `{name}' ...", "Done.")
    return 0
