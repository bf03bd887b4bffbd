"""ssh-keyscan, ssh-copy-id, ssh-agent, ssh-add and sshpass."""

import contextlib
import os
import secrets
import stat

from shellgames.kernel.streams import Buffer
from shellgames.memory.ssh_release import openssh_release
from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.posix.options import Options
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.programs.network import known_hosts
from shellgames.programs.network.hosts import NO_DNS, is_local, port_number, resolve
from shellgames.programs.network.ssh_client import (
    Typist,
    greeted,
    typist,
)
from shellgames.programs.network.ssh_config import SshConfig, SshError, parse_bsd, read_small
from shellgames.programs.registry import program

_ADD_KEY = "umask 077 && mkdir -p .ssh && cat >> .ssh/authorized_keys"


@program(
    "ssh-keyscan",
)
async def ssh_keyscan(call: Call) -> int:
    call.options, hosts = parse_bsd(call, call.arguments, "46cDHv", "fpTt")
    for path in call.options.all("f"):
        hosts += decode(await call.read_file(path)).split()
    if not hosts:
        raise UsageError("")
    port, status = port_number(call.options.get("p", "22")) or 22, 1
    options = Options([("F", "none"), ("o", f"ConnectTimeout={call.options.get('T', '5')}")])
    for host in hosts:
        await call.checkpoint()
        if not resolve(call.process, host):
            call.write_error(f"getaddrinfo {host}: {NO_DNS}\r\n" * 5)  # once for each type of key
        with contextlib.suppress(SshError):
            async with greeted(call, SshConfig(call, host, options, "p"), port) as (*_, key):
                call.write_error(
                    f"# {host}:{port} SSH-2.0-{openssh_release(call.memory.machine.image)}\n"
                )
            name, status = known_hosts.known_as(host, port), 0
            for each in [*await _other_keys(call, host), key]:
                kinds = call.options.get("t", "rsa,ecdsa,ed25519").split(",")
                if any(kind in each.partition(" ")[0] for kind in kinds):
                    shown = (
                        known_hosts.hashed(name, os.urandom(20)) if "H" in call.options else name
                    )
                    await call.print(f"{shown} {each}")
    return status


async def _other_keys(call: Call, host: str) -> list[str]:
    """A hop tells only of a host's Ed25519 key, but this host's others are at hand."""
    keys, address = [], resolve(call.process, host)
    for kind in ("rsa", "ecdsa") if address and is_local(call.process, address) else ():
        with contextlib.suppress(OSError):
            text = decode((await call.read_file(f"/etc/ssh/ssh_host_{kind}_key.pub"))[:4096])
            keys.append(" ".join(text.split()[:2]))
    return keys


@program("sshpass", options="+p= f= d= e P= v", lacks="h V", hint="")
async def sshpass(call: Call) -> int:
    if not call.operands:
        raise UsageError("")
    if (password := call.options.get("p")) is None and "e" in call.options:
        password = call.environ.get("SSHPASS", "")
    elif password is None:
        async with call.reading(call.options.get("f", "-")) as file:
            password = decode(await file.readline()).removesuffix("\n")
    helper = Typist(password)
    token = typist.set(helper)
    try:
        status = await call.process.run(call.operands)
    except OSError as error:
        raise Failure(f"Failed to run command: {error.strerror}", 3) from None
    finally:
        typist.reset(token)
    return 5 if helper.was_wrong else status


@program("ssh-copy-id", options="+i= p= o= F= f", lacks="n s h")
async def ssh_copy_id(call: Call) -> int:
    if len(call.operands) != 1:
        raise Unsupported("missing hostname")
    usual = (f"{call.environ.get('HOME')}/.ssh/id_{kind}" for kind in ("rsa", "ecdsa", "ed25519"))
    found = [each for each in call.options.all("i") or usual if call.files.probe(each)]
    path = f"{found[-1].removesuffix('.pub')}.pub" if found else ""
    if not (key := read_small(call, path)):
        call.write_error("/usr/bin/ssh-copy-id: ERROR: No identities found\n")
        return 1
    flags = [
        word for flag, value in call.options.given if flag in "poF" for word in (f"-{flag}", value)
    ]
    ssh, info = ["ssh", *flags, *call.operands], "/usr/bin/ssh-copy-id: INFO:"
    call.write_error(f'{info} Source of key(s) to be installed: "{path}"\n')
    if "f" not in call.options:
        call.write_error(
            f"{info} attempting to log in with the new key(s), to filter out any that are already "
            "installed\n"
        )
        trial = [*ssh, "-qni", path.removesuffix(".pub"), "-oPreferredAuthentications=publickey"]
        if not await call.process.run([*trial, "exit"]):
            call.write_error(
                "\n/usr/bin/ssh-copy-id: WARNING: All keys were skipped because they already exist "
                "on the remote system.\n\t\t(if you think this is a mistake, you may want to use "
                "-f option)\n\n"
            )
            return 0
        call.write_error(
            f"{info} 1 key(s) remain to be installed -- if you are prompted now it is to install "
            "the new keys\n"
        )
    if await call.process.run([*ssh, _ADD_KEY], descriptors={0: Buffer(encode(key))}):
        return 1
    shown = " ".join(word if word in flags[::2] else f"'{word}'" for word in ssh[1:])
    await call.print(
        "\nNumber of key(s) added: 1\n",
        f'Now try logging into the machine, with:   "ssh {shown}"',
        "and check to make sure that only the key(s) you wanted were added.\n",
    )
    return 0


@fallback("ssh-agent", options="+s c k t= a=", hint="")
async def ssh_agent(call: Call) -> int:
    """It holds no keys, since `ssh` reads the files anyway."""
    if "k" in call.options:
        if not (pid := call.environ.get("SSH_AGENT_PID", "")):
            call.write_error("SSH_AGENT_PID not set, cannot kill agent\n")
            return 1
        call.memory.machine.end_detached(int(pid) if pid.isdecimal() and len(pid) < 9 else 0)
        await call.print(
            "unset SSH_AUTH_SOCK;", "unset SSH_AGENT_PID;", f"echo Agent pid {pid} killed;"
        )
        return 0
    directory = f"/tmp/ssh-XXXXXX{secrets.token_hex(3)}"
    call.files.make_directory(directory, 0o700)
    call.files.make_node(path := f"{directory}/agent.{call.process.pid}", stat.S_IFSOCK | 0o600)
    number = call.memory.machine.detach(
        ["ssh-agent"], call.files.credentials.uid, "/usr/bin/ssh-agent"
    )
    variables = {"SSH_AUTH_SOCK": path, "SSH_AGENT_PID": str(number)}
    if call.operands:
        return await call.process.run(call.operands, environ=call.environ | variables)
    await call.print(
        *(f"{k}={v}; export {k};" for k, v in variables.items()), f"echo Agent pid {number};"
    )
    return 0


@program("ssh-add")
async def ssh_add(call: Call) -> int:
    if call.files.probe(call.environ.get("SSH_AUTH_SOCK", "")):
        if {"-l", "-L"} & {*call.arguments}:
            await call.print("The agent has no identities.")
            return 1
        usual = (f"{call.environ.get('HOME', '')}/.ssh/id_{kind}" for kind in ("rsa", "ed25519"))
        paths = [word for word in call.arguments if word[:1] != "-"] or [
            *filter(call.files.probe, usual)
        ]
        for path in paths:
            is_there = call.files.probe(path)
            call.write_error(
                f"Identity added: {path} ({path})\n"
                if is_there
                else f"{path}: No such file or directory\n"
            )
        return int(not (paths and all(map(call.files.probe, paths))))
    call.write_error("Could not open a connection to your authentication agent.\n")
    return 2
