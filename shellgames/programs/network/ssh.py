"""The clients ssh, scp and sftp. Only this machine's own sshd lets them in."""

import posixpath
import re

from shellgames.kernel.network import service_at
from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.posix.options import Grammar, Options
from shellgames.posix.text import encode
from shellgames.programs.accounts.asking import is_password_of, own_name
from shellgames.programs.accounts.keygen import fingerprint
from shellgames.programs.accounts.su import run_as
from shellgames.programs.call import Call
from shellgames.programs.network.dialling import look_up
from shellgames.programs.network.hosts import NO_DNS, is_local, port_number
from shellgames.programs.network.sshd import openssh_release, openssl_version
from shellgames.programs.registry import program

SSH_FAILURE = 255
ATTEMPTS = 3
_REMOTE = re.compile(r"(?:([^/:]*)@)?(\[[^]/]{1,64}\]|[^/:@]+):(.*)", re.DOTALL)
_SSH_USAGE = """\
usage: ssh [-46AaCfGgKkMNnqsTtVvXxYy] [-B bind_interface]
           [-b bind_address] [-c cipher_spec] [-D [bind_address:]port]
           [-E log_file] [-e escape_char] [-F configfile] [-I pkcs11]
           [-i identity_file] [-J [user@]host[:port]] [-L address]
           [-l login_name] [-m mac_spec] [-O ctl_cmd] [-o option] [-p port]
           [-Q query_option] [-R address] [-S ctl_path] [-W host:port]
           [-w local_tun[:remote_tun]] destination [command [argument ...]]
"""
_SCP_USAGE = """\
usage: scp [-346ABCOpqRrsTv] [-c cipher] [-D sftp_server_path] [-F ssh_config]
           [-i identity_file] [-J destination] [-l limit] [-o ssh_option]
           [-P port] [-S program] [-X sftp_option] source ... target
"""
_SFTP_USAGE = """\
usage: sftp [-46AaCfNpqrv] [-B buffer_size] [-b batchfile] [-c cipher]
          [-D sftp_server_command] [-F ssh_config] [-i identity_file]
          [-J destination] [-l limit] [-o ssh_option] [-P port]
          [-R num_requests] [-S program] [-s subsystem | sftp_server]
          [-X sftp_option] destination
"""


def _parse_bsd(call: Call, words: list[str], flags: str, valued: str) -> tuple[Options, list[str]]:
    """Parse one-letter options up to the first operand, and complain as BSD's getopt does."""
    grammar = Grammar("+" + " ".join([*flags, *(f"{letter}=" for letter in valued)]))
    try:
        return grammar.parse(words)
    except (UsageError, Unsupported) as error:
        letter = str(error).split("'")[1][0]
        problem = "option requires an argument" if "requires" in str(error) else "unknown option"
        call.write_error(f"{problem} -- {letter}\n")
        raise UsageError("") from None


@program("ssh", "slogin", failure_status=SSH_FAILURE, hint=_SSH_USAGE)
async def ssh(call: Call) -> int:
    letters = "246AaCfGgKkMNnqsTtVvXxYy", "BbcDEeFIiJLlmOopQRSWw"
    before, words = _parse_bsd(call, call.arguments, *letters)
    after, command = _parse_bsd(call, words[1:], *letters)
    call.options = Options([*before.given, *after.given])
    if "V" in call.options:
        machine = call.memory.machine
        call.write_error(f"{openssh_release(machine)}, {openssl_version(machine)}\n")
        return 0
    if not words:
        raise UsageError("")
    name, _, host = words[0].removeprefix("ssh://").rpartition("@")
    name = name or call.options.get("l", own_name(call))
    user = call.memory.accounts.user(name)
    if not await _log_in(call, name, host, call.options.get("p", "22")) or user is None:
        return SSH_FAILURE
    argv = [posixpath.basename(user.shell), "-c", " ".join(command)]
    status = await run_as(call, user, user.shell, argv if command else [f"-{argv[0]}"], login=True)
    if not command:
        call.write_error(f"Connection to {host} closed.\r\n")
    return int(status)


async def _log_in(call: Call, user: str, host: str, port_text: str) -> bool:
    for path in call.options.all("i"):
        if not call.files.probe(path):
            problem = "not accessible: No such file or directory."
            call.write_error(f"Warning: Identity file {path} {problem}\n")
    if (port := port_number(port_text)) is None:
        call.write_error(f"Bad port '{port_text}'\n")
        return False
    address = look_up(call.process, call.program, host, port)
    is_own = address and is_local(call.process, address)
    service = service_at(call.memory.machine, address, port) if address and is_own else None
    if address is None:
        problem = f"ssh: Could not resolve hostname {host.lower()}: {NO_DNS}"
    elif service is None:
        problem = f"ssh: connect to host {host} port {port}: Connection refused"
    elif service != "ssh":
        problem = "kex_exchange_identification: Connection closed by remote host"
    elif not await _trusts_host(call, host, address):
        problem = "Host key verification failed."
    elif await _knows_password(call, user, host):
        return True
    else:
        problem = f"{user}@{host}: Permission denied (publickey,password)."
    if "q" not in call.options:
        call.write_error(f"{problem}\r\n")
    return False


async def _trusts_host(call: Call, host: str, address: str) -> bool:
    terminal = call.process.terminal
    settings = "".join(call.options.all("o")).lower()
    if not re.search("stricthostkeychecking[= ](no|accept)", settings):
        digest = call.memory.machine.decoy.draw("host key", 32)
        question = (
            f"The authenticity of host '{host} ({address})' can't be established.\n"
            f"ED25519 key fingerprint is {fingerprint(digest)}.\n"
            "This key is not known by any other names.\n"
        )
        if terminal is None:
            return False
        terminal.write_now(encode(question))
        prompt = "Are you sure you want to continue connecting (yes/no/[fingerprint])? "
        if await terminal.ask(prompt, call.program) != "yes":
            return False
    call.write_error(
        f"Warning: Permanently added '{host}' (ED25519) to the list of known hosts.\r\n"
    )
    return True


async def _knows_password(call: Call, user: str, host: str) -> bool:
    terminal = call.process.terminal
    for attempt in range(ATTEMPTS if terminal else 0):
        if attempt:
            call.write_error("Permission denied, please try again.\r\n")
        assert terminal
        typed = await terminal.ask(f"{user}@{host}'s password: ", call.program, hidden=True)
        if await is_password_of(call, user, typed):
            return True
    return False


async def scp_client(call: Call) -> int:
    """Copy as the client. A copy to or from this machine itself is done by cp."""
    try:
        call.options, paths = _parse_bsd(call, call.arguments, "346ABCOpqRrsTv", "cDFiJloPSX")
    except UsageError:
        paths = []
    if len(paths) < 2:
        call.write_error(_SCP_USAGE)
        return 1
    remotes = [match for match in map(_REMOTE.fullmatch, paths) if match]
    for user, host, _ in [match.groups() for match in remotes[-1:]]:
        port = call.options.get("P", "22")
        if not await _log_in(call, user or own_name(call), host.strip("[]"), port):
            raise Failure("Connection closed\r", SSH_FAILURE)
    local = {match[0]: match[3] or call.environ.get("HOME", ".") for match in remotes}
    flags = [f"-{letter}" for letter in "rp" if letter in call.options]
    argv = ["cp", *flags, "--", *(local.get(path, path) for path in paths)]
    return await call.process.run(argv, path="/usr/bin/cp")


@program("sftp", hint=_SFTP_USAGE)
async def sftp(call: Call) -> int:
    call.options, words = _parse_bsd(call, call.arguments, "46AaCfNpqrv", "BbcDFiJloPRSsX")
    if not words:
        raise UsageError("")
    user, _, host = words[0].partition(":")[0].rpartition("@")
    await _log_in(call, user or own_name(call), host, call.options.get("P", "22"))
    call.write_error("Connection closed.  \nConnection closed\r\n")
    return SSH_FAILURE


@program("ssh-add")
async def ssh_add(call: Call) -> int:
    call.write_error("Could not open a connection to your authentication agent.\n")
    return 2
