"""Logging in to another decoy, for ssh, scp and sftp. The gateway plays the server."""

import base64
import contextlib
import contextvars
import errno
import re
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from shellgames.kernel.sockets import Socket, Uplink
from shellgames.kernel.streams import Buffer
from shellgames.memory.ssh_release import openssh_release
from shellgames.posix.options import Options
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.launchers.timing import interval
from shellgames.programs.network import known_hosts
from shellgames.programs.network.dialling import UnknownHost, dial
from shellgames.programs.network.hosts import NO_DNS, port_number
from shellgames.programs.network.remote import RemoteSocket, new_handle
from shellgames.programs.network.ssh_config import SshConfig, SshError

SSH_FAILURE = 255
ATTEMPTS = 3
KEYS = 6  # sshd's MaxAuthTries
JUMPS = 8
KEY_BYTES = 1 << 14
_USUAL_KEYS = [f"~/.ssh/id_{kind}" for kind in ("rsa", "ecdsa", "ed25519", "dsa")]
_CLOSED = "kex_exchange_identification: Connection closed by remote host"
_PROXY = re.compile(r"ssh (?:-q )?(?:-W \S+ (\S+)|(\S+) -W \S+|(\S+) nc %h %p)")


@dataclass
class Typist:
    """sshpass, which answers the password prompts of the programs under it."""

    password: str
    was_wrong: bool = False


typist: contextvars.ContextVar[Typist | None] = contextvars.ContextVar("typist", default=None)


class Hop(NamedTuple):
    """A connection to a decoy's sshd."""

    uplink: Uplink
    handle: int

    async def start(
        self, call: Call, command: str | None, shape: Any = None, *, subsystem: bool = False
    ) -> "RemoteCommand":
        session = RemoteCommand(call, self.uplink, new_handle())
        try:
            await self.uplink.ask("start", self.handle, session.handle, command, shape, subsystem)
        except OSError:
            session.release()
            kind = "subsystem" if subsystem else "shell" if command is None else "exec"
            raise SshError(f"{kind} request failed on channel 0") from None
        return session

    async def forward(self, host: str, port: int) -> "Forwarded":
        socket = Forwarded(self, host, port)
        try:
            socket.service = await self.uplink.ask(
                "forward", self.handle, socket.handle, host, port
            )
        except BaseException:
            socket.release()
            raise
        return socket


class Forwarded(RemoteSocket):
    def __init__(self, hop: Hop, host: str, port: int) -> None:
        super().__init__(hop.uplink, new_handle())
        self.hop, self.target = hop, (host, port)


class RemoteCommand(RemoteSocket):
    """Reads give the command's standard output. Its errors go to the client's, in between."""

    def __init__(self, call: Call, uplink: Uplink, handle: int) -> None:
        super().__init__(uplink, handle)
        self.status: int | None = None
        self._call = call
        self._pieces: deque[tuple[int, bytes]] = deque()

    def resize(self, columns: int, rows: int) -> None:
        self._uplink.tell("resize", self.handle, columns, rows)

    async def _receive(self) -> bytes:
        while self.status is None:
            self._pieces = self._pieces or deque(await self._next())
            if not self._pieces:
                break
            descriptor, data = self._pieces.popleft()
            if descriptor == 1:
                return data
            if descriptor == 2:
                with contextlib.suppress(OSError):
                    await self._call.stderr.write(data)
            else:
                self.status = data[0]
        return b""


def open_failure(error: OSError) -> str:
    reason = NO_DNS if error.errno == errno.EINVAL else error.strerror
    return f"channel 0: open failed: connect failed: {reason}"


@contextlib.asynccontextmanager
async def logged_in(call: Call, config: SshConfig, jumps_left: int = JUMPS) -> AsyncIterator[Hop]:
    """Connect, check the host's key and log in, or raise `SshError`."""
    for path in call.options.all("i") if jumps_left == JUMPS else ():
        if not call.files.probe(config.path(path)):
            problem = "not accessible: No such file or directory."
            call.write_error(f"Warning: Identity file {path} {problem}\n")
    if (port := port_number(config.get("port", "22"))) is None:
        call.write_error(f"Bad port '{config.get('port')}'\n")
        raise SshError
    async with contextlib.AsyncExitStack() as held:
        jump = None
        if (through := _jump_config(call, config)) and jumps_left:
            jump = await held.enter_async_context(logged_in(call, through, jumps_left - 1))
        hop, where, key = await held.enter_async_context(greeted(call, config, port, jump))
        name = config.get("hostkeyalias") or known_hosts.known_as(config.host, port)
        is_trusted = await known_hosts.verify(call, config, name, where, key)
        try:
            is_in = await _try_keys(call, config, hop) or (
                is_trusted and await _try_passwords(call, config, hop)
            )
        except OSError:
            raise SshError(f"Connection closed by {where} port {port}") from None
        if not is_in:
            raise SshError(f"{config.user}@{config.host}: Permission denied (publickey,password).")
        yield hop


@contextlib.asynccontextmanager
async def greeted(
    call: Call, config: SshConfig, port: int, jump: Hop | None = None
) -> AsyncIterator[tuple[Hop, str, str]]:
    """Connect as far as the key exchange. Give the hop, its address and its host's key."""
    host, where = config.host, "<no hostip for proxy command>"
    if jump is None:
        socket = await _dial(call, config, port)
        host = where = socket.address
        if isinstance(socket, Forwarded):
            jump, (host, port) = socket.hop, socket.target
    hop = Hop(jump.uplink if jump else call.process.login.uplink, new_handle())
    version = f"SSH-2.0-{openssh_release(call.memory.machine.image)}"
    try:
        try:
            key = await hop.uplink.ask("ssh", hop.handle, host, port, version, jump and jump.handle)
        except OSError as error:
            if jump and error.errno not in (errno.EPROTO, errno.ECONNRESET):
                lines = open_failure(error), "stdio forwarding failed", _CLOSED
                raise SshError(*lines, "Connection closed by UNKNOWN port 65535") from None
            raise SshError(_CLOSED, f"Connection closed by {where} port {port}") from None
        yield hop, where, key
    finally:
        hop.uplink.tell("close", hop.handle)


async def _dial(call: Call, config: SshConfig, port: int) -> Socket:
    host, timeout_s = config.host, interval(config.get("connecttimeout"))
    try:
        socket = await dial(call.process, call.program, host, port, timeout_s)
    except UnknownHost:
        raise SshError(f"ssh: Could not resolve hostname {host}: {NO_DNS}") from None
    except OSError as error:
        raise SshError(f"ssh: connect to host {host} port {port}: {error.strerror}") from None
    socket.release()
    if socket.service != "ssh":
        raise SshError(_CLOSED, f"Connection closed by {socket.address} port {port}")
    return socket


def _jump_config(call: Call, config: SshConfig) -> SshConfig | None:
    proxy = _PROXY.fullmatch(config.get("proxycommand"))
    chain = config.get("proxyjump") or (proxy[proxy.lastindex or 0] if proxy else "none")
    if chain.lower() == "none":
        return None
    earlier, _, last = chain.rpartition(",")
    kept = [each for each in call.options.given if each[0] == "F"]
    options = Options([*kept, *[("J", earlier)] * bool(earlier)])
    return SshConfig(call, f"ssh://{last.removeprefix('ssh://')}", options, "p")


def _allows(config: SshConfig, method: str, keyword: str) -> bool:
    return config.is_on(keyword, True) and method in config.get("preferredauthentications", method)


async def _try_keys(call: Call, config: SshConfig, hop: Hop) -> bool:
    paths = dict.fromkeys(map(config.path, config.all("identityfile") or _USUAL_KEYS))
    for path in [*paths][:KEYS] if _allows(config, "publickey", "pubkeyauthentication") else ():
        blob = await _public_blob(call, config, path)
        if blob and await hop.uplink.ask("key", hop.handle, config.user, blob):
            return True
    return False


async def _public_blob(call: Call, config: SshConfig, path: str) -> bytes | None:
    if not (inode := call.files.probe(path)):
        return None
    if inode.uid == call.files.credentials.uid and inode.permissions & 0o077:
        known_hosts.log(
            *(call, config, known_hosts.RULE),
            "@         WARNING: UNPROTECTED PRIVATE KEY FILE!          @",
            known_hosts.RULE,
            f"Permissions {inode.permissions:04o} for '{path}' are too open.",
            "It is required that your private key files are NOT accessible by others.",
            "This private key will be ignored.",
            f'Load key "{path}": bad permissions',
        )
        return None
    try:
        async with call.reading(path, invent=False) as file:
            content = await file.read(KEY_BYTES)
        is_openssh = b"BEGIN OPENSSH" in content
        load = (
            serialization.load_ssh_private_key if is_openssh else serialization.load_pem_private_key
        )
        key = load(content, None, unsafe_skip_rsa_key_validation=True).public_key()
        line = key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
        return base64.b64decode(line.split()[1])
    except OSError as error:
        problem = error.strerror
    except (ValueError, TypeError, UnsupportedAlgorithm):
        problem = "error in libcrypto"
    known_hosts.log(call, config, f'Load key "{path}": {problem}')
    return None


async def _try_passwords(call: Call, config: SshConfig, hop: Hop) -> bool:
    if config.is_on("batchmode", False) or not _allows(
        config, "password", "passwordauthentication"
    ):
        return False
    prompts = min(port_number(config.get("numberofpasswordprompts")) or ATTEMPTS, ATTEMPTS)
    for attempt in range(prompts):
        if attempt:
            known_hosts.log(call, config, "Permission denied, please try again.")
            if helper := typist.get():
                helper.was_wrong = True
                raise SshError
        typed = await _password(call, f"{config.user}@{config.host}'s password: ")
        if typed and await hop.uplink.ask("password", hop.handle, config.user, typed[:1024]):
            return True
    return False


async def _password(call: Call, prompt: str) -> str | None:
    terminal, environ = call.process.terminal, call.environ
    if helper := typist.get():
        return helper.password
    is_forced = environ.get("SSH_ASKPASS_REQUIRE") == "force"
    if "SSH_ASKPASS" in environ and (is_forced or (not terminal and "DISPLAY" in environ)):
        answer = Buffer(limit=KEY_BYTES)
        with contextlib.suppress(OSError):
            await call.process.run([environ["SSH_ASKPASS"], prompt], descriptors={1: answer})
        return decode(bytes(answer.written)).partition("\n")[0]
    return await terminal.ask(prompt, call.program, hidden=True) if terminal else None
