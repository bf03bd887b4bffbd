"""passwd, chpasswd, chage and chsh."""

import calendar
import os
import time

from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.text import decode
from shellgames.programs.accounts import database as db
from shellgames.programs.accounts.asking import ask, is_password_of, own_name
from shellgames.programs.accounts.database import Database, Row
from shellgames.programs.call import Call
from shellgames.programs.registry import program

ATTEMPTS = 3
SHORTEST_PASSWORD = 6
PAM_FAILURE = 10
NEVER_DAYS = 10_000
_TOKEN_ERROR = "Authentication token manipulation error"
_PASSWD_FIELDS = {"n": db.MIN_DAYS, "x": db.MAX_DAYS, "w": db.WARN_DAYS, "i": db.INACTIVE_DAYS}
_CHAGE_FIELDS = {"m": db.MIN_DAYS, "M": db.MAX_DAYS, "W": db.WARN_DAYS, "I": db.INACTIVE_DAYS}
_CHAGE_FIELDS |= {"d": db.CHANGED, "E": db.EXPIRES}


@program(
    "passwd",
    options="a|all d|delete e|expire k|keep-tokens i|inactive= l|lock n|mindays= q|quiet S|status "
    "u|unlock w|warndays= x|maxdays=",
    lacks="h r= R=",
    failure_status=6,
    short_name=True,
)
async def passwd(call: Call) -> int:
    name = call.operands[0] if call.operands else own_name(call)
    is_root, database = call.files.credentials.uid == 0, Database(call)
    edits = [(key, value) for key, value in call.options.given if key in "deilnuwx"]
    if len(call.operands) > 1 or (edits and not call.operands):
        raise UsageError("", 2)
    if not is_root and (edits or "a" in call.options):
        raise Failure("Permission denied.", 1)
    if database.passwd.get(name) is None:
        raise Failure(f"user '{name}' does not exist", 1)
    if not is_root and name != own_name(call):
        raise Failure(f"You may not view or modify password information for {name}.", 1)
    if "S" in call.options:
        rows = database.shadow.rows if "a" in call.options else [database.aging(name)]
        await call.print(*map(_status_line, rows))
    elif edits:
        for key, value in edits:
            _edit(database.aging(name), key, value)
        database.save(name, "password settings changed")
        if "q" not in call.options:
            await call.print("passwd: password changed.")
    else:
        return 0 if await change_password(call, name) else PAM_FAILURE
    return 0


async def change_password(call: Call, name: str) -> bool:
    """Hold PAM's conversation, and store the new password."""
    if (password := await _converse(call, name)) is not None:
        try:
            database = Database(call)
            database.set_password(name, password)
            database.save(name, "password changed")
        except Failure:
            pass
        else:
            call.write_error("passwd: password updated successfully\n")
            return True
    call.write_error(f"passwd: {_TOKEN_ERROR}\npasswd: password unchanged\n")
    return False


async def _converse(call: Call, name: str) -> str | None:
    old = None
    if call.files.credentials.uid:
        await call.print(f"Changing password for {name}.")
        old = await ask(call, "Current password: ", hidden=True)
        if not await is_password_of(call, name, old):
            return None
    for _ in range(ATTEMPTS):
        new = await ask(call, "New password: ", hidden=True)
        again = None if new is None else await ask(call, "Retype new password: ", hidden=True)
        if new is None or new != again:
            aborted = "Password change has been aborted."
            call.write_error(f"{aborted if again is None else 'Sorry, passwords do not match.'}\n")
            return None
        if not (objection := _objection(old, new)):
            return new
        call.write_error(f"{objection}\n")
    return None


def _objection(old: str | None, new: str) -> str:
    """Judge a new password. Root, who gave no old one, may choose any."""
    if not new:
        return "No password has been supplied."
    if new == old:
        return "The password has not been changed."
    if old is not None and len(new) < SHORTEST_PASSWORD:
        return "You must choose a longer password."
    return ""


def _edit(row: Row, key: str, value: str) -> None:
    if key in _PASSWD_FIELDS:
        row[_PASSWD_FIELDS[key]] = _days(value)
    elif key == "e":
        row[db.CHANGED] = "0"
    elif key == "u" and row[db.HASH] == "!":
        raise Failure(
            "unlocking the password would result in a passwordless account.\nYou should set a "
            "password with usermod -p to unlock the password of this account.",
            3,
        )
    else:
        unlocked = row[db.HASH].removeprefix("!")
        row[db.HASH] = {"d": "", "l": f"!{unlocked}", "u": unlocked}[key]


def _status_line(row: Row) -> str:
    state = "NP" if not row[db.HASH] else "L" if row[db.HASH][0] in "!*" else "P"
    ages = (row[field] or "-1" for field in _PASSWD_FIELDS.values())
    return " ".join([row[db.NAME], state, _date("%Y-%m-%d", _number(row[db.CHANGED])), *ages])


def _number(text: str) -> int:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 7 else -1


def _date(layout: str, day: int) -> str:
    return "never" if day < 0 else time.strftime(layout, time.gmtime(day * db.DAY_S))


def _days(text: str) -> str:
    if text != "-1" and _number(text) < 0:
        raise UsageError(f"invalid numeric argument '{text}'")
    return "" if text == "-1" else text


def day_number(text: str) -> str:
    """Read a date, or a count of days since 1970, as a field of /etc/shadow."""
    if text in ("", "-1") or _number(text) >= 0:
        return text.removeprefix("-1")
    try:
        return str(calendar.timegm(time.strptime(text, "%Y-%m-%d")) // db.DAY_S)
    except ValueError:
        raise Failure(f"invalid date '{text}'") from None


@program(
    "chpasswd",
    options="c|crypt-method= e|encrypted m|md5 s|sha-rounds=",
    lacks="h R=",
    failure_status=2,
    short_name=True,
)
async def chpasswd(call: Call) -> int:
    call.failure_status = 1
    through_pam = not call.options.given
    if not through_pam:
        Database.locked(call)
    number = 0
    while (line := await ask(call, "")) is not None:
        number += 1
        name, colon, password = line.partition(":")
        database = Database(call)
        if not colon:
            call.fail(f"line {number}: missing new password")
        elif through_pam:
            _set_through_pam(call, database, number, name, password)
        elif database.passwd.get(name) is None:
            call.fail(f"line {number}: user '{name}' does not exist")
        else:
            (database.set_hash if "e" in call.options else database.set_password)(name, password)
            database.save(name, "password changed")
        await call.checkpoint()
    if call.status and not through_pam:
        call.warn("error detected, changes ignored")
    return call.status


def _set_through_pam(call: Call, database: Database, number: int, name: str, password: str) -> None:
    if database.passwd.get(name) and not call.files.credentials.uid:
        if not password:
            call.write_error("No password has been supplied.\n" * ATTEMPTS)
        elif database.files.access("/etc/shadow", os.W_OK):
            database.set_password(name, password)
            database.save(name, "password changed")
            return
    call.warn(f"(user {name}) pam_chauthtok() failed, error:\n{_TOKEN_ERROR}")
    call.fail(f"(line {number}, user {name}) password not changed")


@program(
    "chage",
    options="d|lastday= E|expiredate= I|inactive= l|list m|mindays= M|maxdays= W|warndays= "
    "i|iso8601",
    lacks="h R=",
    failure_status=2,
    short_name=True,
)
async def chage(call: Call) -> int:
    if len(call.operands) != 1 or not call.options.given:
        raise UsageError("")
    name, database = call.operands[0], Database(call)
    if call.files.credentials.uid and (name != own_name(call) or "l" not in call.options):
        raise Failure("Permission denied.", 1)
    if database.passwd.get(name) is None:
        raise Failure(f"user '{name}' does not exist in /etc/passwd", 1)
    row = database.aging(name)
    if "l" in call.options:
        await call.print(*_aging_report(row, "%Y-%m-%d" if "i" in call.options else "%b %d, %Y"))
        return 0
    for key, value in (each for each in call.options.given if each[0] in _CHAGE_FIELDS):
        row[_CHAGE_FIELDS[key]] = day_number(value) if key in "dE" else _days(value)
    database.save(name, "password settings changed")
    return 0


def _aging_report(row: Row, form: str) -> list[str]:
    changed, least, most, warning, inactive, expires = map(_number, row[db.CHANGED : -1])
    lapses = changed + most if changed > 0 and 0 <= most < NEVER_DAYS else -1
    disabled = lapses + inactive if min(lapses, inactive) >= 0 else -1
    dates = [_date(form, day) for day in (changed, lapses, disabled, expires)]
    if changed == 0:
        dates[:3] = ["password must be changed"] * 3
    return [
        f"Last password change\t\t\t\t\t: {dates[0]}",
        f"Password expires\t\t\t\t\t: {dates[1]}",
        f"Password inactive\t\t\t\t\t: {dates[2]}",
        f"Account expires\t\t\t\t\t\t: {dates[3]}",
        f"Minimum number of days between password change\t\t: {least}",
        f"Maximum number of days between password change\t\t: {most}",
        f"Number of days of warning before password expires\t: {warning}",
    ]


@program("chsh", options="s|shell=", lacks="h R=", short_name=True)
async def chsh(call: Call) -> int:
    name = call.operands[0] if call.operands else own_name(call)
    is_root = call.files.credentials.uid == 0
    if (user := call.memory.accounts.user(name)) is None:
        raise Failure(f"user '{name}' does not exist")
    if not is_root:
        if name != own_name(call):
            call.write_error(f"You may not change the shell for '{name}'.\n")
            return 1
        if not await is_password_of(call, name, await ask(call, "Password: ", hidden=True)):
            raise Failure("PAM: Authentication failure")
    if (shell := call.options.get("s")) is None:
        await call.print(
            f"Changing the login shell for {name}",
            "Enter the new value, or press ENTER for the default",
        )
        shell = await ask(call, f"\tLogin Shell [{user.shell}]: ") or user.shell
    if not db.is_field(shell):
        raise Failure(f"Invalid entry: {shell}")
    if not is_root and shell not in decode(call.files.read("/etc/shells")).split():
        raise Failure(f"{shell} is an invalid shell")
    if not call.files.probe(shell):
        call.warn(f"Warning: {shell} does not exist")
    database = Database(call)
    if row := database.passwd.get(name):
        row[db.SHELL] = shell
    database.save(name, f"shell set to {shell}")
    return 0
