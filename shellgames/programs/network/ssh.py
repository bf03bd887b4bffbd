"""ssh: a command or a shell on another decoy, and forwards through it."""

import asyncio
import contextlib
import re
import signal

from shellgames.kernel.sockets import Listener
from shellgames.kernel.streams import Stream
from shellgames.kernel.terminal import Terminal
from shellgames.memory.ssh_release import openssh_release
from shellgames.posix.errors import UsageError
from shellgames.posix.options import Options
from shellgames.programs.call import Call
from shellgames.programs.launchers.timing import FOREVER_S
from shellgames.programs.network import known_hosts
from shellgames.programs.network.dialling import alongside, converse
from shellgames.programs.network.hosts import port_number, resolve
from shellgames.programs.network.servers import listen
from shellgames.programs.network.ssh_client import (
    SSH_FAILURE,
    Hop,
    RemoteCommand,
    logged_in,
    open_failure,
)
from shellgames.programs.network.ssh_config import SshConfig, SshError, parse_bsd
from shellgames.programs.network.sshd import openssl_version
from shellgames.programs.registry import program

_FORWARD = re.compile(r"(?:([^:]*):)?(\d{1,5})[: ]([^:]+):(\d{1,5})")
_ESCAPE = re.compile(rb"[\r\n]~\.")
_background: set[asyncio.Task[int]] = set()


@program("ssh", "slogin", failure_status=SSH_FAILURE)
async def ssh(call: Call) -> int:
    letters = "246AaCfGgKkMNnqsTtVvXxYy", "BbcDEeFIiJLlmOopQRSWw"
    before, words = parse_bsd(call, call.arguments, *letters)
    after, command = parse_bsd(call, words[1:], *letters)
    call.options = Options([*before.given, *after.given])
    if "V" in call.options:
        machine = call.memory.machine
        call.write_error(f"{openssh_release(machine.image)}, {openssl_version(machine)}\n")
        return 0
    if not words:
        raise UsageError("")
    config = None
    try:
        config = SshConfig(call, words[0], call.options, "p")
        has_terminal = _wants_terminal(call, config, bool(command))
        if "G" in call.options:
            await call.print(*config.in_force())
            return 0
        async with contextlib.AsyncExitStack() as held:
            hop = await held.enter_async_context(logged_in(call, config))
            if "f" in call.options:
                return _detach(call, config, hop, " ".join(command) or None, held.pop_all())
            return await _use(call, config, hop, " ".join(command) or None, has_terminal)
    except SshError as error:
        return report(call, config, error)


def report(call: Call, config: SshConfig | None, error: SshError) -> int:
    if not config or config.get("loglevel").lower() != "quiet":
        call.write_error("".join(f"{line}\r\n" for line in error.args))
    return SSH_FAILURE


def _wants_terminal(call: Call, config: SshConfig, has_command: bool) -> bool:
    asked = len(call.options.all("t")) or {"yes": 1, "force": 2}.get(config.get("requesttty"), 0)
    if call.options.last_of("T", "N", "W", "s") or (has_command and not asked):
        return False
    if asked < 2 and (not call.stdin.is_terminal or call.options.last_of("n", "f")):
        message = "Pseudo-terminal will not be allocated because stdin is not a terminal."
        known_hosts.log(call, config, message)
        return False
    return True


def _detach(
    call: Call, config: SshConfig, hop: Hop, command: str | None, held: contextlib.AsyncExitStack
) -> int:
    child = Call(call.process.fork(), call.program)
    child.options, child.process.group = call.options, child.process.pid

    async def go_on() -> int:
        async with held:
            with contextlib.suppress(SshError, OSError):
                await _use(child, config, hop, command, False)
        return 0

    task = asyncio.create_task(child.process.supervise(go_on))
    _background.add(task)
    task.add_done_callback(_background.discard)
    return 0


async def _use(
    call: Call, config: SshConfig, hop: Hop, command: str | None, has_terminal: bool
) -> int:
    with contextlib.ExitStack() as forwards:
        for text in [*call.options.all("L"), *config.all("localforward")]:
            _forward_port(call, config, hop, text, forwards)
        if target := call.options.get("W"):
            host, _, port = target.rpartition(":")
            try:
                socket = await hop.forward(host.strip("[]"), port_number(port) or 0)
            except OSError as error:
                raise SshError(open_failure(error), "stdio forwarding failed") from None
            await converse(call, socket)
            return 0
        if "N" in call.options:
            await asyncio.sleep(FOREVER_S)
        status = await _run(call, hop, command, has_terminal)
    if status is None:
        known_hosts.log(call, config, f"Connection to {config.host} closed by remote host.")
    if has_terminal:
        known_hosts.log(call, config, f"Connection to {config.host} closed.")
    return SSH_FAILURE if status is None else status


def _forward_port(
    call: Call, config: SshConfig, hop: Hop, text: str, forwards: contextlib.ExitStack
) -> None:
    if not ((match := _FORWARD.fullmatch(text)) and (port := port_number(match[2]))):
        raise SshError(f"Bad local forwarding specification '{text}'")
    is_public = match[1] in ("", "*") or "g" in call.options
    address = "0.0.0.0" if is_public else resolve(call.process, match[1] or "") or "127.0.0.1"

    async def accept(peer: str) -> Stream:
        return await hop.forward(match[3], int(match[4]))

    try:
        listener = Listener(address, call.process.pid, "ssh", accept)
        forwards.enter_context(listen(call.process, port, listener))
    except OSError as error:
        known_hosts.log(
            *(call, config, f"bind [{address}]:{port}: {error.strerror}"),
            f"channel_setup_fwd_listener_tcpip: cannot listen to port: {port}",
            "Could not request local forwarding.",
        )


async def _run(call: Call, hop: Hop, command: str | None, has_terminal: bool) -> int | None:
    """Return the command's status, or None if the connection broke."""
    terminal = call.stdin if has_terminal and isinstance(call.stdin, Terminal) else None
    size = (terminal.columns, terminal.rows) if terminal else (0, 0)
    shape = (call.environ.get("TERM", ""), *size) if has_terminal else None
    remote = await hop.start(call, command, shape, subsystem="s" in call.options)

    def on_signal(number: int) -> bool:
        if terminal and number == signal.SIGWINCH:
            remote.resize(terminal.columns, terminal.rows)
        return False

    call.process.on_signal = on_signal
    try:
        with terminal.raw() if terminal else contextlib.nullcontext():
            async with (
                asyncio.timeout(None) as escape,
                alongside(_send(call, remote, escape, bool(terminal))),
            ):
                async for chunk in call.chunks(remote):
                    await call.write(chunk)
    except TimeoutError:
        return SSH_FAILURE
    except ConnectionError:
        pass
    finally:
        remote.release()
    return remote.status


async def _send(call: Call, remote: RemoteCommand, escape: asyncio.Timeout, is_raw: bool) -> None:
    recent = b"\n"
    with contextlib.suppress(OSError):
        while not call.options.last_of("n", "f") and (chunk := await call.stdin.read()):
            if is_raw and _ESCAPE.search(recent := recent[-2:] + chunk):
                return escape.reschedule(0)
            await remote.write(chunk)
            await call.checkpoint()
    return remote.shutdown()
