"""A bare file tree, and random things to do to it."""

import os
import stat

from shellgames.memory.files import Files
from shellgames.memory.inode import ROOT, Inode
from shellgames.memory.periodic import Periodic
from shellgames.memory.tree import ROOT_NUMBER, FileTree, Quota

IMAGE = {ROOT_NUMBER: Inode(ROOT_NUMBER, stat.S_IFDIR | 0o777, links=2, entries={}, parent=2)}
MODES = (0o777, 0o755, 0o700, 0o555, 0o666, 0o640, 0o070, 0o2775, 0o1755, 0o4755, 0o6777)


class TreeFiles(Files):
    def truncate(self, path, size):
        self.resize(self.open(path, os.O_WRONLY), size)

    def create(self, path):
        self.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL)


def empty_tree(image=IMAGE, quota=None):
    tree = FileTree(
        image, quota or Quota(), lambda inode: inode, lambda each: Periodic(each.size, b"", b"\0")
    )
    return TreeFiles(tree, ROOT)


def random_operation(chance, *, permissions=False):
    """Return a method's name and arguments. No path or link leads above the starting directory."""

    def path():
        names = chance.choices("abc", k=chance.choice((1, 1, 1, 2, 2, 3)))
        return "/".join(names) + chance.choice([""] * 12 + ["/", "/."])

    content = chance.randbytes(chance.randrange(1, 9))
    operations = [
        *[("make_directory", path())] * 3,
        *[(name, path()) for name in ("remove_directory", "unlink", "create", "touch")],
        *[(name, path()) for name in ("read", "read_link", "list")],
        *[(name, path(), path()) for name in ("rename", "rename", "link", "symlink")],
        ("write", path(), content),
        ("truncate", path(), chance.randrange(12)),
    ]
    if permissions:
        owner = chance.choice((0, 1000, 1001)), chance.choice((0, 1000, 1001))
        operations += [("chmod", path(), chance.choice(MODES))] * 3 + [("chown", path(), *owner)]
    name, *arguments = chance.choice(operations)
    return name, arguments


def describe(files, path="."):
    """Return every name below `path` with all that should outlast a fork or a restore."""
    found = {}
    for name, inode in files.scan(path).items():
        child, owner = f"{path}/{name}", (inode.mode, inode.uid, inode.gid)
        if inode.is_directory:
            found |= {child: owner} | describe(files, child)
        else:
            found[child] = (*owner, inode.links, bytes(files.content(inode)))
    return found
