"""A real gateway in this process, in front of real sessions."""

import asyncio
import contextlib
import json

import asyncssh

from ssh_gateway.gateway import Gateway
from ssh_gateway.settings import GatewaySettings
from tests.support.farm import PASSWORD, PATIENCE_S, Farm, free_port
from tests.support.sessions import in_process_sessions

QUIET = {"known_hosts": None, "client_keys": None, "agent_path": None, "config": None}


async def openssh(farm, program, *arguments, input=b"", **options):
    """Run ssh, scp or sftp, for which the host's name is `decoy`."""
    askpass = farm.data_dir / "askpass"
    askpass.write_text(f"#!/bin/sh\necho '{PASSWORD}'\n")
    askpass.chmod(0o700)
    options = {"HostName": "127.0.0.1", "Port": farm.port, "User": "root"} | options
    options |= {"StrictHostKeyChecking": "no", "UserKnownHostsFile": "/dev/null"}
    options |= {"LogLevel": "ERROR", "PubkeyAuthentication": "no", "BatchMode": "no"}
    process = await asyncio.create_subprocess_exec(
        *(program, "-F", "none", *(f"-o{name}={value}" for name, value in options.items())),
        *arguments,
        env={
            "PATH": "/usr/bin:/bin",
            "SSH_ASKPASS": str(askpass),
            "SSH_ASKPASS_REQUIRE": "force",
        },
        **dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE),
    )
    output, errors = await asyncio.wait_for(process.communicate(input), PATIENCE_S)
    return process.returncode, output, errors


class LocalFarm:
    """Has the clients of `Farm`, without Ray or a process of its own."""

    run, terminal, openssh = Farm.run, Farm.terminal, openssh

    def __init__(self, gateway, sessions, data_dir, port):
        self.gateway, self.sessions, self.data_dir, self.port = gateway, sessions, data_dir, port

    def connect(self, user="root", password=PASSWORD, source="127.0.0.1", host="127.0.0.1", **more):
        login = {"username": user, "password": password, "local_addr": (source, 0)}
        cheap_key = {"server_host_key_algs": ["ssh-ed25519"]}
        return asyncssh.connect(host, self.port, **QUIET | login | cheap_key | more)

    async def accepts(self, *login, **options):
        try:
            async with self.connect(*login, preferred_auth="publickey,password", **options):
                return True
        except asyncssh.PermissionDenied:
            return False

    def events(self, eventid=None):
        self.gateway.log.flush()
        path = self.gateway.log.path
        records = map(json.loads, path.read_bytes().splitlines() if path.exists() else [])
        return [each for each in records if eventid in (None, each["eventid"])]

    async def event(self, eventid, count=1):
        """Wait for the `count`th event of a kind, and return it."""
        async with asyncio.timeout(PATIENCE_S):
            while len(found := self.events(eventid)) < count:
                await asyncio.sleep(0.02)
        return found[count - 1]


@contextlib.asynccontextmanager
async def local_farm(data_dir, host="127.0.0.1", port=None, limits=None, behind=None, **settings):
    """`behind` holds options for `in_process_sessions`."""
    port = port or free_port()
    defaults = {"listen": [f"{host}:{port}"], "logins": [f"root:{PASSWORD}", f"deploy:{PASSWORD}"]}
    defaults["failure_delay_s"] = 0
    async with in_process_sessions(data_dir, limits=limits, **behind or {}) as sessions:
        gateway = Gateway(GatewaySettings(**defaults | settings), data_dir, sessions)
        await gateway.start()
        try:
            yield LocalFarm(gateway, sessions, data_dir, port)
        finally:
            await gateway.close()
