"""su, runuser and nologin."""

import posixpath

from shellgames.memory.accounts import ROOT_PATH, User
from shellgames.memory.log_messages import pam_closed, pam_opened
from shellgames.posix.errors import Failure, UsageError
from shellgames.programs.accounts.asking import ask, is_password_of, own_name
from shellgames.programs.accounts.auth_log import log_access, pam_failed
from shellgames.programs.accounts.database import Database
from shellgames.programs.call import Call
from shellgames.programs.launchers.launch import not_started
from shellgames.programs.registry import program

USER_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/games:/usr/games"
_OPTIONS = (
    "c|command|session-command= l|login m|p|preserve-environment s|shell= f|fast P|pty g|group="
)
_LACKS = "h V G|supp-group= w|whitelist-environment="


def identity_variables(user: User) -> dict[str, str]:
    return {
        "MAIL": f"/var/mail/{user.name}",
        "LOGNAME": user.name,
        "USER": user.name,
        "HOME": user.home,
        "SHELL": user.shell or "/bin/sh",
    }


@program("su", options=_OPTIONS, lacks=_LACKS, short_name=True)
async def su(call: Call) -> int:
    words = call.operands[call.operands[:1] == ["-"] :]
    user = _user(call, words[0] if words else "root")
    if call.files.credentials.uid and Database(call).password_hash(user.name):
        typed = await ask(call, "Password: ", hidden=True)
        if not await is_password_of(call, user.name, typed):
            log_access(call, pam_failed(call, user.name))
            log_access(call, f"FAILED SU {_change(call, user)}")
            raise Failure("Authentication failure")
    login = "l" in call.options or len(words) < len(call.operands)
    shell = call.options.get("s") or user.shell or "/bin/sh"
    argv = ["-" * login + posixpath.basename(shell)]
    if (command := call.options.get("c")) is not None:
        argv += ["-c", command]
    return await run_as(call, user, shell, [*argv, *words[1:]], login=login)


@program("runuser", options=f"{_OPTIONS} u|user=", lacks=_LACKS, short_name=True)
async def runuser(call: Call) -> int:
    if call.files.credentials.uid:
        raise Failure("may not be used by non-root users")
    if (name := call.options.get("u")) is None:
        return await su(call)
    if not call.operands:
        raise UsageError("no command was specified")
    return await run_as(call, _user(call, name), call.operands[0], call.operands, login=False)


def _user(call: Call, name: str) -> User:
    if (user := call.memory.accounts.user(name)) is None:
        problem = "does not exist or the user entry does not contain all the required fields"
        raise Failure(f"user {name} {problem}")
    return user


async def run_as(call: Call, user: User, file: str, argv: list[str], *, login: bool) -> int:
    environ, files = call.environ, call.files
    service, by = call.program + "-l" * login, call.process.login.user
    if call.program == "su":
        log_access(call, _change(call, user))
    log_access(call, pam_opened(service, user.name, user.uid, by, files.credentials.uid))
    group = call.memory.accounts.group(call.options.get("g", ""))
    if "g" in call.options and (files.credentials.uid or not group):
        problem = f"group {call.options.get('g')} does not exist"
        raise Failure("only root can specify alternative groups" if group else problem)
    files.credentials = call.memory.accounts.credentials(user)
    if group:
        files.credentials = files.credentials._replace(gid=group.gid, groups=(group.gid,))
    if login:
        environ = {name: environ[name] for name in ("TERM", "LANG") if name in environ}
        environ["PATH"] = USER_PATH if user.uid else ROOT_PATH
        try:
            files.change_directory(user.home)
        except OSError as error:
            call.warn(f"warning: cannot change directory to {user.home}: {error.strerror}")
    if login or "m" not in call.options:
        environ = environ | identity_variables(user)
    try:
        return await call.process.run(argv, path=call.process.locate(file), environ=environ)
    except OSError as error:
        raise not_started(error, f"failed to execute {file}") from None
    finally:
        log_access(call, pam_closed(service, user.name))


def _change(call: Call, user: User) -> str:
    terminal = call.process.terminal
    return f"(to {user.name}) {own_name(call)} on {terminal.name if terminal else 'none'}"


@program("nologin")
async def nologin(call: Call) -> int:
    await call.print("This account is currently not available.")
    return 1
