"""Reading configuration as a daemon does: what is missing or unreadable counts as empty."""

from shellgames.memory.lookup import Lookup
from shellgames.posix.text import decode

CONFIGURATION_BYTES = 1 << 15  # a longer file is ignored


def text_of(files: Lookup, path: str) -> str:
    inode = files.probe(path)
    if not inode or not inode.is_file or inode.size > CONFIGURATION_BYTES:
        return ""
    return decode(bytes(files.content(inode)))


def names_in(files: Lookup, directory: str) -> list[str]:
    try:
        return sorted(files.list(directory))
    except OSError:
        return []


def is_visitors(files: Lookup, path: str) -> bool:
    """Say whether a file's content came from a visitor, and not from the image or a package."""
    try:
        inode = files.find(path)
    except OSError:
        return False
    original = files.tree.image.get(inode.number)
    if not inode.is_file or inode is original or inode.listed:
        return False
    return original is None or not files.tree.same_content(inode, original)
