"""Host names, as /etc/hosts gives them."""

from shellgames.memory.files import Files
from shellgames.text import decode

HOSTS_BYTES = 1 << 16


def host_table(files: Files) -> list[tuple[str, list[str]]]:
    """Return each address with its names."""
    inode = files.probe("/etc/hosts")
    text = decode(files.content(inode)[:HOSTS_BYTES]) if inode and inode.is_file else ""
    rows = (line.partition("#")[0].split() for line in text.split("\n"))
    return [(row[0], row[1:]) for row in rows if len(row) > 1]
