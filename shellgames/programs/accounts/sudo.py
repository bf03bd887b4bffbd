"""sudo."""

import posixpath
import re
import textwrap
import time
import weakref

from shellgames.kernel.process import Login
from shellgames.memory.accounts import ROOT_PATH, User
from shellgames.memory.inode import ROOT
from shellgames.memory.log_messages import pam_closed, pam_opened
from shellgames.posix.errors import Failure, UsageError
from shellgames.programs.accounts.asking import ask, is_password_of
from shellgames.programs.accounts.auth_log import log_access, pam_failed
from shellgames.programs.accounts.database import is_id
from shellgames.programs.accounts.su import identity_variables
from shellgames.programs.accounts.sudoers import Rule, rules_for
from shellgames.programs.call import Call
from shellgames.programs.launchers.launch import detach, reason
from shellgames.programs.registry import program

ATTEMPTS = 3
TICKET_S = 15 * 60
_KEPT_VARIABLES = re.compile(r"LANG(UAGE)?|LC_\w+|LS_COLORS|TERM|COLORTERM|DISPLAY|PS[12]|TZ")
# When each user last gave a password on each channel.
_tickets: weakref.WeakKeyDictionary[Login, dict[str, float]] = weakref.WeakKeyDictionary()


@program(
    "sudo",
    options="+B|bell b|background E|preserve-env=? g|group= H|set-home i|login K|remove-timestamp "
    "k|reset-timestamp l|list n|non-interactive P|preserve-groups p|prompt= S|stdin s|shell "
    "U|other-user= u|user= v|validate V|version e|edit",
    lacks="h A|askpass C= D= R= T= r= t=",
    short_name=True,
)
async def sudo(call: Call) -> int:
    options, accounts = call.options, call.memory.accounts
    if "V" in options:
        await call.write(_version())
        return 0
    if (caller := accounts.user(call.files.credentials.uid)) is None:
        raise Failure("you do not exist in the passwd database")
    if call.operands and ("e" in options or call.process.argv[0].endswith("sudoedit")):
        editors = filter(None, map(call.environ.get, ("SUDO_EDITOR", "VISUAL", "EDITOR")))
        call.operands = [*next(editors, "editor").split(), *call.operands]
    has_work = call.operands or any(key in options for key in "islv")
    if "k" in options or "K" in options:
        _tickets.pop(call.process.login, None)
        if not has_work:
            return 0
    if not has_work:
        raise UsageError("")
    target = _user(call, options.get("u", "root"))
    rules = rules_for(call.files, accounts, caller)
    if "l" in options or "v" in options:
        return await _inquire(call, caller, target, rules)
    return await _run(call, caller, target, rules)


def _version() -> str:
    return (
        "Sudo version 1.9.13p3\nSudoers policy plugin version 1.9.13p3\n"
        "Sudoers file grammar version 50\nSudoers I/O plugin version 1.9.13p3\n"
        "Sudoers audit plugin version 1.9.13p3\n"
    )


def _user(call: Call, name: str) -> User:
    key = int(name[1:]) if name.startswith("#") and is_id(name[1:]) else name
    if (user := call.memory.accounts.user(key)) is None:
        call.warn(f"unknown user {name}")
        raise Failure("error initializing audit plugin sudoers_audit")
    return user


async def _run(call: Call, caller: User, target: User, rules: list[Rule]) -> int:
    words = call.operands
    count = next((i for i, word in enumerate(words) if not re.match(r"\w+=", word)), len(words))
    argv = _through_shell(call, target, words[count:])
    if not argv:
        raise UsageError("")
    path = _locate(call, argv[0])
    command = [path or argv[0], *argv[1:]]
    rule = _deciding(rules, target, command)
    if rule is None or rule.needs_password:
        await _authenticate(call, caller, target)
    if not rules:
        _log(call, caller, target, command, "user NOT in sudoers")
        call.write_error(f"{caller.name} is not in the sudoers file.\n")
        return 1
    if path is None:
        raise Failure(_not_found(argv[0]))
    if rule is None:
        _log(call, caller, target, command, "command not allowed")
        wish, host = " ".join(command), call.memory.machine.hostname
        call.write_error(
            f"Sorry, user {caller.name} is not allowed to execute '{wish}' as {target.name} "
            f"on {host}.\n"
        )
        return 1
    process = call.process
    _log(call, caller, target, command)
    log_access(call, pam_opened("sudo", target.name, target.uid, process.login.user, caller.uid))
    process.environ = _environment(call, caller, target, command)
    process.environ.update(word.partition("=")[::2] for word in words[:count])
    call.files.credentials = call.memory.accounts.credentials(target)
    if "i" in call.options:
        argv[0] = f"-{posixpath.basename(path)}"
        with call.reporting(f"unable to change directory to {target.home}"):
            call.files.change_directory(target.home)
    try:
        if "b" in call.options:
            detach(process, lambda child: child.execute(path, argv))
            return 0
        return await process.run(argv, path=path)
    except OSError as error:
        raise Failure(f"unable to execute {path}: {reason(error)}") from None
    finally:
        log_access(call, pam_closed("sudo", target.name))


def _log(call: Call, caller: User, target: User, command: list[str], problem: str = "") -> None:
    terminal = f"TTY={call.process.terminal.name}" if call.process.terminal else ""
    wish = f"PWD={call.files.cwd} ; USER={target.name} ; COMMAND={' '.join(command)}"
    log_access(call, f"{caller.name:>8} : {' ; '.join(filter(None, [problem, terminal, wish]))}")


def _deciding(rules: list[Rule], target: User, command: list[str]) -> Rule | None:
    rule = next((rule for rule in reversed(rules) if rule.covers(target.name, command)), None)
    return None if rule is None or rule.command.startswith("!") else rule


def _through_shell(call: Call, target: User, argv: list[str]) -> list[str]:
    if "i" not in call.options and "s" not in call.options:
        return argv
    shell = target.shell if "i" in call.options else call.environ.get("SHELL", target.shell)
    escaped = " ".join(re.sub(r"([^\w$-])", r"\\\1", word) for word in argv)
    return [shell or "/bin/sh", *(["-c", escaped] if argv else [])]


def _locate(call: Call, name: str) -> str | None:
    own = call.files.credentials
    call.files.credentials = ROOT
    try:
        return call.process.locate(name, ROOT_PATH)
    except OSError:
        return None
    finally:
        call.files.credentials = own


def _not_found(name: str) -> str:
    if name != "cd":
        return f"{name}: command not found"
    return (
        'cd: command not found\nsudo: "cd" is a shell built-in command, it cannot be run directly.'
        "\nsudo: the -s option may be used to run a privileged shell."
        "\nsudo: the -D option may be used to run a command in a specific directory."
    )


def _environment(call: Call, caller: User, target: User, command: list[str]) -> dict[str, str]:
    keep_all = "E" in call.options
    environ = {k: v for k, v in call.environ.items() if keep_all or _KEPT_VARIABLES.fullmatch(k)}
    environ |= {"PATH": ROOT_PATH} | identity_variables(target)
    if keep_all and "H" not in call.options and "HOME" in call.environ:
        environ["HOME"] = call.environ["HOME"]
    return environ | {
        "SUDO_COMMAND": " ".join(command),
        "SUDO_USER": caller.name,
        "SUDO_UID": str(caller.uid),
        "SUDO_GID": str(caller.gid),
    }


async def _authenticate(call: Call, caller: User, target: User) -> None:
    tickets = _tickets.setdefault(call.process.login, {})
    if caller.uid in (0, target.uid) or time.time() < tickets.get(caller.name, 0) + TICKET_S:
        return
    if "n" in call.options:
        raise Failure("a password is required")
    prompt = call.options.get("p", "[sudo] password for %p: ")
    prompt = re.sub("%[pu]", lambda _: caller.name, prompt)
    wrong = 0
    while wrong < ATTEMPTS and (typed := await _ask_password(call, prompt)) is not None:
        if await is_password_of(call, caller.name, typed):
            tickets[caller.name] = time.time()
            return
        wrong += 1
        if wrong < ATTEMPTS:
            call.write_error("Sorry, try again.\n")
        if wrong == 1:
            log_access(call, pam_failed(call, caller.name))
    count = f"{wrong} incorrect password attempt{'s' * (wrong > 1)}"
    raise Failure(count if wrong else "a password is required")


async def _ask_password(call: Call, prompt: str) -> str | None:
    if "S" in call.options:
        typed = await ask(call, prompt, hidden=True)
    elif terminal := call.process.terminal:
        typed = await terminal.ask(prompt, "sudo", hidden=True)
    else:
        call.warn(
            "a terminal is required to read the password; either use the -S option to read from "
            "standard input or configure an askpass helper"
        )
        return None
    if typed is None:
        call.write_error("\nsudo: no password was provided\n")
    return typed


async def _inquire(call: Call, caller: User, target: User, rules: list[Rule]) -> int:
    """Answer -l and -v."""
    host = call.memory.machine.hostname
    if all(rule.needs_password for rule in rules):
        await _authenticate(call, caller, target)
    if not rules:
        call.write_error(f"Sorry, user {caller.name} may not run sudo on {host}.\n")
        return 1
    if "v" in call.options:
        return 0
    if other := call.options.get("U"):
        caller = _user(call, other)
        rules = rules_for(call.files, call.memory.accounts, caller)
    if call.operands:
        if (path := _locate(call, call.operands[0])) is None:
            raise Failure(_not_found(call.operands[0]))
        command = [path, *call.operands[1:]]
        if not _deciding(rules, target, command):
            return 1
        await call.print(" ".join(command))
    elif rules:
        await call.print(*_listing(call, caller.name, host, rules))
    else:
        await call.print(f"User {caller.name} is not allowed to run sudo on {host}.")
    return 0


def _listing(call: Call, name: str, host: str, rules: list[Rule]) -> list[str]:
    terminal = call.process.terminal
    width = max(terminal.columns, 20) if terminal and call.stdout.is_terminal else 1000
    path = ROOT_PATH.replace(":", "\\:")
    defaults = f"env_reset, mail_badpass, secure_path={path}, use_pty"
    return [
        f"Matching Defaults entries for {name} on {host}:",
        *(f"    {line}" for line in textwrap.wrap(defaults, width - 4, break_long_words=False)),
        "",
        f"User {name} may run the following commands on {host}:",
        *(_in_full(r) if len(call.options.all("l")) > 1 else f"    {r}" for r in rules),
    ]


def _in_full(rule: Rule) -> str:
    users, _, groups = map(str.strip, rule.run_as.partition(":"))
    fields = [f"RunAsUsers: {users}", *[f"RunAsGroups: {groups}"] * bool(groups)]
    fields += ["Options: !authenticate"] * (not rule.needs_password)
    return "\n    ".join(["\nSudoers entry:", *fields, f"Commands:\n\t{rule.command}"])
