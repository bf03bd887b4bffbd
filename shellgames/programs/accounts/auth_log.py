"""What sudo, su and the account tools write to auth.log."""

from shellgames.memory.logbook import NOTICE, Entry
from shellgames.programs.call import Call

_BACK_ENDS = {"adduser": "useradd", "deluser": "userdel", "addgroup": "groupadd"}


def log_access(call: Call, message: str) -> None:
    tag, process = _BACK_ENDS.get(call.program, call.program), call.process
    entry = Entry(0, tag, message, process.pid, "authpriv", NOTICE, process.unit)
    call.memory.machine.log_all([entry._replace(shows_pid=tag != "sudo")])


def pam_failed(call: Call, user: str) -> str:
    login, terminal = call.process.login, call.process.terminal
    who = f"logname={login.user} uid={call.files.credentials.uid} euid=0"
    place = f"tty={f'/dev/{terminal.name}' if terminal else ''} ruser={login.user} rhost="
    return f"pam_unix({call.program}:auth): authentication failure; {who} {place}  user={user}"


def log_account_change(call: Call, kind: str, name: str, change: str) -> None:
    user, group = call.memory.accounts.user(name), call.memory.accounts.group(name)
    if change == "added" and group:
        log_access(call, f"new group: name={name}, GID={group.gid}")
    if change == "added" and user and kind == "account":
        terminal = f"/dev/{call.process.terminal.name}" if call.process.terminal else "none"
        details = f"UID={user.uid}, GID={user.gid}, home={user.home}, shell={user.shell}"
        log_access(call, f"new user: name={name}, {details}, from={terminal}")
    elif change == "removed":
        noun = f"delete user '{name}'" if kind == "account" else f"group '{name}' removed"
        log_access(call, noun)
    elif change == "password changed":
        log_access(call, f"pam_unix({call.program}:chauthtok): password changed for {name}")
    elif change != "added":
        log_access(call, f"change {'user' if kind == 'account' else 'group'} '{name}'")
