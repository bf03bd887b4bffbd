"""Host names and addresses. /etc/hosts comes first, and then the router, which knows the site."""

import ipaddress
import socket

from shellgames.kernel.process import Process
from shellgames.memory.files import Files
from shellgames.posix.text import decode

HOSTS_BYTES = 1 << 16
NO_DNS = "Temporary failure in name resolution"


def host_table(files: Files) -> list[tuple[str, list[str]]]:
    """Return each address with its names."""
    rows = _rows(files, "/etc/hosts")
    return [(address, row[1:]) for row in rows if (address := numeric(row[0]))]


def service_names(files: Files) -> dict[int, str]:
    """Return the name of each well-known TCP port."""
    ports = ((row[1].removesuffix("/tcp"), row[0]) for row in _rows(files, "/etc/services"))
    return {number: name for word, name in ports if (number := port_number(word))}


def _rows(files: Files, path: str) -> list[list[str]]:
    inode = files.probe(path)
    text = decode(files.content(inode, HOSTS_BYTES)) if inode and inode.is_file else ""
    rows = (line.partition("#")[0].split() for line in text.split("\n"))
    return [row for row in rows if len(row) > 1]


def numeric(host: str) -> str | None:
    """Return the address that `host` spells out, in any form that libc takes, such as 127.1."""
    try:
        if ":" in host:
            return str(ipaddress.IPv6Address(host))
        return socket.inet_ntoa(socket.inet_aton(host))  # parses, and looks nothing up
    except (OSError, ValueError):
        return None


def resolve(process: Process, host: str) -> str | None:
    name = host.lower().removesuffix(".")
    named = (address for address, names in host_table(process.files) if name in names)
    return numeric(host) or next(named, None) or site_names(process).get(name)


def site_names(process: Process) -> dict[str, str]:
    """Return what the router's DNS knows, with and without the domain."""
    decoy = process.memory.machine.decoy
    suffixes = (f".{decoy.site.domain}", "")
    return {each.hostname.lower() + end: each.address for each in decoy.members for end in suffixes}


def name_of(process: Process, address: str) -> str | None:
    listed = (names[0] for each, names in host_table(process.files) if each == address)
    known = (name for name, each in site_names(process).items() if each == address)
    return next(listed, None) or next(known, None)


def is_local(process: Process, address: str) -> bool:
    machine, parsed = process.memory.machine, ipaddress.ip_address(numeric(address) or address)
    own = (machine.address, machine.decoy.address)
    return parsed.is_loopback or parsed.is_unspecified or address in own


def is_inside(process: Process, address: str) -> bool:
    """Say whether an address is this machine's, or in one of the site's networks."""
    parsed = ipaddress.ip_address(numeric(address) or address)
    networks = process.memory.machine.decoy.networks
    return is_local(process, address) or any(parsed in each for each in networks)


def port_number(text: str) -> int | None:
    is_number = text.isascii() and text.isdecimal() and len(text) < 6
    number = int(text) if is_number else {"ftp": 21, "ssh": 22, "http": 80, "https": 443}.get(text)
    return number if number and number < 1 << 16 else None
