"""What sshd does between a login and its shell: the account, directory and environment."""

import contextlib
import time

from shellgames.kernel.process import Context, Login, Process
from shellgames.memory.accounts import ROOT_PATH, User
from shellgames.memory.inode import ROOT
from shellgames.memory.logins import PastLogin
from shellgames.memory.machine import Machine
from shellgames.session.protocol import Open

USER_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/games"
NOBODY = 65534
MOTD_BYTES = 1 << 16


async def ensure_account(context: Context, name: str) -> User:
    """Find the account. One that the login policy accepted and the host lacks is made now."""
    accounts = context.memory.accounts
    shell = "/bin/bash" if context.memory.machine.persona.system.shell == "bash" else "/bin/sh"
    if accounts.user(name) is None and name != "root":
        unlogged = Process(context, Login("root", "", lambda event: None), ROOT)
        unlogged.argv = ["useradd", "--create-home", "--shell", shell, "--", name]
        with contextlib.suppress(OSError):  # by name, since a small system has no such file
            await unlogged.supervise(lambda: context.programs.run_program(unlogged, "useradd"))
    uid, home = (0, "/root") if name == "root" else (NOBODY, "/")
    return accounts.user(name) or User(name, uid, uid, "", home, shell)


def login_process(context: Context, login: Login, user: User, request: Open, host: str) -> Process:
    process = Process(context, login, context.memory.accounts.credentials(user))
    with contextlib.suppress(OSError):
        process.files.change_directory(user.home)
    address, port = request.source
    process.environ = {
        **request.environ,
        "SHELL": user.shell,
        "LOGNAME": user.name,
        "MOTD_SHOWN": "pam",
        "HOME": user.home,
        "LANG": "C.UTF-8",
        "SSH_CONNECTION": f"{address} {port} {host} {request.port}",
        "USER": user.name,
        "SSH_CLIENT": f"{address} {port} {request.port}",
        "PATH": USER_PATH if user.uid else ROOT_PATH,
    }
    if context.memory.machine.persona.system.shell != "bash":  # such a system has no PAM
        del process.environ["MOTD_SHOWN"], process.environ["LANG"]
        process.environ["PATH"] = ROOT_PATH
    if login.terminal and request.terminal:
        process.environ["TERM"] = request.terminal.term
        process.environ["SSH_TTY"] = f"/dev/{login.terminal.name}"
        login.terminal.foreground = process.group
    return process


def resumed_login(machine: Machine, request: Open) -> PastLogin | None:
    """Find the login of a shell that has moved here from another actor."""
    visits = reversed(machine.visits) if request.resume is not None else ()
    own = (each for each in visits if (each.source, each.port) == request.source)
    return next((each for each in own if not each.ended), None)


def log_login(process: Process, request: Open, resumed: PastLogin | None) -> PastLogin:
    """Give the login's sshd the one pid that `ps`, `who` and the logs all show."""
    login, machine = process.login, process.memory.machine
    if resumed:
        process.take_pid(resumed.pid + 1)
    terminal = login.terminal.name if login.terminal else ""
    new = PastLogin(login.user, login.source, terminal, login.time, 0, process.parent_pid)
    uid = process.files.credentials.uid
    logged = resumed or machine.log_login(new._replace(port=request.source[1]), uid, request.key)
    process.parent_pid = logged.pid
    if machine.has_systemd:
        process.unit = f"session-{logged.number}.scope"
    return logged


def banner(process: Process, previous: PastLogin | None) -> bytes:
    """Return the message of the day and the last login."""
    files = process.files
    if files.probe(".hushlogin"):
        return b""
    shown = b""
    for path in ("/run/motd.dynamic", "/etc/motd"):
        with contextlib.suppress(OSError):
            shown += files.read(path, MOTD_BYTES)
    if previous and process.memory.machine.persona.system.shell == "bash":
        when = time.asctime(time.gmtime(previous.started))
        shown += f"Last login: {when} from {previous.source}\n".encode()
    return shown
