"""The machine's own sshd, as a program on it meets it. Real logins are the gateway's work."""

from shellgames.kernel.streams import Stream
from shellgames.memory.machine import Machine
from shellgames.memory.ssh_release import server_release
from shellgames.posix.text import encode
from shellgames.programs.network.servers import Server, server
from shellgames.programs.packages.owners import upstream_version


def openssl_version(machine: Machine) -> str:
    libraries = (each for name, each in machine.image.packages.items() if name[:7] == "libssl3")
    return f"OpenSSL {next(map(upstream_version, libraries), '3.0.11')} 7 Apr 2026"


@server("ssh")
class Sshd(Server):
    async def serve(self, stream: Stream) -> None:
        release = server_release(self.process.memory.machine.image)
        await stream.write(encode(f"SSH-2.0-{release}\r\n"))
        if (line := await stream.readline()) and not line.startswith(b"SSH-"):
            await stream.write(b"Invalid SSH identification string.\r\n")
