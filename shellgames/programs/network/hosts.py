"""Host names and addresses. Only /etc/hosts resolves, as the firewall stops DNS too."""

import ipaddress
import socket

from shellgames.kernel.network import listening
from shellgames.kernel.process import Process
from shellgames.memory.files import Files
from shellgames.posix.text import decode

HOSTS_BYTES = 1 << 16
NO_DNS = "Temporary failure in name resolution"


def host_table(files: Files) -> list[tuple[str, list[str]]]:
    """Return each address with its names."""
    inode = files.probe("/etc/hosts")
    text = decode(files.content(inode)[:HOSTS_BYTES]) if inode and inode.is_file else ""
    rows = (line.partition("#")[0].split() for line in text.split("\n"))
    return [(row[0], row[1:]) for row in rows if len(row) > 1 and numeric(row[0])]


def numeric(host: str) -> str | None:
    """Return the address that `host` spells out, in any form that libc takes, such as 127.1."""
    try:
        if ":" in host:
            return str(ipaddress.IPv6Address(host))
        return socket.inet_ntoa(socket.inet_aton(host))  # parses, and looks nothing up
    except (OSError, ValueError):
        return None


def resolve(process: Process, host: str) -> str | None:
    named = (address for address, names in host_table(process.files) if host.lower() in names)
    return numeric(host) or next(named, None)


def is_local(process: Process, address: str) -> bool:
    machine, parsed = process.memory.machine, ipaddress.ip_address(numeric(address) or address)
    own = (machine.address, machine.decoy.address)
    return parsed.is_loopback or parsed.is_unspecified or address in own


def service_at(process: Process, address: str, port: int) -> str | None:
    """Name the service of this machine that would accept a TCP connection."""
    if not is_local(process, address):
        return None
    return next(
        (
            each.service
            for each in listening(process.memory.machine)
            if (each.protocol, each.port) == ("tcp", port)
            and each.address in (address, "0.0.0.0", "::")
        ),
        None,
    )


def port_number(text: str) -> int | None:
    is_number = text.isascii() and text.isdecimal() and len(text) < 6
    number = int(text) if is_number else {"ftp": 21, "ssh": 22, "http": 80, "https": 443}.get(text)
    return number if number and number < 1 << 16 else None
