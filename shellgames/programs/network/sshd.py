"""The machine's own sshd, as a program on it meets it. Real logins are the gateway's work."""

from shellgames.kernel.streams import Stream
from shellgames.memory.machine import Machine
from shellgames.posix.text import encode
from shellgames.programs.network.servers import Server, server
from shellgames.programs.packages.owners import upstream_version


def openssh_release(machine: Machine) -> str:
    """Return the version as OpenSSH gives it, such as `OpenSSH_9.2p1 Debian-2+deb12u7`."""
    version = machine.image.packages["openssh-server"].version.partition(":")[2]
    return "OpenSSH_" + version.replace("-", " Debian-", 1)


def openssl_version(machine: Machine) -> str:
    return f"OpenSSL {upstream_version(machine.image.packages['libssl3'])} 7 Apr 2026"


@server("ssh")
class Sshd(Server):
    async def serve(self, stream: Stream) -> None:
        await stream.write(encode(f"SSH-2.0-{openssh_release(self.process.memory.machine)}\r\n"))
        if (line := await stream.readline()) and not line.startswith(b"SSH-"):
            await stream.write(b"Invalid SSH identification string.\r\n")
