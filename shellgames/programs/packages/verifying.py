"""`dpkg --verify`: a package's files against the checksums in dpkg's database."""

import hashlib

from shellgames.images.control import fields_of
from shellgames.images.debs import merged
from shellgames.memory.inode import Inode
from shellgames.memory.packages import Package
from shellgames.personas import packages
from shellgames.personas.dpkg_records import DPKG_INFO
from shellgames.programs.call import Call
from shellgames.programs.packages.marks import database_text

PIECE_BYTES = 1 << 18


async def verify(call: Call, package: Package) -> None:
    listed = database_text(call, f"{DPKG_INFO}/{package.full_name}.md5sums").splitlines()
    sums = {f"/{line[34:]}": (line[:32], " ") for line in listed}
    settings = fields_of(packages.status_of(call.files, package.name)).get("Conffiles", "")
    sums |= {
        row[0]: (row[1], "c") for row in map(str.split, settings.splitlines()) if len(row) == 2
    }
    for path, (checksum, kind) in sorted(sums.items()):
        inode = call.files.probe(path)
        if inode is None:
            await call.print(f"missing   {kind} {path}")
        elif (
            inode.is_file and not _is_original(inode, path) and await _md5(call, inode) != checksum
        ):
            await call.print(f"??5?????? {kind} {path}")
        await call.checkpoint()


def _is_original(inode: Inode, path: str) -> bool:
    """To read every file of the image would take far longer than a real host needs."""
    return inode.listed is not None and inode.listed.origin == merged(path)


async def _md5(call: Call, inode: Inode) -> str:
    digest = hashlib.md5()
    for start in range(0, inode.size, PIECE_BYTES):
        digest.update(call.memory.tree.read(inode, start, PIECE_BYTES))
        await call.checkpoint()
    return digest.hexdigest()
